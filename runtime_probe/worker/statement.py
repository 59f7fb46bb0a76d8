"""Runs a slice of one statement, which makes its own observation."""

from __future__ import annotations

from .machine import Machine
from .oversize import refusing_large_tensors
from .repro import script
from .slices import Request, Slice, Trial


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    with refusing_large_tensors(sliced.facts["code"]):
        fails, what = sliced.function()()["observation"]
    ending = ["torch.manual_seed(0)", "fails, what = sliced()['observation']", "assert not fails, what"]
    return (
        Trial("confirmed", None, what, repro=script(sliced, ending))
        if fails
        else Trial("dismissed", None, "the statement has its effect")
    )
