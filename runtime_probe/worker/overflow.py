"""Runs a masking slice on ordinary and on fully masked rows, against the same slice with a tame constant."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import torch

from . import repro
from .machine import Machine
from .slices import SHAPE, Request, Slice, Trial, dtype_of, first_line, within_range

TAME_LIMIT = 1e4
MAX_INPUTS = 300
_PATTERNS = {
    "values": ("", "-20", "an additive mask of left padding"),
    "mask": ("", "all 0", "all 1"),
    "condition": ("", "all false", "all true"),
}


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    compared = False
    for inputs, description in _inputs(sliced, precision, machine.device):
        with machine.running(precision):
            tamed = sliced.function(tame=_tame)(**inputs)["result"]
            if not tamed.isfinite().all():
                continue  # Then the constant is not the cause.
            compared = True
            if failure := _failure(sliced, inputs):
                ending = repro.call(inputs, precision, machine.device, SHAPE)
                ending.append("assert out['result'].isfinite().all(), out['result']")
                reason = "the constant raises" if "Error" in failure else f"the constant gives {failure.split()[-1]}"
                holds = _fix_holds(sliced, inputs, precision)
                return Trial("confirmed", f"{description}: {failure}", reason, holds, repro.script(sliced, ending))
    if not compared:
        return Trial("inconclusive", None, "the result is not finite with a small constant either")
    return Trial("dismissed", None, "the result is finite, even where a whole row is masked")


def _failure(sliced: Slice, inputs: dict[str, Any]) -> str | None:
    try:
        result = sliced.function(tame=lambda constant: constant)(**inputs)["result"]
    except RuntimeError as error:
        if "overflow" not in str(error):
            raise
        return first_line(error)
    wrong = result[~result.isfinite()]
    return f"the result holds {'NaN' if wrong.isnan().any() else wrong[0].item()}" if len(wrong) else None


def _fix_holds(sliced: Slice, failing: dict[str, Any], precision: str) -> bool | None:
    inputs = sliced.for_fixed(failing, precision)
    return None if inputs is None or sliced.fixed is None else not _failure(sliced.fixed, inputs)


def _tame(constant: Any) -> Any:
    if isinstance(constant, torch.Tensor):
        return constant.clamp(-TAME_LIMIT, TAME_LIMIT)
    return max(-TAME_LIMIT, min(TAME_LIMIT, constant))


def _inputs(sliced: Slice, precision: str, device: str) -> Iterator[tuple[dict[str, Any], str]]:
    """The mildest first: fewest unusual inputs, and masks before values."""
    tensors = sliced.with_role(*_PATTERNS)
    dtypes = {each["name"]: dtype_of(each, precision) for each in sliced.with_role("dtype")}
    choices = islice(product(*(range(3) for _ in tensors)), 3**8)
    costs = [3 if each["role"] == "values" else 1 for each in tensors]
    for choice in sorted(choices, key=lambda picks: sum(cost for cost, pick in zip(costs, picks, strict=True) if pick))[
        :MAX_INPUTS
    ]:
        picked = list(zip(tensors, choice, strict=True))
        inputs = {
            each["name"]: within_range(_pattern(each, pick, precision), each, precision).to(device)
            for each, pick in picked
        }
        unusual = [f"{each['label']} is {_PATTERNS[each['role']][pick]}" for each, pick in picked if pick]
        yield inputs | dtypes, ", ".join(unusual) or "ordinary inputs"


def _pattern(described: dict[str, Any], pick: int, precision: str) -> torch.Tensor:
    left = (torch.arange(SHAPE[-1]) < SHAPE[-1] // 2).expand(SHAPE).double()
    if described["role"] != "values":
        return (left, torch.zeros(SHAPE), torch.ones(SHAPE))[pick]
    dtype = dtype_of(described, precision)
    lowest = torch.finfo(dtype).min if dtype.is_floating_point else 0
    return (torch.rand(SHAPE) + 0.5, torch.full(SHAPE, -20.0), left * lowest)[pick]
