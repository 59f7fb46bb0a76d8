"""Parameters of the trained model get gradients, and no optimizer holds them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .. import graph
from ..messages import Stack
from ..places import Places
from .check import Check
from .run import Run, Stepper, has_changed, is_examined, listed, sample, size_of

MIN_STEPS, MAX_PARAMETERS = 3, 4096


class NotOptimized(Check):
    KIND = "not-optimized"
    NEEDS = f"no optimizer took {MIN_STEPS} steps on the parameters that the loss is computed from"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._first_seen: dict[int, tuple[int, torch.Tensor | None]] = {}
        """For a parameter that no optimizer holds, the step and a sample."""
        self._stepper: Stepper | None = None
        self._has_orphans = self._has_gradients = False

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if stepper.is_examined and self._first_seen:
            self._has_orphans = bool(self.run.orphans(stepper))
            self._has_gradients = any(each.grad is not None for each in stepper.parameters)
        self._stepper = stepper

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        if not is_examined(self.run.step) or graph.is_nested():
            return
        parameters: list[torch.Tensor] = [each for each in leaves if type(each) is torch.nn.Parameter]
        held = self.run.held()
        trained, others = ([each for each in parameters if (id(each) in held) == wanted] for wanted in (True, False))
        idle = list(filter(self._stands_still, others if held else ()))
        if not self._stepper or self.run.step < MIN_STEPS:
            return
        if trained:
            self.has_looked()
        forgotten = _in_training(idle, trained, self.run)
        is_replaced = self._has_orphans if trained else not self._has_gradients  # Or else it trains copies.
        if forgotten and not is_replaced and _is_a_frozen_body(forgotten, trained, losses):
            strays = {id(each) for module in list(Places.strays) for each in module.parameters()}
            forgotten = [each for each in forgotten if id(each) in strays]
        if names := self.run.names(forgotten):
            cure = "build it once the model is final" if is_replaced else "add them to it, or freeze them"
            message = f"no optimizer holds {listed(names)}, so the gradients there change nothing; {cure}"
            self.report("forgotten", self._stepper.stack, message, names)

    def _stands_still(self, parameter: torch.Tensor) -> bool:
        """Not where the script updates it by hand, or from a copy."""
        if id(parameter) not in self._first_seen and len(self._first_seen) < MAX_PARAMETERS:
            self._first_seen[id(parameter)] = self.run.step, sample(parameter)
        step, before = self._first_seen.get(id(parameter), (self.run.step, None))
        return self.run.step - step >= MIN_STEPS - 1 and not has_changed(parameter, before)


def _is_a_frozen_body(others: list[torch.Tensor], trained: list[torch.Tensor], losses: Sequence[Any]) -> bool:
    """People freeze a body by giving the optimizer only the head, or only the adapters."""
    if size_of(others) >= size_of(trained):
        return True
    first_use = graph.first_uses(losses)
    return max(first_use[id(each)] for each in others) < min(first_use[id(each)] for each in trained)


def _in_training(others: list[torch.Tensor], trained: list[torch.Tensor], run: Run) -> list[torch.Tensor]:
    """Less those of a teacher or a critic in eval mode, and those of a copy of a trained model."""
    models, is_trained = [*run.models(), *Places.strays] if others else [], set(map(id, trained))
    owners = [each for each in models if not is_trained.isdisjoint(map(id, each.parameters()))]
    shapes = [_shapes(each) for each in owners]
    copies = [each for each in models if each not in owners and _shapes(each) in shapes]
    in_eval = [module for model in models for module in model.modules() if not module.training]
    spared = {id(each) for module in copies for each in module.parameters()}
    spared |= {id(each) for module in in_eval for each in module.parameters(recurse=False)}
    order = {key: at for at, key in enumerate(Places.parameter_names() if others else ())}
    return sorted((each for each in others if id(each) not in spared), key=lambda each: order.get(id(each), 0))


def _shapes(model: torch.nn.Module) -> list[torch.Size]:
    return [each.shape for each in model.parameters() if not torch.nn.parameter.is_lazy(each)]
