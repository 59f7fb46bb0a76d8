"""What the pages and messages tell people to write, run on the inputs that it is meant for."""

import re

import pytest
import torch

from trainlint.linting import registry

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def good(code):
    """The names that the page's Good example defines."""
    names = {}
    exec(re.findall(r"## Good\n\n```python\n(.*?)```", registry.entries()[code].documentation, re.DOTALL)[0], names)
    return names


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("code", "function", "arguments"),
    [
        ("TRN101", "reward_loss", [[-200, 200], [0, 0]]),
        ("TRN102", "entropy", [[-200, 200]]),
        ("TRN103", "partition", [[-200, 200]]),
        ("TRN104", "triplet_loss", [[-200, 200]]),
        ("TRN105", "weights", [[-200, 200]]),
        ("TRN106", "log_odds", [[-200, -1e-4]]),
        ("TRN107", "loss", [[-200, 200], [1, 0]]),
        ("TRN108", "distance", [[1, 2], [1, 2]]),
        ("TRN109", "angle", [[-1, 1]]),
        ("TRN110", "root", [[-1, 0]]),
        ("TRN111", "masked_mean", [[1, 2], [0, 0]]),
        ("TRN112", "divergence", [[0, 1], [1, 0]]),
        ("TRN204", "unit", [[0, 0]]),
        ("TRN205", "rms_norm", [[0, 0]]),
        ("TRN205", "rms_norm", [[60000, 1]]),
    ],
)
def test_a_good_example_has_a_finite_value_and_gradient(code, function, arguments, dtype):
    first, *others = (torch.tensor(each, dtype=dtype) for each in arguments)
    result = good(code)[function](first.requires_grad_(), *others)
    result.sum().backward()
    assert result.isfinite().all()
    assert first.grad.isfinite().all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_combined_masks_stay_finite(dtype):
    mask = good("TRN202")["combine"](torch.tensor([True, True, False]), torch.tensor([True, False, False]), dtype)
    assert mask.tolist() == [torch.finfo(dtype).min] * 2 + [0]


def test_an_average_leaves_its_weight_alone():
    weight = torch.nn.Parameter(torch.ones(1))
    average = good("TRN207")["Average"](weight)
    average.update(weight * 2)
    assert (weight.item(), average.mean.item(), average.mean.requires_grad) == (1, pytest.approx(1.001), False)


def test_padding_is_ignored_and_the_end_of_a_text_is_learned():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({"end": 0, "a": 1}))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end", pad_token="end")
    assert good("TRN304")["collate"](tokenizer, ["a end", "a a end"])["labels"].tolist() == [[1, 0, -100], [1, 1, 0]]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_sharded_dataset_gives_each_line_once(project, workers):
    project.write("data.txt", "a\nb\nc\n")
    lines = torch.utils.data.DataLoader(good("TRN406")["Lines"](), batch_size=None, num_workers=workers)
    assert sorted(lines) == ["a\n", "b\n", "c\n"]


@pytest.mark.parametrize(
    ("request_", "calls", "advice"),
    [
        ("", "F.ctc_loss(x, x, x, x)", "compute it on the CPU, as strict determinism raises for ctc_loss"),
        ("", "torch.index_add(x, 0, x, x); F.grid_sample(x, x)", "strict determinism raises for grid_sample"),
        ("", "F.conv2d(x, x); F.grid_sample(x, x)", "set torch.backends.cudnn.deterministic = True"),
        ("", "torch.index_add(x, 0, x, x)", "with CUBLAS_WORKSPACE_CONFIG=:4096:8 on older torch"),
        (
            "torch.backends.cudnn.deterministic = True",
            "F.scaled_dot_product_attention(x, x, x); torch.nn.CTCLoss()",
            "use eager attention, as strict determinism raises for ctc_loss",
        ),
    ],
)
def test_strict_determinism_is_advised_only_where_it_runs(project, request_, calls, advice):
    lines = ["import torch", "import torch.nn.functional as F", "torch.manual_seed(0)", request_, calls, "x.backward()"]
    project.write("train.py", "\n".join(lines))
    assert project.findings("--select", "TRN408,TRN411")[0]["message"].endswith(advice)
