"""Notes what the loop does in its first steps. It reports no event: the loop rules' findings are judged by it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .. import graph
from ..messages import Action, ActionKind, Checked, Stack
from ..places import Place
from .check import Check
from .run import FIRST_STEPS, Run, Stepper, with_gradients

MAX_ACTIONS = 256
CLIPS = {"linalg_vector_norm", "_foreach_norm", "clamp", "_foreach_clamp_min"}
DROPS = {"bernoulli", "native_dropout"}


class Order(Check):
    KIND = NEEDS = "order"
    wants_operators = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._actions: list[Action] = []
        self._drops: dict[Any, Action] = {}
        """These are noted in every step, since evaluation comes late."""

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        if calls and (name in DROPS or arguments.get("dropout_p")):
            if not calls[0].f_locals["self"].training and place.stack not in self._drops:
                self._drops[place.stack] = self._action("drop in eval", list(place.stack))
        elif name in CLIPS and not calls and not torch.is_grad_enabled():
            if not self._actions or self._actions[-1]["stack"] != list(place.stack):
                self._note("clip", list(place.stack))

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        if not graph.is_nested():
            self._note("backward", stack, leaves)

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        self._note("step", stack, stepper.parameters)

    def scheduler_step(self, stepper: Stepper, is_first: bool, stack: Stack) -> None:
        if not is_first:
            self._note("schedule", stack)

    def result(self) -> Checked:
        return {**super().result(), "actions": [*self._actions, *self._drops.values()]}

    def _note(self, kind: ActionKind, stack: Stack, parameters: Iterable[torch.Tensor] = ()) -> None:
        if self.run.step <= FIRST_STEPS and len(self._actions) < MAX_ACTIONS:
            self._actions.append(self._action(kind, stack, parameters))

    def _action(self, kind: ActionKind, stack: Stack, parameters: Iterable[torch.Tensor] = ()) -> Action:
        has_gradients = any(with_gradients([each]) for each in parameters)
        return {"kind": kind, "stack": stack, "step": self.run.shown_step, "has_gradients": has_gradients}
