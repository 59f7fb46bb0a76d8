"""Runs a slice that stages its own observation: a loop, a loader, a start of the script."""

from __future__ import annotations

import re
from contextlib import nullcontext

import torch

from . import stand_ins
from .machine import Machine
from .repro import script
from .slices import Request, Slice, Trial


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    # Loops run on the device. Loaders and their forked workers belong on the CPU.
    device = machine.device if "TinyRun(" in sliced.facts["code"] else "cpu"
    try:
        with torch.device(device) if device != "cpu" else nullcontext():
            fails, what = sliced.function(**vars(stand_ins))()["observation"]
    except RuntimeError as error:
        if not re.search(r"has already been called|is being called after", str(error)):
            raise
        return Trial("confirmed", None, f"the scaler raises: {error}", repro=script(sliced, ["sliced()"]))
    if fails is None:
        return Trial("inconclusive", None, what)
    ending = ["torch.manual_seed(0)", "fails, what = sliced()['observation']", "assert not fails, what"]
    return Trial("confirmed", None, what, repro=script(sliced, ending)) if fails else Trial("dismissed", None, what)
