"""Dropout or batch norm trains in eval mode, or evaluates in train mode."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from ..messages import Stack
from ..places import Place, Places
from .check import Check
from .run import Run, Stepper, is_examined, size_of

MIN_STEPS = MIN_BATCHES = 2


class Part(NamedTuple):
    stack: Stack
    trained: set[int]
    """The ids of its parameters that get gradients."""


class WrongMode(Check):
    KIND = "wrong-mode"
    NEEDS = "no optimizer stepped after a backward pass through a module"
    wants_operators = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._in_eval: dict[str, Part] | None = None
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
            parts = (part for each in models for part in _trained_in_eval(each, trained))
            found = {
                Places.name_of(each): Part(stack, trained.intersection(map(id, each.parameters()))) for each in parts
            }
            self._in_eval = {key: each for key, each in found.items() if self._in_eval is None or key in self._in_eval}
        elif not models:
            self._in_eval = {} if self._in_eval else None

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if self._in_eval is not None:
            self.has_looked()
        for name, part in (self._in_eval or {}).items():
            is_updated = not part.trained.isdisjoint(
                map(id, stepper.parameters)
            )  # A critic may only be passed through.
            self._steps_in_eval[name] += is_updated
            if self._steps_in_eval[name] == MIN_STEPS:
                message = (
                    f"{name} is trained in eval mode, so its dropout or batch norm is off; call train() before this"
                )
                self.report(name, part.stack, message)
        self._in_eval = None

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        if calls and not (torch.is_grad_enabled() or self._evaluation) and self.run.step > 1:
            layer, model = calls[0].f_locals["self"], calls[-1].f_locals["self"]
            if model.training and layer.training and _minds_the_mode(layer):
                if model in self._trained and not _recomputes_statistics(model):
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
    if isinstance(layer, _DropoutNd | _BatchNorm):
        return layer.p > 0 if isinstance(layer, _DropoutNd) else layer.track_running_stats
    rates = (each for name, each in vars(layer).items() if "dropout" in name and type(each) is float)
    return any(rates) and getattr(layer, "num_layers", 2) > 1  # An RNN drops only between its layers.


def _recomputes_statistics(model: torch.nn.Module) -> bool:
    """As `swa_utils.update_bn` does, which needs train mode."""
    return any(isinstance(each, _BatchNorm) and each.momentum is None for each in model.modules())


def _trained_in_eval(module: torch.nn.Module, trained: set[int]) -> Iterator[torch.nn.Module]:
    """The outermost such parts. A frozen body, or batch norm that is frozen alone, is meant to be in eval mode."""
    if module.training:
        for child in module.children():
            yield from _trained_in_eval(child, trained)
    elif not isinstance(module, _BatchNorm) and any(
        _minds_the_mode(each) and not each.training for each in module.modules()
    ):
        parameters = list(module.parameters())
        if 2 * size_of(each for each in parameters if id(each) in trained) > size_of(parameters):
            yield module
