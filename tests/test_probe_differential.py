"""Generated modules, run for real in each precision: no confirmation that cannot fail, and no dismissal that did."""

import json
import random
import subprocess
import sys

from forced_claims import HEAD, KINDS, claim_in
from trainlint.runtime_probe.prober import Prober

from trainlint.library.precision import Precision

MODULES = 60
ELEMENTWISE = ("log of a sigmoid", "softplus", "root", "logarithm", "arc cosine")
"""Every input of these can be tried, so a run without a failure shows that there is none."""
STEPS = (
    "x.float()",
    "x.tanh() * {k}",
    "x.clamp(-{k}, {k})",
    "F.softsign(x) * {k}",
    "x.abs() + {small}",
    "x.clamp(min={small})",
    "F.hardsigmoid(x)",
    "x.sigmoid() * 0.9 + {small}",
    "x.to(torch.promote_types(x.dtype, torch.float32))",
    "x.t().contiguous()",
    "x / 4",
    "-x",
)
MODULE = """
def run(x):
    x = {}
    return Layer({})(x)

class Layer(nn.Module):
    def __init__(self, extra):
        super().__init__()
        self.extra = extra

    def prepared(self, x):
        return {}

    def forward(self, x):
        if self.extra:
            x = {}
        x = self.prepared(x)
        return {}
"""
RUN_THEM = """
import json, runpy, sys, torch

halves = torch.arange(-2**15, 2**15, dtype=torch.int16)
every = torch.cat([halves.view(torch.float16).float(), halves.view(torch.bfloat16).float()])
every = every[every.abs() <= 1000].unique()[None].cuda()
found = {}
for path in sys.argv[2:]:
    run, found[path] = runpy.run_path(path)["run"], {}
    for precision in sys.argv[1].split():
        dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[precision[-4:]]
        x = every.to(dtype).requires_grad_()
        with torch.autocast("cuda", dtype, enabled="amp" in precision):
            result = run(x)
        (gradient,) = torch.autograd.grad(result, x, torch.ones_like(result))
        is_infinite, is_undefined = result.isinf().flatten(), result.isnan().flatten()
        has_no_gradient = ~gradient.isfinite().flatten() & ~is_undefined
        found[path][precision] = [bool((is_infinite | has_no_gradient).any()), bool(is_undefined.any())]
print(json.dumps(found))
"""


def generated(chance):
    kind = chance.choice(ELEMENTWISE)
    steps = [
        chance.choice(STEPS).format(k=chance.choice([0.5, 1, 5, 30]), small=chance.choice([1e-9, 0.01]))
        for _ in range(3)
    ]
    return kind, HEAD + MODULE.format(steps[0], chance.random() < 0.5, *steps[1:], KINDS[kind].code.format(x="x"))


def test_verdicts_agree_with_running_the_module(tmp_path, cuda):
    chance, verdicts = random.Random(0), {}
    with Prober(device="cpu") as prober:
        for number in range(MODULES):
            kind, source = generated(chance)
            (root := tmp_path / str(number)).mkdir()
            (root / "pyproject.toml").touch()
            (path := root / "main.py").write_text(source)
            verdicts[str(path)] = prober.verdict(claim_in(path, kind), list(Precision)).precisions
    command = [sys.executable, "-W", "ignore", "-c", RUN_THEM, " ".join(each.value for each in Precision), *verdicts]
    real = json.loads(subprocess.run(command, env=cuda, capture_output=True, check=True).stdout)
    trials = [(path, name, trial, *real[path][name]) for path, each in verdicts.items() for name, trial in each.items()]
    wrong = [
        (path, name, trial)
        for path, name, trial, fails, is_undefined in trials
        if (trial.verdict == "dismissed" and fails) or (trial.verdict == "confirmed" and not (fails or is_undefined))
    ]
    assert wrong == []
    for verdict in ("confirmed", "dismissed"):
        assert sum(each[2].verdict == verdict for each in trials) > len(trials) / 5
