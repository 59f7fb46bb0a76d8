"""Finds the signs of the inputs that drive an element of a shaped slice to either end of its range."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch

from .comparison import Inputs, Judge

STEPS = 2
"""The second starts where the first ended, since in a product the best sign of one factor depends on the other's."""


def steered(judge: Judge, start: Inputs, names: Sequence[str]) -> Iterator[dict[str, torch.Tensor]]:
    """For the operand and for each cut, upwards and downwards: a pattern for each of the named inputs."""
    names = [name for name in names if start[name].requires_grad]
    for goal, direction in product(range(len(_goals(judge.outputs(start)))), (1, -1)) if names else ():
        inputs = dict(start)
        for _ in range(STEPS):
            values = _goals(judge.outputs(inputs))[goal]
            if not values.requires_grad or not values.numel():
                break
            peak = (values * direction).flatten().max(0).values
            slopes = torch.autograd.grad(peak, [inputs[name] for name in names], allow_unused=True)
            for name, slope in zip(names, slopes, strict=True):
                if slope is not None:
                    inputs[name] = slope.sign().where(slope.abs() > 0, inputs[name]).detach().requires_grad_()
            yield {name: each.detach().float().cpu() for name, each in inputs.items() if isinstance(each, torch.Tensor)}


def _goals(outputs: dict[str, Any]) -> list[torch.Tensor]:
    operand = outputs["operands"][-1]
    cuts = (each[0] if isinstance(each, tuple) else each for each in outputs.get("cuts", {}).values())
    return [operand, *(each for each in cuts if isinstance(each, torch.Tensor) and each is not operand)]
