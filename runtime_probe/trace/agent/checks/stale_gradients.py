"""A step applies gradients that an earlier step has applied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..messages import Stack
from .check import Check
from .run import Run, Stepper, is_examined, listed, with_gradients


class StaleGradients(Check):
    KIND = "stale-gradients"
    NEEDS = "no backward pass reached an optimizer's parameters between two of its steps"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._applied: Any = WeakIdKeyDictionary()
        """The parameters whose gradient was applied and not cleared since, and whether a pass has added to it."""

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        if applied := [each for each in leaves if each in self._applied] if self._applied else []:
            self.has_looked()
            kept = set(map(id, with_gradients(applied)))
            for each in applied:
                if id(each) in kept:
                    self._applied[each] = True
                else:
                    del self._applied[each]

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        parameters = stepper.parameters if self._applied or stepper.is_examined else []
        if names := self.run.names(with_gradients(each for each in parameters if self._applied.pop(each, False))):
            message = (
                f"this step applies gradients of {listed(names)} that an earlier step has applied; "
                "call optimizer.zero_grad() between a step and the next backward pass"
            )
            self.report(stepper, stack, message, names)
        if is_examined(stepper.steps + 1):
            self._applied.update((each, False) for each in stepper.parameters if each.grad is not None)
