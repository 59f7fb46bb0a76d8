"""Parameters in an optimizer never get a gradient, although the loss is computed from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..gauges import is_measurable, tensors_in
from ..messages import Stack
from ..places import Place
from ..storages import ByStorage
from .check import Check
from .run import Run, Stepper, listed, with_gradients

MIN_STEPS, FOLLOWED_STEPS = 5, (2, 3)


class Flow(NamedTuple):
    """What a tensor's values were computed from."""

    parameters: frozenset[int]
    cut: Stack | None
    """Where they were first used without their graph."""


class NoGradient(Check):
    """An unused pooler or an idle expert gets none either, but its output does not reach the loss."""

    KIND = "no-gradient"
    NEEDS = f"no optimizer took {MIN_STEPS} steps"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._fed: Any = WeakIdKeyDictionary()
        self._followed: dict[int, torch.Tensor] = {}
        self._flows: ByStorage[Flow] = ByStorage()
        """By storage, since a detached tensor shares it."""
        self._cuts: Any = WeakIdKeyDictionary()
        self._done: set[Stepper] = set()

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        flows = []
        for tensor in tensors_in(arguments):
            whole = id(tensor if tensor._base is None else tensor._base)
            if whole in self._followed and torch.is_grad_enabled():
                flows.append(Flow(frozenset([whole]), None))
            elif flow := self._flows.get(tensor.untyped_storage()):
                flows.append(flow if flow.cut or tensor.requires_grad else flow._replace(cut=list(place.stack)))
        if flows and not name.endswith("_like") and not name.startswith("new_"):
            cut = next((each.cut for each in flows if each.cut), None)
            joined = Flow(frozenset().union(*(each.parameters for each in flows)), cut)
            for tensor in filter(torch.is_floating_point, tensors_in(output)):
                self._flows[tensor.untyped_storage()] = joined

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        for loss in filter(is_measurable, losses if self._followed else ()):
            if (flow := self._flows.get(loss.untyped_storage())) and flow.cut:
                self._cuts.update((self._followed[each], flow.cut) for each in flow.parameters & self._followed.keys())

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if self.run.step > FOLLOWED_STEPS[-1] - 1 and self._followed:
            self.wants_operators, self._followed = False, {}
            self._flows = ByStorage()
        if stepper not in self._done:
            self._look_at(stepper, stack)

    def _look_at(self, stepper: Stepper, stack: Stack) -> None:
        parameters = stepper.parameters
        self._fed.update((each, True) for each in with_gradients(each for each in parameters if each not in self._fed))
        starved = [each for each in parameters if each not in self._fed]
        if self.run.step == FOLLOWED_STEPS[0] - 1:
            self._followed |= {id(each): each for each in starved if each.requires_grad and each.grad is None}
            self.wants_operators = bool(self._followed)
        if stepper.steps < MIN_STEPS:
            return
        self.has_looked()
        is_cut = [each for each in starved if each in self._cuts]
        if names := self.run.names(is_cut):
            message = (
                f"the loss is computed from {listed(names)}, which get no gradient, as this uses their result without "
                "its graph; remove the detach(), .data or no_grad before it"
            )
            self.report(stepper, self._cuts[is_cut[0]], message, names)
        elif (
            parameters
            and len(starved) == len(parameters)
            and _is_meant_to_train(stepper)
            and not self.run.orphans(stepper)
        ):
            given = "gradients of zero" if any(each.grad is not None for each in parameters) else "no gradient"
            message = (
                f"this optimizer's parameters have had {given} in {stepper.steps} steps; check that the loss "
                "depends on them, and that zero_grad() does not come just before the step"
            )
            self.report(stepper, stack, message, self.run.names(parameters))
        else:
            self.retract(stepper)
            self._done.add(stepper)


def _is_meant_to_train(stepper: Stepper) -> bool:
    """An optimizer that keeps state has found its gradients elsewhere, or has cleared them itself."""
    is_frozen = not any(each.requires_grad for each in stepper.parameters)
    return not is_frozen and (any(each.grad is not None for each in stepper.parameters) or not _has_state(stepper))


def _has_state(stepper: Stepper) -> bool:
    return any(getattr(stepper.optimizer(), "state", {}).values())
