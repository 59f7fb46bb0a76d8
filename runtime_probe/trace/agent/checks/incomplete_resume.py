"""A run takes its weights from a checkpoint, and not the state of the optimizer or the scheduler beside them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ..gauges import is_measurable
from ..messages import Stack
from .check import Check
from .run import Run, Stepper

MAX_CHECKPOINTS, MAX_ENTRIES = 4, 64


@dataclass
class Saved:
    stack: Stack
    tensors: set[int]
    """The addresses of its weights."""
    counts: list[int]
    """Of the parameters of each optimizer whose state it holds."""
    scheduler_steps: int
    restored: set[int] = field(default_factory=set)
    """The ids of the parameters that were loaded from it."""


class IncompleteResume(Check):
    KIND = "incomplete-resume"
    NEEDS = "no weights came from a checkpoint that holds an optimizer's state"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._saved: list[Saved] = []

    def checkpoint(self, content: Any, stack: Stack) -> None:
        parts = list(_dictionaries(content)) if self.run.step == 1 else []
        optimizers = [each for each in parts if isinstance(each.get("state"), dict) and "param_groups" in each]
        counts = [sum(len(group["params"]) for group in each["param_groups"]) for each in optimizers if each["state"]]
        if counts:
            steps = [each["last_epoch"] for each in parts if type(each.get("last_epoch")) is int and "base_lrs" in each]
            tensors = {each.data_ptr() for part in parts for each in part.values() if is_measurable(each)}
            self._saved = [*self._saved, Saved(stack, tensors, counts, max(steps, default=0))][-MAX_CHECKPOINTS:]

    def weights_loaded(self, model: torch.nn.Module, given: Any, keys: Any, stack: Stack) -> None:
        """A load that leaves something out starts a new model."""
        addresses = {each.data_ptr() for each in given.values() if is_measurable(each)} if self._saved else set()
        for saved in self._saved:
            if addresses and addresses <= saved.tensors and not keys.missing_keys:
                saved.restored.update(map(id, model.parameters()))

    def before_step(self, stepper: Stepper) -> None:
        for saved in self._saved if stepper.steps == 1 and self.run.step == 1 else ():
            parameters = stepper.parameters
            if len(parameters) in saved.counts and saved.restored.issuperset(map(id, parameters)):
                self.has_looked()
                lost = ["optimizer"] * (not getattr(stepper.optimizer(), "state", None))
                is_at_its_start = stepper.schedulers and not any(each.last_epoch for each in stepper.schedulers)
                lost += ["scheduler"] * bool(saved.scheduler_steps and is_at_its_start)
                if lost:
                    calls = " and ".join(f"{each}.load_state_dict" for each in lost)
                    message = (
                        f"the run takes its weights from this checkpoint, but not the state of the "
                        f"{' and the '.join(lost)}; call {calls}, unless you mean to start anew"
                    )
                    self.report(stepper, saved.stack, message)


def _dictionaries(content: Any, depth: int = 3) -> Iterator[dict[Any, Any]]:
    if isinstance(content, dict):
        yield content
    if depth and isinstance(content, dict | list | tuple) and len(content) <= MAX_ENTRIES:
        for each in content.values() if isinstance(content, dict) else content:
            yield from _dictionaries(each, depth - 1)
