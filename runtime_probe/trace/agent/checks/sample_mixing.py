"""One sample's output depends on another sample of the batch.

A gradient from one row of a model's output shows that. It is taken only through a graph of torch's own nodes, where
a second backward pass changes nothing.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.autograd.graph import GradientEdge, get_gradient_edge

from .. import graph
from ..gauges import tensors_in
from ..messages import Stack
from ..places import Place
from ..storages import ByStorage
from .check import Check
from .run import Run

MAX_PASSES = 3
LEAK = 1e-3
"""An FFT leaks rounding errors into the other rows."""
_WOULD_DISTURB = "a second backward pass would run the job's own hooks or functions"
_DRAWS = ("randperm", "randint", "multinomial")


@dataclass
class Pass:
    """A batch on its way through the first model that gets it."""

    size: int
    derived: ByStorage[bool] = field(default_factory=ByStorage)
    call: Any = None
    uses: list[tuple[GradientEdge, Place]] = field(default_factory=list)
    """Each activation with a row for each sample, and the place that reads it."""
    activations: list[weakref.ref[torch.Tensor]] = field(default_factory=list)
    last: torch.Tensor | None = None
    is_over: bool = False
    obstacle: str | None = None


class SampleMixing(Check):
    KIND = "sample-mixing"
    NEEDS = "no model was given a DataLoader's batch of several samples, with one row for each"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._pass: Pass | None = None
        self._passes = 0

    def batch(self, iterator: Any, batch: Any, stack: Stack) -> None:
        size = getattr(iterator._index_sampler, "batch_size", None)
        rows = [each for each in tensors_in(batch) if each.dim() > 1 and len(each) == size]
        if self._passes < MAX_PASSES and rows and size and size > 1 and not (self._pass and self._pass.size != size):
            self._pass = self._pass if self._pass and not self._pass.call else Pass(size)  # A loader may fetch ahead.
            for tensor in rows:
                self._pass.derived[tensor.untyped_storage()] = True
            self.wants_operators = True

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        current = self._pass
        if current is None or current.is_over:
            return
        if calls and ("batch_norm" in name or name in _DRAWS) and arguments.get("training", True):
            current.obstacle = "the model mixes samples on purpose, with batch norm or by drawing some"
        given = [each for each in tensors_in(arguments) if current.derived.get(each.untyped_storage())]
        for tensor in tensors_in(output) if given else ():
            current.derived[tensor.untyped_storage()] = True
        if not (given and calls and torch.is_grad_enabled()):
            return
        current.call = current.call or id(calls[-1].f_locals["self"])
        current.is_over = current.call != id(calls[-1].f_locals["self"])
        current.activations += map(weakref.ref, given)
        if any(map(_is_hooked, given)) or any(each.f_locals["self"]._backward_hooks for each in calls):
            current.obstacle = _WOULD_DISTURB
        if _packs_saved_tensors():
            current.obstacle = "a checkpoint would run its part again"
        for tensor in [*given, *tensors_in(output)]:
            # Pairs of samples are compared from here on, or another axis cannot be told from the batch's.
            current.is_over |= tensor.shape[:2] == (current.size,) * 2
        for tensor in () if current.is_over else given:
            whole = tensor if tensor._base is None or _has_rows(tensor, current.size) else tensor._base
            if _has_rows(whole, current.size) and whole.grad_fn:
                current.uses.append((get_gradient_edge(whole), place))
        for tensor in () if current.is_over else tensors_in(output):
            current.last = tensor if _has_rows(tensor, current.size) else current.last

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        current, self._pass, self.wants_operators = self._pass, None, False
        if current is None:
            return
        self._passes += 1
        if not current.uses or current.last is None or not current.last.grad_fn:
            return
        if obstacle := current.obstacle or _obstacle(current, current.last):
            self.not_checked = self.not_checked and obstacle
            return
        try:
            place = _mixing_place(current, current.last)
        except RuntimeError:  # Out of memory, say. The job's own backward pass decides.
            return
        self._passes = MAX_PASSES
        self.has_looked()
        if place:
            message = (
                f"from here on{f', in {place.module},' if place.module else ''} one sample's values depend on other "
                "samples of the batch; check batch_first, the axis of a softmax or a mean, and a view that should be "
                "a transpose"
            )
            self.report("mixing", list(place.stack), message)


def _has_rows(tensor: torch.Tensor, size: int) -> bool:
    return tensor.is_floating_point() and tensor.dim() > 1 and len(tensor) == size and size not in tensor.shape[1:-1]


def _packs_saved_tensors() -> bool:
    top = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    return top is None or top(True) is not None


def _is_hooked(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and (bool(tensor._backward_hooks) or tensor.retains_grad or _is_hooked(tensor._base))


def _obstacle(current: Pass, output: torch.Tensor) -> str | None:
    is_foreign = any(isinstance(each, torch.autograd.function.BackwardCFunction) for each in graph.nodes([output]))
    is_hooked = _is_hooked(output) or any(_is_hooked(each()) for each in current.activations)
    return _WOULD_DISTURB if is_foreign or is_hooked else None


def _mixing_place(current: Pass, output: torch.Tensor) -> Place | None:
    """The last that reads an activation whose other rows get a gradient from the output's middle row."""
    row = current.size // 2
    leaks: dict[int, torch.Tensor] = {}

    def note(number: int, gradients: Sequence[torch.Tensor | None]) -> None:
        if (gradient := gradients[edges[number].output_nr]) is not None:
            sizes = gradient.float().abs().flatten(1).amax(1)
            leaks[number] = (sizes > LEAK * sizes.max()).sum() - (sizes[row] > LEAK * sizes.max()).long()

    edges = [edge for edge, _ in current.uses]
    handles = [edge.node.register_prehook(partial(note, number)) for number, edge in enumerate(edges)]
    weights = torch.zeros_like(output)
    # Equal weights would give nothing after a softmax or a norm.
    weights[row] = torch.rand(output.shape[1:], generator=torch.Generator().manual_seed(0), device="cpu") - 0.5
    try:
        engine: Any = torch.autograd.Variable._execution_engine
        (first,) = engine.run_backward((output,), (weights,), True, False, (edges[0],), True, accumulate_grad=False)
    finally:
        for handle in handles:
            handle.remove()
    for number in (number for number, edge in enumerate(edges) if edge == edges[0]):
        note(number, [first] * (edges[0].output_nr + 1))  # Its own node does not run.
    return next((current.uses[number][1] for number in sorted(leaks, reverse=True) if leaks[number]), None)
