"""Sweeps an elementwise slice, and compares its value and gradient with the stable form in float64."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from .machine import Machine
from .slices import Request, Slice, Trial, dtype_of, within_range

MATERIAL = 0.5
"""An error of this share of max(1, |reference|) is no longer rounding."""
BYSTANDERS = (0.0, 1.0, -1.0, 100.0, -100.0)


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    compared = False
    for inputs in _sweeps(sliced, precision, machine.device):
        shape = next((each.shape for each in inputs.values() if isinstance(each, torch.Tensor)), (1,))
        with machine.running(precision):
            outputs = sliced.function(SHAPE=shape)(**inputs)
        result, operand = outputs["result"], outputs["operand"]
        x = operand.detach().double().requires_grad_()
        reference = eval(request["stable_form"], {"torch": torch, "x": x})
        pairs = {"value": (result, reference)}
        if request["differentiated"] and operand.requires_grad:
            pairs["gradient"] = _gradient(result, operand), _gradient(reference, x)
        usable = x.isfinite() & reference.isfinite() & (reference.abs() <= torch.finfo(operand.dtype).max)
        compared |= bool(usable.any())
        wrong = {
            name: usable & ~((got - want).abs() <= MATERIAL * want.abs().clamp(min=1))
            for name, (got, want) in pairs.items()
        }
        failing = torch.stack(list(wrong.values())).any(0)
        if failing.any():
            at = int(x.abs().where(failing, torch.inf).argmin())
            name = next(name for name in pairs if wrong[name].flatten()[at])
            got, want = (each.flatten()[at].item() for each in pairs[name])
            witness = f"{request['operand']} = {x.flatten()[at].item():.4g}: {name} {got:.3g}, expected {want:.3g}"
            return Trial("confirmed", witness, "it departs from the stable form")
    if not compared:
        return Trial("inconclusive", None, "no input gave the operand a finite value")
    return Trial("dismissed", None, "value and gradient agree with the stable form on every input")


def _gradient(output: torch.Tensor, operand: torch.Tensor) -> torch.Tensor:
    return torch.autograd.grad(output, operand, torch.ones_like(output))[0]


@cache
def _every_half() -> torch.Tensor:
    """Each finite value of fp16, and of bf16 over the same range."""
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    values = torch.cat([bits.view(dtype).float() for dtype in (torch.float16, torch.bfloat16)])
    distinct: torch.Tensor = torch.unique(values[values.abs() <= torch.finfo(torch.float16).max])
    return distinct


def _sweeps(sliced: Slice, precision: str, device: str) -> Iterator[dict[str, Any]]:
    """Each input in turn takes every value while the others stand still; then all vary at random."""
    grid = _every_half()
    tensors = sliced.with_role("values", "mask", "condition")

    def inputs(columns: list[torch.Tensor]) -> dict[str, Any]:
        found: dict[str, Any] = {each["name"]: dtype_of(each, precision) for each in sliced.with_role("dtype")}
        for described, column in zip(tensors, columns, strict=True):
            tensor = within_range(column if described["role"] == "values" else column > 0, described, precision).to(
                device
            )
            found[described["name"]] = tensor.requires_grad_(tensor.is_floating_point())
        return found

    for still in BYSTANDERS[: None if len(tensors) > 1 else 1]:
        for swept in tensors:
            yield inputs([grid if each is swept else torch.full_like(grid, still) for each in tensors])
    if len(tensors) != 1:
        yield inputs([grid[torch.randperm(len(grid))] for _ in tensors])
