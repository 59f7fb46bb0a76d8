"""What a check is told of the run, and how it reports."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import torch

from ..labels import TokenCall
from ..messages import Checked, CheckEvent, Stack
from ..places import Place
from ..values import Operation, Value
from .run import Run, Stepper

MAX_EVENTS, MAX_NAMES = 8, 50


class Check:
    """It overrides the observations that it needs. They run without gradients, and must change nothing of the job's."""

    KIND: ClassVar[str]
    NEEDS: ClassVar[str]
    """Why it is not checked, until `has_looked` is called."""
    wants_operators = wants_values = False

    def __init__(self, run: Run) -> None:
        self.run = run
        self.not_checked: str | None = self.NEEDS
        self.events: dict[Hashable, CheckEvent] = {}

    def has_looked(self) -> None:
        self.not_checked = None

    def report(self, key: Hashable, stack: Stack, message: str, parameters: Sequence[str] = ()) -> None:
        """Another report with the same key replaces this one, and keeps its step."""
        if key in self.events or len(self.events) < MAX_EVENTS:
            step = self.events[key]["step"] if key in self.events else self.run.shown_step
            self.events[key] = {
                "stack": stack,
                "step": step,
                "message": message,
                "parameters": [*parameters][:MAX_NAMES],
            }

    def retract(self, key: Hashable) -> None:
        self.events.pop(key, None)

    def result(self) -> Checked:
        return {"not_checked": self.not_checked, "events": list(self.events.values())}

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        """One of a forward pass, while `wants_operators` holds. The calls are the modules', innermost first."""

    def measured(self, operation: Operation, result: Value) -> None:
        """The ranges of an operator's tensors have been fetched. It needs `wants_values` from the start."""

    def batch(self, iterator: Any, batch: Any, stack: Stack) -> None:
        """A loader has given one."""

    def tokens(self, call: TokenCall, stack: Stack) -> None:
        """A transformers model has been given labels, in a pass whose labels are examined."""

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        """It is about to add to the gradients of the leaves."""

    def before_step(self, stepper: Stepper) -> None:
        """With a closure, the gradients do not exist yet."""

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        """The gradients that it applied are still there."""

    def scheduler_step(self, stepper: Stepper, is_first: bool, stack: Stack) -> None:
        """A scheduler takes its first step as it is built."""

    def checkpoint(self, content: Any, stack: Stack) -> None:
        """`torch.load` has read it."""

    def weights_loaded(self, model: torch.nn.Module, given: Any, keys: Any, stack: Stack) -> None:
        """The keys are what `load_state_dict` returned."""

    def finish(self) -> None:
        """The script has come to its own end."""
