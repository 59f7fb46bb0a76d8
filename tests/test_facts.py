"""The numbers in messages, pages and tables, against torch."""

import re
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from conftest import ROOT

from trainlint.library.dtypes import FLOATS

FP16, BF16, FP32 = torch.float16, torch.bfloat16, torch.float32


def is_broken(compute, value, dtype):
    x = torch.tensor(value, dtype=dtype, requires_grad=True)
    result = compute(x)
    return not (result.isfinite() and torch.autograd.grad(result, x)[0].isfinite())


def gap(x):
    return torch.stack([x * 0, x]).softmax(0)[0].log().detach() + x * 0


def bce_gradient(x):
    return torch.autograd.grad(F.binary_cross_entropy(x.sigmoid(), x.detach() * 0), x)[0].log().detach() + x * 0


# The rules that state it, the number, the expression, the dtype, and inputs just inside and outside.
LIMITS = [
    ("101", "-11", lambda x: x.sigmoid().log(), FP16, -11, -11.2),
    ("101", "-89", lambda x: x.sigmoid().log(), BF16, -88, -89),
    ("101", "-89", lambda x: x.sigmoid().log(), FP32, -88, -89),
    ("101", "16.6", lambda x: (1 - x.sigmoid()).log(), FP32, 16.6, 16.7),
    ("101", "6.2", lambda x: (1 - x.sigmoid()).log(), BF16, 6.2, 6.3),
    ("101", "8.3", lambda x: (1 - x.sigmoid()).log(), FP16, 8.3, 8.4),
    ("102", "17.3", gap, FP16, 17.3, 17.4),
    ("102", "104", gap, FP32, 103, 104),
    ("103 104 105", "11.1", torch.exp, FP16, 11, 11.1),
    ("103 104 105", "88.7", torch.exp, FP32, 88.7, 88.8),
    ("106", "3.5", lambda x: (1 - x.tanh() ** 2).log(), BF16, 3.4, 3.5),
    ("106", "9.1", lambda x: (1 - x.tanh() ** 2).log(), FP32, 9, 9.1),
    ("107", "6.3", bce_gradient, BF16, 6.2, 6.3),
    ("107", "16.7", bce_gradient, FP32, 16.6, 16.7),
    ("109", "1e-7", lambda x: (1 - x).acos(), FP32, 1e-7, 0.0),
    ("109", "1e-7", lambda x: (1 - x).acos(), FP16, 1e-3, 1e-7),
    ("201 208", "65504", lambda x: x * 1, FP16, 65504.0, 65520.0),
    ("204 209", "3e-8", lambda x: x.log().detach() + x, FP16, 3e-8, 2.9e-8),
    ("205", "256", lambda x: x * x, FP16, 255.0, 256.0),
]


def source_of(code):
    return next((ROOT / "rules").glob(f"*/trn{code}_*.py")).read_text()


@pytest.mark.parametrize(("codes", "number", "compute", "dtype", "inside", "outside"), LIMITS)
def test_limits(codes, number, compute, dtype, inside, outside):
    assert all(re.search(rf"(?<![\d.]){re.escape(number)}(?!\d)", source_of(code)) for code in codes.split())
    assert not is_broken(compute, float(inside), dtype)
    assert is_broken(compute, float(outside), dtype)


def test_other_numbers():
    for dtype, first_wrong in ((BF16, 257), (FP16, 2049)):
        positions = torch.arange(first_wrong + 1)
        assert (positions.to(dtype).long() != positions).nonzero().tolist() == [[first_wrong]]
    assert torch.GradScaler("cpu").get_scale() == 65536
    assert torch.ones(1, dtype=BF16).mul_(0.999).add_(torch.full((1,), 2, dtype=BF16), alpha=0.001) == 1
    assert torch.tensor(torch.finfo(FP32).min).to(BF16).isinf()
    assert torch.nn.CrossEntropyLoss().ignore_index == -100


@pytest.mark.parametrize("name", FLOATS)
def test_the_table_of_dtypes(name):
    info = torch.finfo(getattr(torch, name))
    assert FLOATS[name] == (info.max, info.eps, info.tiny)


AUTOCAST = """
import torch, torch.nn.functional as F
from trainlint.library.operations import AUTOCAST
from trainlint.runtime_probe.worker.cpu_autocast import agrees_with_cuda, follow_cuda_policy

assert follow_cuda_policy(AUTOCAST)
unary = (
    "exp expm1 log log1p log2 sqrt rsqrt reciprocal acos asin sin tanh sigmoid square abs sum mean var std prod "
    "norm"
)
cases = [f"x.{name}()" for name in unary.split()] + '''x.cumsum(0); x.softmax(0); x.log_softmax(0); x.logsumexp(0)
x.softmax(0, dtype=torch.half); x * x; 1 / x; x ** 2; (x * 1).exp_(); x.clamp(0, 1); F.softplus(x); F.logsigmoid(x)
F.normalize(x); F.layer_norm(x, (4,)); F.mse_loss(x, x); F.kl_div(x, x); F.binary_cross_entropy_with_logits(x, x)
F.cross_entropy(x, x); F.cosine_similarity(x, x); x.float() @ x.float(); F.linear(x.float(), x.float())
torch.outer(x.sum(0), x.sum(0)); torch.einsum("ij,jk", x.float(), x.float()); torch.atan2(x, x.float())
'''.strip().replace("\\n", ";").split(";")
print([case for case in cases if not agrees_with_cuda(eval(f"lambda x: {case}"))])
"""


def test_autocast_on_a_cpu_follows_cuda():
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", AUTOCAST], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_the_kernels_of_the_cuda_experiment_run_and_repeat_on_a_cpu():
    from trainlint.runtime_probe.worker import kernels
    from trainlint.runtime_probe.worker.machine import Machine

    machine = Machine("cpu", {})
    assert {kernels.largest_difference(each, "fp32", machine, repeats=1) for each in kernels.KERNELS.values()} == {0}
