"""Counts the updates of a script that has no optimizer.

A gradient at other weights than the gradient before shows that there was one, however it was computed. One that
overwrites a weight with a torch operator is seen sooner, as it happens.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .gauges import digest, fetch, is_measurable, plain
from .handlers import bookkeeping
from .operators import Operator, flattened
from .storages import ByStorage


@dataclass
class Weight:
    steps: int
    """Each has its own count, so that models that take turns share their steps."""
    has_gradient: bool = True


class Updates:
    def __init__(self, count: Callable[[int], None]) -> None:
        self.done = 0
        self.is_expecting = False
        self._count = count
        self._weights: ByStorage[Weight] = ByStorage()
        self._digests: set[int] = set()
        """Of the weights of every gradient since the last update."""
        self._parameters: set[int] = set()
        """The ids of those that are parameters."""

    @property
    def is_one_unseen(self) -> bool:
        """No gradient follows a run's last update."""
        return bool(self.done and self._digests)

    def see_gradient(self, leaves: list[torch.Tensor]) -> None:
        """Beside a model's parameters, other leaves are inputs, as in an attack or a penalty."""
        weights = [each for each in leaves if isinstance(each, torch.nn.Parameter)] or leaves
        weights = [each for each in weights if is_measurable(plain(each))]
        with bookkeeping, torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch(), torch.no_grad():
            digests = fetch([digest(plain(each)) for each in weights])
        if self._digests and self._have_changed(weights, digests):
            self._updated(self.done + 1)
        self._digests.update(digests)
        self._parameters.update(id(each) for each in weights if isinstance(each, torch.nn.Parameter))
        for storage in (plain(each).untyped_storage() for each in weights):
            self._weights[storage] = weight = self._weights.get(storage) or Weight(self.done)
            weight.has_gradient = self.is_expecting = True

    def _have_changed(self, weights: list[torch.Tensor], digests: list[int]) -> bool:
        """A parameter that joins the known ones, such as another expert, has not changed."""
        known = [value for each, value in zip(weights, digests, strict=True) if id(each) in self._parameters]
        return not self._digests.issuperset(known or digests)

    def see_operator(self, operator: Operator, args: Any) -> None:
        if not (operator.computes and operator.written) or operator.name == "embedding_renorm":
            return
        for tensor in filter(is_measurable, flattened(args[:1])):
            if (weight := self._weights.get(tensor.untyped_storage())) and weight.has_gradient:
                weight.has_gradient = False
                weight.steps += 1
                self._updated(weight.steps)

    def _updated(self, steps: int) -> None:
        self._digests.clear()
        self._parameters.clear()
        self.done = max(self.done, steps)
        self._count(self.done)
