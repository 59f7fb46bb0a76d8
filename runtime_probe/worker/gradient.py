"""Whether a loss gives a term any gradient, and whether masked rows get one."""

from __future__ import annotations

import inspect
from itertools import product
from typing import Any

import torch

from . import repro
from .machine import Machine, Unsuitable
from .slices import Request, Slice, Trial, dtype_of, within_range
from .tiles import written

COLUMNS = 4
MAX_ROWS = 256
_TAKES = {"mask": (1, 0), "classes": (1, 0, -100)}
"""Rows hold every combination of these."""


def gradient_of(out: dict[str, Any]) -> torch.Tensor:
    """What the result sends to the source."""
    result, source = out["result"], out["source"]
    if not getattr(result, "requires_grad", False):
        return torch.zeros_like(source)
    (found,) = torch.autograd.grad(result.sum(), source, allow_unused=True)
    return torch.zeros_like(source) if found is None else found


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    inputs, shape = _inputs(sliced, request["masked"], precision, machine.device)
    with machine.running(precision):
        outputs = sliced.function(SHAPE=shape)(**inputs)
    gradient = gradient_of(outputs)
    if request["masked"]:
        hidden = (outputs["mask"] == 0).flatten()
        if not gradient.any() or hidden.all() or not hidden.any():
            return Trial("inconclusive", None, "no input gave both masked rows and a gradient")
        if not gradient[hidden].any():
            return Trial("dismissed", None, "masked rows get no gradient")
        reason, check = "masked rows get a gradient", "not gradient_of(out)[(out['mask'] == 0).flatten()].any()"
    elif gradient.any():
        return Trial("dismissed", None, "the term gets a gradient from another part of the loss")
    else:
        reason, check = "the term has no gradient", "gradient_of(out).any()"
    ending = [
        repro.shortened(inspect.getsource(gradient_of)),
        *repro.call(written(inputs), precision, machine.device, shape),
        f"assert {check}, {reason!r}",
    ]
    return sliced.vetted(Trial("confirmed", None, reason, repro=repro.script(sliced, ending)))


def _inputs(sliced: Slice, has_rows: bool, precision: str, device: str) -> tuple[dict[str, Any], tuple[int, ...]]:
    discrete = sliced.with_role(*_TAKES) if has_rows else []
    rows = list(product(*(_TAKES[each["role"]] for each in discrete)))
    if len(rows) > MAX_ROWS:
        raise Unsuitable("the loss has too many masks to try them all")
    shape = (len(rows), COLUMNS) if has_rows else ()
    found: dict[str, Any] = {}
    for each in sliced.inputs:
        dtype = torch.int64 if each["role"] == "classes" else dtype_of(each, precision)
        if each["role"] == "dtype":
            found[each["name"]] = dtype
        elif each in discrete:
            found[each["name"]] = torch.tensor([[row[discrete.index(each)]] for row in rows]).to(device, dtype)
        else:
            values = within_range(torch.rand(shape) * 0.8 + 0.1, each, precision).to(device)
            found[each["name"]] = values.requires_grad_(values.is_floating_point())
    return found, (*shape[:1], 1) if has_rows else ()
