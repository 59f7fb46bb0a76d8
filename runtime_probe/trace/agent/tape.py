"""Records operations as they run. Measurements stay on an accelerator until the tape is settled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from . import blame
from .gauges import FLOATS, PLAIN, bounds_on_cpu, digest, fetch, is_measurable
from .journal import Journal
from .messages import OUTSIDE, PART, PATCH, RECEIVED
from .places import Place, place_of_function
from .sites import Sites
from .storages import ByStorage
from .values import Operation, Value

CONSTANTS = (int, float, bool)


class Tape:
    def __init__(self, journal: Journal | None) -> None:
        self.step = 1
        self.sites = Sites()
        self.accelerators: set[str] = set()
        self.pending: list[tuple[Operation, Value]] = []
        self.on_value: Callable[[Operation, Value], None] | None = None
        self._journal = journal
        self._contents: ByStorage[Value] = ByStorage()
        self._ranges: list[tuple[Value, tuple[torch.Tensor, torch.Tensor]]] = []
        self._digests: list[tuple[Value, torch.Tensor]] = []

    def follows(self, item: Any) -> bool:
        """Integers and booleans cannot be non-finite, so they matter only to the journal."""
        return type(item) in PLAIN and (item.dtype in FLOATS or bool(self._journal)) and is_measurable(item)

    def begin(self, name: str, place: Place, arguments: Iterable[Any] = ()) -> Operation:
        """Before the operator runs, as it may overwrite its operands."""
        operation = Operation(name, place, self.step, [], [], [])
        for argument in arguments:
            kind = type(argument)
            if kind in CONSTANTS:
                operation.constants.append(argument)
            elif kind in PLAIN and self.follows(argument):
                operation.operands.append(self.read(argument, place))
                if self._journal and _is_weight(argument):
                    operation.weights.append(operation.operands[-1])
        return operation

    def read(self, tensor: torch.Tensor, place: Place) -> Value:
        storage = tensor.untyped_storage()
        known = self._contents.get(storage)
        if not (known and known.is_rechecked) and isinstance(tensor.grad_fn, BackwardCFunction):
            # A custom function's kernel may have written through a pointer.
            if made := place_of_function(tensor.grad_fn, place):
                value = self.write(Operation(made[0], made[1], self.step, [known] if known else [], [], []), tensor)
                known = self._contents.get(storage) or value
                known.is_rechecked = True
                return value
        # Memory that cannot be resized is shared with NumPy or another process, which write unseen.
        if known and known.fills_storage and known.dtype is tensor.dtype and storage.resizable():
            if _spans(tensor, storage):
                return known
        value = self._measure(tensor, storage)
        operands = [known] if known else []
        self.pending.append((Operation(PART if known else OUTSIDE, place, self.step, operands, [], []), value))
        if value.fills_storage and storage.resizable():
            self._contents[storage] = value
        return value

    def write(self, operation: Operation, tensor: torch.Tensor) -> Value:
        storage = tensor.untyped_storage()
        value = self._measure(tensor, storage)
        self.pending.append((operation, value))
        known = None if value.fills_storage else self._contents.get(storage)
        if known:
            self._patch(tensor, Operation(PATCH, operation.place, self.step, [known, value], [], []))
        else:
            self._contents[storage] = value
        return value

    def receive(self, tensors: list[torch.Tensor], place: Place) -> None:
        """A collective writes its tensors at a time of its own, so they are measured when they are next read."""
        sent = [known for tensor in tensors if (known := self._contents.get(tensor.untyped_storage()))]
        for tensor in tensors:
            self._patch(tensor, Operation(RECEIVED, place, self.step, sent, [], []))

    def forget(self, tensor: torch.Tensor) -> None:
        self._contents.discard(tensor.untyped_storage())

    def settle(self) -> None:
        """The one point at which the host waits for the device."""
        ranges, digests, pending = self._ranges, self._digests, self.pending
        self._ranges, self._digests, self.pending = [], [], []
        bounds = iter(fetch([bound for _, pair in ranges for bound in pair]))
        for value, _ in ranges:
            value.low, value.high = next(bounds), next(bounds)
        for (value, _), number in zip(digests, fetch([each for _, each in digests]), strict=True):
            value.digest = number
        for operation, value in pending:
            if operation.name in (PATCH, RECEIVED):
                _combine(value, operation.operands)
            elif operation.name not in (PART, OUTSIDE):
                self.sites.note(operation, value)
                if self.on_value:
                    self.on_value(operation, value)
            if not -blame.FP16_MAX <= value.low <= value.high <= blame.FP16_MAX:
                blame.assign(operation, value)
            if self._journal:
                self._journal.add(operation, value)
        if self._journal:
            self._journal.write()

    def _patch(self, tensor: torch.Tensor, operation: Operation) -> None:
        self._contents[tensor.untyped_storage()] = value = Value(tensor.dtype, tensor.shape, fills_storage=False)
        self.pending.append((operation, value))

    def _measure(self, tensor: torch.Tensor, storage: torch.UntypedStorage) -> Value:
        dtype, is_cpu, is_contiguous = tensor.dtype, tensor.is_cpu, tensor.is_contiguous()
        fills_storage = tensor.nbytes == storage.nbytes() and (is_contiguous or _spans(tensor, storage))
        value = Value(dtype, tensor.shape, fills_storage)
        if not is_cpu:
            self.accelerators.add(tensor.device.type)
        if self._journal:
            self._digests.append((value, digest(tensor)))
        if dtype in FLOATS:
            if fills_storage and not is_contiguous:
                tensor = tensor.as_strided((tensor.numel(),), (1,))  # Or the reduction would copy it.
            if is_cpu:
                value.low, value.high = bounds_on_cpu(tensor)
            else:
                self._ranges.append((value, torch.aminmax(tensor)))
        return value


def _spans(tensor: torch.Tensor, storage: torch.UntypedStorage) -> bool:
    """Whether the tensor shows all of its storage, once or broadcast."""
    size = tensor.nbytes
    if not tensor.is_contiguous() and 0 in (strides := tensor.stride()):
        size = tensor.itemsize * math.prod(n for n, stride in zip(tensor.shape, strides, strict=True) if stride)
    return size == storage.nbytes()


def _is_weight(tensor: torch.Tensor) -> bool:
    base = tensor if tensor._base is None else tensor._base
    return isinstance(base, torch.nn.Parameter) or (base.is_leaf and base.requires_grad)


def _combine(whole: Value, pieces: list[Value]) -> None:
    for piece in pieces:
        whole.low = math.nan if whole.is_nan or piece.is_nan else min(whole.low, piece.low)
        whole.high = max(whole.high, piece.high)
    whole.digest = hash(tuple(piece.digest or 0 for piece in pieces))
