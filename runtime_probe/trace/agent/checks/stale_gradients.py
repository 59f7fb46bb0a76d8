"""A step applies gradients that an earlier step has applied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ..messages import Stack
from .check import Check
from .run import Run, Stepper, is_examined, listed, with_gradients


class StaleGradients(Check):
    KIND = "stale-gradients"
    NEEDS = "no backward pass reached an optimizer's parameters between two of its steps"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._applied: dict[Stepper, dict[int, bool]] = {}
        """The parameters whose gradient was applied and not cleared since, and whether a pass has added to it."""

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        for applied in filter(None, map(self._applied.get, self.run.steppers())):
            if reached := [each for each in leaves if id(each) in applied]:
                self.has_looked()
                kept = set(map(id, with_gradients(reached)))
                for key in map(id, reached):
                    if key in kept:
                        applied[key] = True
                    else:
                        del applied[key]

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if applied := self._applied.pop(stepper, None):
            if names := self.run.names(with_gradients(each for each in stepper.parameters if applied.get(id(each)))):
                message = (
                    f"this step applies gradients of {listed(names)} that an earlier step has applied; "
                    "call optimizer.zero_grad() between a step and the next backward pass"
                )
                self.report(stepper, stack, message, names)
        if is_examined(stepper.steps + 1):
            self._applied[stepper] = {id(each): False for each in stepper.parameters if each.grad is not None}
