"""Runs a slice of one statement, which makes its own observation and its own control."""

from __future__ import annotations

from .machine import Machine
from .oversize import refusing_large_tensors
from .repro import script
from .slices import Request, Slice, Trial


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    with refusing_large_tensors(sliced.facts["code"]):
        seen = sliced.function()()
    if not seen["control"]:
        return Trial("inconclusive", None, "written correctly, the statement has no effect on the stand-in either")
    if not seen["fails"]:
        return Trial("dismissed", None, "the statement has its effect")
    ending = ["torch.manual_seed(0)", "out = sliced()", "assert not out['fails'], out['what']"]
    return Trial("confirmed", None, seen["what"], repro=script(sliced.facts["code"], ending))
