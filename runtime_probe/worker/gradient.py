"""Whether a loss term gives a gradient at all, and whether masked rows get one."""

from __future__ import annotations

import torch

from . import repro
from .inputs import as_input
from .machine import Machine
from .slices import Request, Slice, Trial, dtype_of

ROWS = 4


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    is_masked = bool(sliced.with_role("rows"))
    shape = (ROWS, ROWS) if is_masked else ()
    inputs = {
        each["name"]: dtype_of(each, precision)
        if each["role"] == "dtype"
        else as_input(
            torch.tensor([1.0, 1, 0, 0]) if each["role"] == "rows" else torch.rand(shape),
            each,
            precision,
            machine.device,
        )
        for each in sliced.inputs
    }
    with machine.running(precision):
        outputs = sliced.function(SHAPE=shape)(**inputs)
    result, ending = outputs["result"], repro.call(inputs, precision, machine.device, shape)
    if not getattr(result, "requires_grad", False):
        ending.append("assert getattr(out['result'], 'requires_grad', False), 'the term has no gradient'")
        return Trial(
            "inconclusive" if is_masked else "confirmed",
            None,
            "the term has no gradient",
            repro=repro.script(sliced, ending),
        )
    if not is_masked or not torch.autograd.grad(result.sum(), outputs["source"])[0][2:].any():
        return Trial("dismissed", None, "masked rows get no gradient" if is_masked else "the term has a gradient")
    ending.append(
        "assert not torch.autograd.grad(out['result'].sum(), out['source'])[0][2:].any(), 'masked rows get a gradient'"
    )
    return Trial("confirmed", None, "masked rows get a gradient", repro=repro.script(sliced, ending))
