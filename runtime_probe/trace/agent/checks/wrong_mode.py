"""Dropout or batch norm trains in eval mode, or evaluates in train mode."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from ..messages import Stack
from ..places import Place, Places
from .check import Check
from .run import Run, Stepper, is_examined, size_of

MIN_STEPS = MIN_BATCHES = 2


class WrongMode(Check):
    KIND = "wrong-mode"
    NEEDS = "no optimizer stepped after a backward pass through a module"
    wants_operators = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._in_eval: dict[str, Stack] | None = None
        """The parts that were in eval mode in every pass since the last step."""
        self._steps_in_eval: Counter[str] = Counter()
        self._evaluation: tuple[str, Stack] | None = None
        """A layer in train mode that the latest batch has met without gradients."""
        self._evaluated = 0
        self._trained: WeakSet[torch.nn.Module] = WeakSet()

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        self._evaluation, self._evaluated = None, 0
        models = [each for each in self.run.models() if not each.training or is_examined(self.run.step)]
        if models and not torch._C._current_autograd_node():
            trained = self.run.held().intersection(map(id, leaves))
            self._trained.update(each for each in models if not trained.isdisjoint(map(id, each.parameters())))
            found = {Places.name_of(part): stack for each in models for part in _trained_in_eval(each, trained)}
            self._in_eval = found if self._in_eval is None else {key: stack for key in found if key in self._in_eval}
        elif not models:
            self._in_eval = {} if self._in_eval else None

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if self._in_eval is not None:
            self.has_looked()
        for name, place in (self._in_eval or {}).items():
            self._steps_in_eval[name] += 1
            if self._steps_in_eval[name] == MIN_STEPS:
                message = (
                    f"{name} is trained in eval mode, so its dropout or batch norm is off; call train() before this"
                )
                self.report(name, place, message)
        self._in_eval = None

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        if calls and not (torch.is_grad_enabled() or self._evaluation) and self.run.step > 1:
            layer, model = calls[0].f_locals["self"], calls[-1].f_locals["self"]
            if model.training and layer.training and _minds_the_mode(layer) and getattr(layer, "momentum", 1):
                if model in self._trained:
                    self._evaluation = str(place.module), list(place.stack)

    def batch(self, iterator: Any, batch: Any, stack: Stack) -> None:
        """A teacher, a generator or a checkpoint runs without gradients too, but a backward pass follows."""
        self._evaluated = self._evaluated + 1 if self._evaluation else 0
        if self._evaluation and self._evaluated == MIN_BATCHES:
            message = (
                f"these batches are evaluated with {self._evaluation[0]} in train mode; "
                "call eval() before the loop, and train() after it"
            )
            self.report(repr(stack), stack, message)
        self._evaluation = None


def _minds_the_mode(layer: torch.nn.Module) -> bool:
    return (isinstance(layer, _DropoutNd) and layer.p > 0) or (
        isinstance(layer, _BatchNorm) and layer.track_running_stats
    )


def _trained_in_eval(module: torch.nn.Module, trained: set[int]) -> Iterator[torch.nn.Module]:
    """The outermost such parts. A frozen body, or batch norm that is frozen alone, is meant to be in eval mode."""
    if module.training:
        for child in module.children():
            yield from _trained_in_eval(child, trained)
    elif not _minds_the_mode(module) and any(_minds_the_mode(each) and not each.training for each in module.modules()):
        parameters = list(module.parameters())
        if 2 * size_of(each for each in parameters if id(each) in trained) > size_of(parameters):
            yield module
