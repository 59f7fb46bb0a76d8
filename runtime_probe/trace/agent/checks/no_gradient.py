"""Parameters in an optimizer never get a gradient, although the loss is computed from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..gauges import is_measurable, tensors_in
from ..messages import Stack
from ..operators import LOWERED
from ..places import Place
from ..storages import ByStorage
from .check import Check
from .run import Run, Stepper, has_changed, listed, sample, with_gradients

MIN_STEPS, LAST_FOLLOWED_STEP = 5, 3


class Flow(NamedTuple):
    """What a tensor's values were computed from."""

    parameters: frozenset[int]
    cut: Stack | None
    """Where they were first used without their graph."""
    is_an_input: bool = False
    """Whether they then went into a trained layer, or were a term of the loss. A target rightly has no graph."""


class NoGradient(Check):
    """An unused pooler or an idle expert gets none either, but its output does not reach the loss."""

    KIND = "no-gradient"
    NEEDS = f"no optimizer took {MIN_STEPS} steps"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._fed: dict[Stepper, set[int]] = defaultdict(set)
        self._followed: dict[int, torch.Tensor | None] = {}
        """Each with a sample, which shows an update by hand."""
        self._flows: ByStorage[Flow] = ByStorage()
        """By storage, since a detached tensor shares it."""
        self._cuts: dict[int, Stack] = {}
        self._done: set[Stepper] = set()

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        flows, is_an_input = [], False
        for tensor in tensors_in(arguments):
            whole = tensor if tensor._base is None else tensor._base
            if id(whole) in self._followed and torch.is_grad_enabled():
                flows.append(Flow(frozenset([id(whole)]), None))
            elif flow := self._flows.get(tensor.untyped_storage()):
                is_cut_here = not (flow.cut or tensor.requires_grad)
                flows.append(Flow(flow.parameters, list(place.stack), tensor.dim() == 0) if is_cut_here else flow)
            else:
                is_an_input |= name in LOWERED and whole.requires_grad
        if flows and not name.endswith("_like") and not name.startswith("new_"):
            cut = next((each.cut for each in flows if each.cut), None)
            is_an_input = bool(cut) and (is_an_input or any(each.is_an_input for each in flows))
            joined = Flow(frozenset().union(*(each.parameters for each in flows)), cut, is_an_input)
            for tensor in filter(torch.is_floating_point, tensors_in(output)):
                self._flows[tensor.untyped_storage()] = joined

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        for loss in filter(is_measurable, losses if self.wants_operators else ()):
            if (flow := self._flows.get(loss.untyped_storage())) and flow.cut and flow.is_an_input:
                self._cuts |= dict.fromkeys(flow.parameters, flow.cut)

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if self.wants_operators and self.run.step >= LAST_FOLLOWED_STEP:
            self.wants_operators, self._flows = False, ByStorage()
        if stepper in self._done:
            return
        parameters, fed = stepper.parameters, self._fed[stepper]
        fed.update(map(id, with_gradients(each for each in parameters if id(each) not in fed)))
        starved = [each for each in parameters if id(each) not in fed]
        if self.run.step == 1:
            self._followed |= {id(each): sample(each) for each in starved if each.requires_grad and each.grad is None}
            self.wants_operators = bool(self._followed)
        if stepper.steps >= MIN_STEPS:
            self.has_looked()
            self._judge(stepper, starved, stack)

    def _judge(self, stepper: Stepper, starved: list[torch.Tensor], stack: Stack) -> None:
        is_cut = [
            each for each in starved if id(each) in self._cuts and not has_changed(each, self._followed[id(each)])
        ]
        has_zeros = any(each.grad is not None for each in starved)
        is_waiting = has_zeros and any(self._fed.values())  # As a critic does, whose loss has no weight at first.
        if names := self.run.names(is_cut):
            message = (
                f"no gradient reaches {listed(names)}, as this uses their result without its graph; "
                "remove the detach(), .data or no_grad before it"
            )
            self.report(stepper, self._cuts[id(is_cut[0])], message, names)
        elif not (self._fed[stepper] or is_waiting or self.run.orphans(stepper)) and _is_meant_to_train(stepper):
            message = (
                f"this optimizer's parameters have had {'gradients of zero' if has_zeros else 'no gradient'} in "
                f"{stepper.steps} steps; check that the loss depends on them, and that zero_grad() does not come just "
                "before the step"
            )
            self.report(stepper, stack, message, self.run.names(starved))
        else:
            self.retract(stepper)
            self._done.add(stepper)


def _is_meant_to_train(stepper: Stepper) -> bool:
    """An optimizer that keeps state has found its gradients elsewhere, or has cleared them itself."""
    is_frozen = not any(each.requires_grad for each in stepper.parameters)
    return not is_frozen and (any(each.grad is not None for each in stepper.parameters) or not _has_state(stepper))


def _has_state(stepper: Stepper) -> bool:
    return any(getattr(stepper.optimizer(), "state", {}).values())
