"""The fix cures the real model: a copy of transformers is fixed, and then run."""

import importlib.util
import json
import math
import os
import shutil
import subprocess
import sys

LOSSES = """
import json, torch
from transformers import LongT5Config, LongT5ForConditionalGeneration

torch.manual_seed(0)
config = LongT5Config(vocab_size=32, d_model=16, d_kv=4, d_ff=16, num_layers=2, num_heads=2, local_radius=3,
                      encoder_attention_type="local", decoder_start_token_id=0)
model = LongT5ForConditionalGeneration(config).eval()
ids = torch.randint(2, 32, (2, 16))
keep = torch.ones_like(ids)
keep[1, 5:] = 0
loss = lambda: model(input_ids=ids, attention_mask=keep, labels=ids[:, :4].contiguous()).loss.item()
full = loss()
model.half()
print(json.dumps([full, loss()]))
"""


def losses(folder):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return json.loads(
        subprocess.run([sys.executable, "-c", LOSSES], env=environment, capture_output=True, check=True).stdout
    )


def test_the_fix_gives_a_finite_fp16_loss_and_the_same_fp32_loss(project):
    installed = importlib.util.find_spec("transformers").submodule_search_locations[0]
    shutil.copytree(installed, project.root / "transformers")
    full_before, half_before = losses(project.root)
    project.run("--fix", "--unsafe-fixes", "transformers/models/longt5")
    full_after, half_after = losses(project.root)
    assert math.isnan(half_before)
    assert math.isfinite(half_after)
    assert full_after == full_before
