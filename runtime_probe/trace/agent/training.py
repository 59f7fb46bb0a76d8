"""Stands around backward passes, optimizer steps, loss scaling and loaders. Each method calls `proceed` once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import torch

from . import graph
from .batches import COMPARED_PASSES, Loaders
from .blame import Trouble
from .gauges import is_measurable, tensors_in
from .journal import Journal
from .labels import Labels
from .messages import BATCH, UPDATE, Alignment
from .operators import flattened
from .shield import Function
from .tape import Tape
from .values import Value
from .watcher import Watcher

EXAMINE_EVERY = 50


class Training:
    def __init__(self, journal: Journal | None, after_step: Callable[[], None]) -> None:
        self.tape = Tape(journal)
        self.watcher = Watcher(self.tape)
        self.loaders = Loaders()
        self.alignments: dict[str, Alignment] = {}
        self.passes = 0
        self._has_optimizer = False
        self._journal = journal
        self._after_step = after_step
        self._thread = threading.get_ident()
        self._steps: WeakKeyDictionary[torch.optim.Optimizer, int] = WeakKeyDictionary()
        self._stepping = False
        self._leaves: list[torch.Tensor] = []
        self._scaled: tuple[Any, list[Value]] | None = None

    @property
    def has_seen_anything(self) -> bool:
        return bool(self.passes or self.tape.pending or self.tape.sites.data())

    def backward(self, proceed: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("accumulate_grad"):  # `autograd.grad`, which trains nothing by itself.
            with self.watcher.own_work():
                graph.prepare(tensors, self.watcher)
            return proceed(tensors, *args, **kwargs)
        nested = torch._C._current_autograd_node() is not None  # Inside a reentrant checkpoint.
        with self._differentiating(tensors, nested) if nested or self._is_watched() else nullcontext():
            result = proceed(tensors, *args, **kwargs)
        if not nested:
            self.passes += 1
            if not self._has_optimizer:
                self._count(self.passes)
        return result

    @contextmanager
    def _differentiating(self, tensors: Any, nested: bool) -> Iterator[None]:
        watcher, places = self.watcher, self.watcher.places
        outer_call, oldest_node = places.backward_call, 0
        losses: list[Value] = []
        with watcher.own_work():
            places.backward_call = threading.get_ident(), outer_call[1] if nested else places.of_hook()
            leaves, oldest_node = graph.prepare(tensors, watcher)
            self._leaves += leaves
            if not nested:
                losses = self._scaled[1] if self._scaled else self._read(tensors)
        try:
            yield
        finally:
            places.backward_call = outer_call
            if not nested:
                with watcher.own_work():
                    self._end_pass(losses, oldest_node)

    def _end_pass(self, losses: list[Value], oldest_node: int) -> None:
        watcher, step = self.watcher, self.tape.step
        leaves, scaled, self._leaves, self._scaled = self._leaves, self._scaled, [], None
        place = self.watcher.places.of_hook()
        gradients = [
            (leaf, self.tape.read(gradient, place))
            for leaf in leaves
            if self.tape.follows(gradient := _local(leaf.grad))
        ]
        watcher.settle()
        watcher.alarm.losses(losses, step, oldest_node)
        troubled = self._troubled(gradients)
        watcher.alarm.gradients(troubled, step, scaled[0].get_scale() if scaled and troubled else None)
        self._must_repeat("the loss", losses)
        self._must_repeat("a gradient", [value for _, value in gradients])
        self.keep_alignments()
        watcher.inputs.end_pass(filter(is_measurable, leaves))
        done = self.passes + 1
        watcher.labels = Labels() if done < COMPARED_PASSES or done % EXAMINE_EVERY == 0 else None

    def keep_alignments(self) -> None:
        for alignment in self.watcher.labels.alignments() if self.watcher.labels else []:
            self.alignments.setdefault(repr((alignment["stack"], alignment["ahead"])), alignment)

    def new_optimizer(self, proceed: Function, optimizer: Any) -> Any:
        """Until there is one, each backward pass counts as a step. Optimizers that take turns share their steps."""
        if not self._has_optimizer:
            self._has_optimizer, self.tape.step = True, 1
        self._steps.setdefault(optimizer, self.tape.step - 1)
        return proceed(optimizer)

    def optimizer_step(self, proceed: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """The update counts as one operation: watching its parts would cost more than they tell."""
        if self._stepping:  # An optimizer that calls another.
            return proceed(optimizer, *args, **kwargs)
        if not self._is_watched():
            result = proceed(optimizer, *args, **kwargs)
        else:
            # Lightning and L-BFGS run the model in a closure.
            args = tuple(self._watched(each) if callable(each) else each for each in args)
            kwargs = {name: self._watched(each) if callable(each) else each for name, each in kwargs.items()}
            self._stepping = True
            try:
                with self.watcher.switched(on=False):
                    result = proceed(optimizer, *args, **kwargs)
            finally:
                self._stepping = False
            with self.watcher.own_work():
                self._record_update(optimizer)
        self._count_step_of(optimizer)
        return result

    def _record_update(self, optimizer: Any) -> None:
        tape, place = self.tape, self.watcher.places.of_hook()
        updated = []
        for group in optimizer.param_groups:
            settings = flattened(value for name, value in group.items() if name != "params")
            for parameter in group["params"]:
                if parameter.grad is not None and tape.follows(weight := _local(parameter)):
                    operation = tape.begin(UPDATE, place, [weight, _local(parameter.grad), *settings])
                    updated.append((parameter, tape.write(operation, weight)))
        self.watcher.settle()
        self.watcher.alarm.weights(self._troubled(updated), tape.step)
        self._must_repeat("a weight", [value for _, value in updated])

    def scale(self, proceed: Function, scaler: Any, outputs: Any) -> Any:
        if scaler.is_enabled() and self._is_watched():
            with self.watcher.own_work():
                self._scaled = scaler, self._read(flattened([outputs]))
        return proceed(scaler, outputs)

    def scaler_step(self, proceed: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """A step that the scaler skips still counts, or a run that skips them all would never stop."""
        inner = getattr(optimizer, "optimizer", optimizer)
        before = sum(self._steps.values())
        result = proceed(scaler, optimizer, *args, **kwargs)
        if sum(self._steps.values()) == before:
            self._count_step_of(inner)
        return result

    def next_indices(self, proceed: Function, iterator: Any) -> Any:
        indices = proceed(iterator)
        if self._journal and threading.get_ident() == self._thread:
            with self.watcher.own_work():
                self.loaders.see_indices(iterator, indices)
        return indices

    def next_batch(self, proceed: Function, iterator: Any) -> Any:
        if threading.get_ident() != self._thread or not self.watcher.active or self.watcher.fault:
            return proceed(iterator)
        with self.watcher.switched(on=False):
            batch = proceed(iterator)
        with self.watcher.own_work():
            place = self.watcher.places.of_hook()
            self.loaders.see_batch(iterator, batch, list(place.stack), self.tape.step)
            operation = self.tape.begin(BATCH, place, [self.loaders.epoch(iterator).order])
            for tensor in filter(self.tape.follows, tensors_in(batch)):
                self.tape.forget(tensor)
                self.tape.write(operation, tensor)
        return batch

    def _is_watched(self) -> bool:
        if threading.get_ident() != self._thread:
            self.watcher.unseen.add("thread")
        return threading.get_ident() == self._thread and not self.watcher.fault

    def _watched(self, closure: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self.watcher.switched(on=True):
                return closure(*args, **kwargs)

        return watched

    def _troubled(self, owned: list[tuple[torch.Tensor, Value]]) -> list[tuple[str, Trouble]]:
        troubles = [(id(parameter), value.trouble) for parameter, value in owned if value.trouble]
        names = self.watcher.places.parameter_names() if troubles else {}
        return [(names.get(key, "a parameter"), trouble) for key, trouble in troubles]

    def _read(self, tensors: list[Any]) -> list[Value]:
        return [
            self.tape.read(each, self.watcher.places.of_hook())
            for each in map(_local, tensors)
            if self.tape.follows(each)
        ]

    def _must_repeat(self, label: str, values: list[Value]) -> None:
        if self._journal:
            for value in values:
                self._journal.add_result(label, self.tape.step, value)

    def _count_step_of(self, optimizer: Any) -> None:
        self._steps[optimizer] = self._steps.get(optimizer, 0) + 1
        self._count(self._steps[optimizer])

    def _count(self, steps: int) -> None:
        self.tape.step = max(self.tape.step, steps + 1)
        self._after_step()


def _local(tensor: Any) -> Any:
    """This rank's shard of a DTensor."""
    return getattr(tensor, "_local_tensor", tensor)
