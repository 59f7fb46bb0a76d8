"""A numerical slice as a standalone script."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .. import repro
from .calculation import Calculation, Run
from .tiles import written


def script(calculation: Calculation, inputs: Run, precision: str, device: str, ending: Sequence[str]) -> str:
    lines = [f"torch.set_default_device({device!r})"] * (device != "cpu")
    for name in (each["name"] for each in calculation.inputs):
        value = inputs[name]
        lines.append(f"{name} = {written(value) if isinstance(value, torch.Tensor) else value}")
    steps = [f"{each.name} = {each.code}" for each in calculation.as_written]
    if precision.startswith("amp-"):
        dtype = "float16" if precision.endswith("fp16") else "bfloat16"
        steps = [f"with torch.autocast({device!r}, torch.{dtype}):", *(f"    {each}" for each in steps)]
    return repro.script("", [*lines, "", *steps, "", *ending])
