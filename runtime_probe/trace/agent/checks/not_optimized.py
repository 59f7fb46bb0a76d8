"""Parameters of the trained model get gradients, and no optimizer holds them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import graph
from ..messages import Stack
from .check import Check
from .run import Run, Stepper, has_changed, is_examined, listed, sample, size_of

MIN_STEPS = 3


class NotOptimized(Check):
    KIND = "not-optimized"
    NEEDS = f"no optimizer took {MIN_STEPS} steps on the parameters that the loss is computed from"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._first_use: Any = WeakIdKeyDictionary()
        """Of each parameter in the latest pass that reached it, by the number of autograd's node."""
        self._first_seen: Any = WeakIdKeyDictionary()
        """For a parameter that no optimizer holds, the step and a sample."""

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        if is_examined(self.run.step):
            self._first_use.update(each for each in graph.first_uses(losses) if type(each[0]) is torch.nn.Parameter)

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if not stepper.is_examined:
            return
        held, used = self.run.held(), list(self._first_use)
        trained, others = ([each for each in used if (id(each) in held) == wanted] for wanted in (True, False))
        for each in others:
            if each not in self._first_seen:
                self._first_seen[each] = self.run.step, sample(each)
        if stepper.steps < MIN_STEPS:
            return
        if trained:
            self.has_looked()
        waiting = [each for each in others if self._stands_still(each)]
        is_replaced = (waiting and self.run.orphans(stepper)) or not (
            trained or any(map(_has_gradient, stepper.parameters))
        )
        forgotten = _in_training(waiting, trained, self.run)
        if not is_replaced and self._is_a_frozen_body(forgotten, trained):
            forgotten = []
        if names := self.run.names(forgotten):
            cure = "build it once the model is final" if is_replaced else "add them to it, or freeze them"
            message = f"no optimizer holds {listed(names)}, which get gradients and never change; {cure}"
            self.report("forgotten", stepper.stack, message, names)
        elif not any(map(self._stands_still, others)):
            self.retract("forgotten")

    def _stands_still(self, parameter: torch.Tensor) -> bool:
        """Not where the script updates it by hand, or from a copy."""
        step, before = self._first_seen[parameter]
        is_long_enough = self.run.step - step >= MIN_STEPS - 1
        return is_long_enough and _has_gradient(parameter) and not has_changed(parameter, before)

    def _is_a_frozen_body(self, others: list[torch.Tensor], trained: list[torch.Tensor]) -> bool:
        """People freeze a body by giving the optimizer only the head, or only the adapters."""
        if not others or size_of(others) >= size_of(trained):
            return True
        return bool(max(map(self._first_use.get, others)) < min(map(self._first_use.get, trained)))


def _has_gradient(parameter: torch.Tensor) -> bool:
    return parameter.grad is not None


def _in_training(others: list[torch.Tensor], trained: list[torch.Tensor], run: Run) -> list[torch.Tensor]:
    """Less those of a teacher or a critic in eval mode, and those of a copy of a trained model."""
    is_trained, wanted = set(map(id, trained)), set(map(id, others))
    modules = [module for model in run.models() for module in model.modules()] if others else []
    owners = [each for each in run.models() if not is_trained.isdisjoint(map(id, each.parameters()))]
    shapes = [_shapes(each) for each in owners]
    copies = [each for each in run.models() if each not in owners and _shapes(each) in shapes]
    wanted -= {id(each) for model in copies for each in model.parameters()}
    found = {id(each): each for module in modules if module.training for each in module.parameters(recurse=False)}
    return [each for key, each in found.items() if key in wanted]


def _shapes(model: torch.nn.Module) -> list[torch.Size]:
    return [each.shape for each in model.parameters() if not torch.nn.parameter.is_lazy(each)]
