"""One sample's output depends on another sample of the batch.

A gradient from one row of a model's output shows that. It is taken only through a graph of torch's own nodes, where
a second backward pass changes nothing.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.autograd.graph import GradientEdge

from .. import graph
from ..gauges import tensors_in
from ..messages import Stack
from ..operators import LOWERED
from ..places import Place
from ..storages import ByStorage
from .check import Check
from .run import Run

MAX_PASSES, MAX_ACTIVATIONS = 3, 20_000
LEAK = 1e-3
"""An FFT leaks rounding errors into the other rows."""
_WOULD_DISTURB = "a second backward pass would run the job's own hooks or functions"
_DRAWS = ("randperm", "randint", "multinomial")


_top_saved_tensors_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
_KEY = "trainlint rows"


class Use(NamedTuple):
    """An activation with a row for each sample. It is kept in its node, so that it keeps no graph alive."""

    order: int
    output_nr: int
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    reader: Place
    is_an_end: bool
    """Whether a layer with weights reads it, or code outside the model. A loss may follow those."""


@dataclass
class Pass:
    """A batch on its way through the first model that gets it."""

    size: int
    derived: ByStorage[bool] = field(default_factory=ByStorage)
    model: int | None = None
    activations: list[weakref.ref[torch.Tensor]] = field(default_factory=list)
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
            self._pass = self._pass if self._pass and not self._pass.model else Pass(size)  # A loader may fetch ahead.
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
        if not (given and (calls or current.model) and torch.is_grad_enabled()):
            return
        modules = [each.f_locals["self"] for each in calls]
        current.model = current.model or id(modules[-1])
        is_inside = bool(calls) and current.model == id(modules[-1])
        if is_inside and _takes_the_batch_for_time(calls[0].f_locals, current.size):
            self._report(place)
        if any(map(_is_hooked, given)) or any(each._backward_hooks for each in modules):
            current.obstacle = _WOULD_DISTURB
        if _top_saved_tensors_hooks is None:
            current.obstacle = "this torch is too old to tell whether a second backward pass is safe"
        elif _top_saved_tensors_hooks(True) is not None:
            current.obstacle = "a checkpoint would run its part again"
        # Pairs of samples are compared from here on, or another axis cannot be told from the batch's.
        current.is_over = any(each.shape[:2] == (current.size,) * 2 for each in given)
        has_weights = name in LOWERED and len(given) < len(list(tensors_in(arguments)))
        for tensor in () if current.is_over else given:
            current.activations.append(weakref.ref(tensor))
            whole: Any = tensor if tensor._base is None or _has_rows(tensor, current.size) else tensor._base
            if _has_rows(whole, current.size) and whole.grad_fn:
                form = whole.output_nr, whole.shape, whole.dtype, whole.device
                use = Use(len(current.activations), *form, place, has_weights or not is_inside)
                whole.grad_fn.metadata.setdefault(_KEY, []).append(use)
        current.is_over |= not is_inside or len(current.activations) > MAX_ACTIVATIONS

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        current, self._pass, self.wants_operators = self._pass, None, False
        if current is None:
            return
        self._passes += 1
        found = ((node, use) for node in graph.nodes(losses) for use in node.metadata.pop(_KEY, ()))
        uses = sorted(found, key=lambda each: each[1].order)
        while uses and not uses[-1][1].is_an_end:
            uses.pop()
        if len(uses) < 2:
            return
        if obstacle := current.obstacle or _obstacle(current, uses[-1][0]):
            self.not_checked = self.not_checked and obstacle
            return
        try:
            place = _mixing_place(uses, current.size // 2)
        except (RuntimeError, TypeError):  # Out of memory, or a torch that takes no gradient of an edge.
            return
        self._passes = MAX_PASSES
        self.has_looked()
        if place:
            self._report(place)

    def _report(self, place: Place) -> None:
        message = (
            f"from here on{f', in {place.module},' if place.module else ''} one sample's values depend on other "
            "samples of the batch; check batch_first, the axis of a softmax or a mean, and a view that should be "
            "a transpose"
        )
        if not self.events:
            self.report("mixing", list(place.stack), message)


def _takes_the_batch_for_time(call: dict[str, Any], size: int) -> bool:
    """This needs no gradient, so it also shows in a layer that reads the batch itself."""
    layer, given = call["self"], next(iter(call["args"]), None)
    if not isinstance(layer, torch.nn.RNNBase | torch.nn.MultiheadAttention) or layer.batch_first:
        return False
    return isinstance(given, torch.Tensor) and given.dim() == 3 and len(given) == size and given.shape[1] % size != 0


def _has_rows(tensor: torch.Tensor, size: int) -> bool:
    return tensor.is_floating_point() and tensor.dim() > 1 and len(tensor) == size and size not in tensor.shape[1:-1]


def _is_hooked(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and (bool(tensor._backward_hooks) or tensor.retains_grad or _is_hooked(tensor._base))


def _obstacle(current: Pass, last: Any) -> str | None:
    is_foreign = any(isinstance(each, torch.autograd.function.BackwardCFunction) for each in graph.nodes_from([last]))
    return _WOULD_DISTURB if is_foreign or any(_is_hooked(each()) for each in current.activations) else None


def _mixing_place(uses: list[tuple[Any, Use]], row: int) -> Place | None:
    """The last that reads an activation of which several rows get a gradient from one row of the last.

    One other row would only show that the model sorts its samples.
    """
    (first, start), (last, end) = uses[0], uses[-1]
    rows: dict[Use, torch.Tensor] = {}

    def note(use: Use, gradients: Sequence[torch.Tensor | None]) -> None:
        if (gradient := gradients[use.output_nr]) is not None:
            sizes = gradient.float().abs().flatten(1).amax(1)
            rows[use] = (sizes > LEAK * sizes.max()).sum()

    weights = torch.zeros(end.shape, dtype=end.dtype, device=end.device)
    # Equal weights would give nothing after a softmax or a norm.
    weights[row] = torch.rand(end.shape[1:], generator=torch.Generator().manual_seed(0), device="cpu") - 0.5
    handles = [node.register_prehook(partial(note, use)) for node, use in uses]
    try:
        engine: Any = torch.autograd.Variable._execution_engine
        outputs, inputs = (GradientEdge(last, end.output_nr),), (GradientEdge(first, start.output_nr),)
        (gradient,) = engine.run_backward(outputs, (weights,), True, False, inputs, True, accumulate_grad=False)
    finally:
        for handle in handles:
            handle.remove()
    for use in (use for node, use in uses if node is first and use.output_nr == start.output_nr):
        note(use, [gradient] * (use.output_nr + 1))  # Its own node does not run.
    return next((use.reader for _, use in reversed(uses) if rows.get(use, 0) > 1), None)
