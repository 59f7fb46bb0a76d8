"""Repeats a kernel's forward and backward pass on equal inputs, under the script's determinism switches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F

from .machine import Machine, Unsuitable, activation_dtype
from .repro import script
from .slices import Request, Slice, Trial, first_line

REPEATS = 12
Kernel = tuple[Callable[..., torch.Tensor], list[tuple[int, ...]]]


def _indices(count: int, bound: int) -> torch.Tensor:
    return torch.arange(count) * 7919 % (bound - 1) + 1


KERNELS: dict[str, Kernel] = {
    "sdpa": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), [(1, 8, 2048, 64)] * 3),
    "convolution": (lambda x, weight: F.conv2d(x, weight, padding=1), [(32, 16, 56, 56), (32, 16, 3, 3)]),
    "grid_sample": (
        lambda x, grid: F.grid_sample(x, grid.tanh(), align_corners=False),
        [(4, 8, 8, 8), (4, 128, 128, 2)],
    ),
    "scatter_add": (lambda x: x.new_zeros(16).scatter_add(0, _indices(len(x), 16), x), [(2**18,)]),
    "index_add": (lambda x: x.new_zeros(16).index_add(0, _indices(len(x), 16), x), [(2**18,)]),
    "ctc_loss": (
        lambda x: F.ctc_loss(
            x.float().log_softmax(-1),
            _indices(16 * 100, 8).view(16, 100),
            torch.full((16,), 400),
            torch.full((16,), 100),
        ),
        [(400, 16, 8)],
    ),
}


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    if machine.device != "cuda":
        raise Unsuitable("only a CUDA device can show this")
    if request["kernel"] not in KERNELS:
        raise Unsuitable("the kernel belongs to another package than torch")
    with _restoring_switches():
        sliced.function()()
        difference = largest_difference(KERNELS[request["kernel"]], precision, machine)
    if difference and (doubt := _even_when_strict(KERNELS[request["kernel"]], precision, machine)):
        return Trial("inconclusive", None, doubt)
    if difference:
        return Trial(
            "confirmed",
            f"equal inputs gave results {difference:.2g} apart",
            "the kernel does not repeat",
            repro=_repro(sliced, request, precision),
        )
    # Which kernel runs depends on the shapes, so one that repeats here proves nothing about the user's.
    return Trial("inconclusive", None, f"the kernel repeated {REPEATS} times on the stand-in's shapes")


def _even_when_strict(kernel: Kernel, precision: str, machine: Machine) -> str | None:
    """The control: in strict mode the kernel repeats, or torch refuses it as one that cannot."""
    with _restoring_switches():
        torch.use_deterministic_algorithms(True)
        try:
            differs = largest_difference(kernel, precision, machine)
        except RuntimeError as error:
            return None if "determinis" in str(error) else first_line(error)
    return "the kernel does not repeat, but neither does it in strict mode" if differs else None


def _repro(sliced: Slice, request: Request, precision: str) -> str | None:
    if request["kernel"] != "sdpa":
        return None
    inputs = (
        f"[torch.randn{KERNELS['sdpa'][1][0]}.to('cuda', {activation_dtype(precision)}).requires_grad_() for _ in "
        "'qkv']"
    )
    attention = "torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)"
    ending = [
        "sliced()",
        f"inputs = {inputs}",
        f"gradient = lambda: torch.autograd.grad({attention}, inputs[0], inputs[2])[0]",
    ]
    return script(
        sliced.facts["code"],
        [*ending, f"assert all(gradient().equal(gradient()) for _ in range({REPEATS})), 'gradients differ'"],
    )


def largest_difference(kernel: Kernel, precision: str, machine: Machine, repeats: int = REPEATS) -> float:
    compute, shapes = kernel
    inputs = [
        torch.randn(shape, device=machine.device, dtype=activation_dtype(precision), requires_grad=True)
        for shape in shapes
    ]

    def one_pass() -> list[torch.Tensor]:
        with machine.running(precision):
            output = compute(*inputs)
        upstream = torch.arange(output.numel(), device=machine.device).sin().view(output.shape).to(output.dtype)
        return [output.detach(), *torch.autograd.grad(output, inputs, upstream)]

    first = one_pass()
    differences = (
        (a.float() - b.float()).nan_to_num(0).abs().max().item()
        for _ in range(repeats)
        for a, b in zip(first, one_pass(), strict=True)
    )
    return next(filter(None, differences), 0.0)


@contextmanager
def _restoring_switches() -> Iterator[None]:
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.backends.cudnn.deterministic = False
