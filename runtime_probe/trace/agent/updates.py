"""Recognises an update that a script writes itself, as opposed to a gradient that is only a part of a step.

A tensor that a gradient was taken through is updated when it is overwritten, or when a copy with something added
takes its place in the next graph. No value is read, so the device is never waited for.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .gauges import is_measurable, plain
from .operators import Operator, flattened
from .storages import ByStorage

LONGEST_INNER_LOOP = 20
ADDING = {"add", "sub", "addcdiv", "addcmul", "lerp", "addmm", "addr"}
KEEPING = {"mul", "div", "clone", "_to_copy", "clamp", "clamp_min", "clamp_max", "where"}


@dataclass(eq=False)
class Weight:
    size: int
    first_step: int
    is_doubtful: bool
    """It may belong to an inner loop, until it has been updated more often than one would."""
    updates: int = 0
    has_gradient: bool = False


class Lineage(NamedTuple):
    weight: Weight
    is_itself: bool
    has_moved: bool


class Updates:
    def __init__(self, done: Callable[[], int], count: Callable[[int], None]) -> None:
        self.is_expecting = False
        self.has_counted = False
        self._done, self._count = done, count
        self._lineages: ByStorage[Lineage] = ByStorage()
        self._states: Any = WeakIdKeyDictionary()

    def forget(self) -> None:
        if self.is_expecting:
            self.is_expecting = False
            self._lineages.clear()
            self._states.clear()

    def see_gradient(self, leaves: list[torch.Tensor], is_doubtful: Callable[[torch.Tensor], bool]) -> None:
        tensors = [(leaf, tensor) for leaf in leaves if is_measurable(tensor := plain(leaf))]
        weights = [self._weight_of(leaf, tensor) for leaf, tensor in tensors]
        for (leaf, tensor), known in zip(tensors, weights, strict=True):
            weight = known or Weight(tensor.numel(), self._done(), is_doubtful(leaf))
            weight.has_gradient = self.is_expecting = True
            storage = tensor.untyped_storage()
            self._lineages[storage] = Lineage(weight, is_itself=True, has_moved=False)
            self._states[leaf] = weight, weakref.ref(storage), tensor._version

    def see_results(self, inputs: Any, gradients: Any) -> None:
        """Of `autograd.grad`. The other term of an update may be older than the first gradient."""
        for leaf, gradient in zip(inputs, map(plain, gradients), strict=True):
            if isinstance(leaf, torch.Tensor) and (state := self._states.get(leaf)) and is_measurable(gradient):
                if not self._lineages.get(storage := gradient.untyped_storage()):
                    self._lineages[storage] = Lineage(state[0], is_itself=False, has_moved=False)

    def _weight_of(self, leaf: torch.Tensor, tensor: torch.Tensor) -> Weight | None:
        """Counts the update that shows only now: a copy in the weight's place, or a write that was not seen."""
        storage = tensor.untyped_storage()
        lineage = self._lineages.get(storage)
        if lineage and lineage.has_moved:
            self._updated(lineage.weight)
            return lineage.weight
        if state := self._states.get(leaf):
            weight: Weight = state[0]
            if not weight.is_doubtful and (state[1]() is not storage or state[2] != tensor._version):
                self._updated(weight)
            return weight
        return lineage.weight if lineage and lineage.is_itself else None

    def see_operator(self, operator: Operator, args: Any, output: Any) -> None:
        name = operator.name.removeprefix("_foreach_")
        overwrites = operator.computes and operator.written and name != "embedding_renorm"
        if not (name in ADDING or name in KEEPING or overwrites) or torch._C._current_autograd_node():
            return
        for index, result in enumerate(flattened(args[:1] if output is None else [output])):
            if is_measurable(result):
                operands = [each[index : index + 1] if type(each) in (list, tuple) else each for each in args]
                self._inherit(result, flattened(operands), name in ADDING)

    def _inherit(self, result: torch.Tensor, operands: list[Any], adds: bool) -> None:
        storage = result.untyped_storage()
        own = self._lineages.get(storage)
        known = [self._lineages.get(each.untyped_storage()) for each in operands if is_measurable(each)]
        sources = [each for each in known if each]
        if own and own.is_itself:
            if (
                adds
                or not own.weight.is_doubtful
                or any(each.has_moved and each.weight is own.weight for each in sources)
            ):
                self._updated(own.weight)
        elif source := next((each for each in sources if each.weight.size == result.numel()), None):
            self._lineages[storage] = Lineage(source.weight, is_itself=False, has_moved=adds or source.has_moved)

    def _updated(self, weight: Weight) -> None:
        if not weight.has_gradient:
            return
        weight.has_gradient = False
        if weight.is_doubtful and weight.updates <= LONGEST_INNER_LOOP and weight.first_step != self._done():
            weight.first_step, weight.updates = self._done(), 0  # A real step has ended its loop.
        weight.updates += 1
        if not weight.is_doubtful or weight.updates > LONGEST_INNER_LOOP:
            self.has_counted = True
            self._count(weight.first_step + weight.updates)
