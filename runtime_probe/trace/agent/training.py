"""Stands around one thread's backward passes, optimizer steps, loss scaling and loaders, and measures them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode

from . import graph
from .blame import Trouble
from .checks.run import Stepper
from .exactness import NODES, keep_node_exact
from .gauges import fields_of, is_measurable, plain
from .labels import labels_for
from .messages import BATCH, UPDATE, Stack
from .operators import flattened
from .shield import Function
from .steps import Steps
from .values import Value
from .watcher import Watcher


class Training:
    """Each method with a `proceed` stands around one of torch's, and calls it once."""

    def __init__(self, watcher: Watcher, steps: Steps) -> None:
        self.watcher = watcher
        self._seen = watcher.seen
        self._tape = watcher.tape
        self._steps = steps
        self._has_trained = False
        self._is_stepping = False
        self._leaves: list[torch.Tensor] = []
        self._scaled: tuple[Any, list[Value]] | None = None

    def backward(self, proceed: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        """`autograd.grad` comes here too, and gives its gradients as the result."""
        watcher, places = self.watcher, self.watcher.places
        watcher.is_awake = True
        if self._seen.is_waiting and _get_current_dispatch_mode() is not watcher:
            return proceed(tensors, *args, **kwargs)
        leaves, oldest_node = _prepare(tensors)
        _, keeps_graph, _, inputs, *_ = args
        accumulates, nested = kwargs.get("accumulate_grad"), graph.is_nested()
        if not (watcher.can_measure() and (accumulates or (not nested and self._trains(inputs, keeps_graph)))):
            return proceed(tensors, *args, **kwargs)
        outer_call = places.backward_call
        losses: list[Value] = []
        with watcher.own_work():
            places.backward_call = threading.get_ident(), outer_call[1] if nested else places.of_hook()
            self._leaves += leaves * bool(accumulates)
            for check in self._seen.checks if accumulates else ():
                check.backward(tensors, leaves, list(places.backward_call[1].stack))
            if not nested:
                losses = self._scaled[1] if self._scaled else self._read(tensors)
        result = ()
        try:
            result = proceed(tensors, *args, **kwargs)
        finally:
            places.backward_call = outer_call
            if not nested:
                leaves, self._leaves = self._leaves, []
                if watcher.can_measure():
                    with watcher.own_work():
                        gradients = [each.grad for each in leaves] if accumulates else result
                        owners = leaves if accumulates else inputs
                        self._end_pass(list(zip(owners, gradients, strict=False)), losses, oldest_node)
        return result

    def _trains(self, inputs: Any, keeps_graph: bool) -> bool:
        """Whether a call of `autograd.grad` gives an update its gradients, and is no penalty or attack on the way."""
        is_a_part = keeps_graph and not torch._C._are_functorch_transforms_active()
        if is_a_part and (
            self._steps.has_optimizer or not all(isinstance(each, torch.nn.Parameter) for each in inputs)
        ):
            return False
        return bool(self._steps.weights_among(list(inputs)))

    def _end_pass(self, owned: list[tuple[torch.Tensor, Any]], losses: list[Value], oldest_node: int) -> None:
        seen, step = self._seen, self._tape.step
        scaled, self._scaled = self._scaled, None
        place = self.watcher.places.of_hook()
        gradients = [
            (leaf, self._tape.read(gradient, place))
            for leaf, each in owned
            if self._tape.follows(gradient := plain(each))
        ]
        seen.settle()
        seen.alarm.losses(losses, step, oldest_node)
        troubled = self._troubled(gradients)
        seen.alarm.gradients(troubled, step, scaled[0].get_scale() if scaled and troubled else None)
        self._must_repeat("the loss", losses)
        self._must_repeat("a gradient", [value for _, value in gradients])
        self.keep_alignments()
        seen.inputs.end_pass(leaf for leaf, _ in owned if is_measurable(leaf))
        seen.passes += 1
        seen.training_threads += not self._has_trained
        self._has_trained = True
        self.watcher.labels = labels_for(seen.passes)

    def keep_alignments(self) -> None:
        for alignment in self.watcher.labels.alignments() if self.watcher.labels else []:
            self._seen.alignments.setdefault(
                repr([alignment["stack"], alignment["ahead"], alignment["peeks"]]), alignment
            )

    def new_optimizer(self, proceed: Function, optimizer: Any) -> Any:
        self.watcher.is_awake = True
        if not self._seen.is_over:
            with self.watcher.own_work():
                self._stepper(optimizer)
        return proceed(optimizer)

    def _stepper(self, optimizer: Any) -> Stepper | None:
        return self._seen.checks.run.stepper(optimizer, self._stack())

    def _stack(self) -> Stack:
        return list(self.watcher.places.of_hook().stack)

    def scheduler_step(self, proceed: Function, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        result = proceed(scheduler, *args, **kwargs)
        if not self._seen.is_over and not (self._seen.is_waiting and scheduler._step_count > 2):
            with self.watcher.own_work():
                optimizer = scheduler.optimizer
                while isinstance(inner := getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
                    optimizer = inner
                if stepper := self._stepper(optimizer):
                    stepper.schedulers.add(scheduler)
                    stack = self._stack()
                    for check in self._seen.checks:
                        check.scheduler_step(stepper, scheduler._step_count <= 1, stack)
        return result

    def load(self, proceed: Function, *args: Any, **kwargs: Any) -> Any:
        content = proceed(*args, **kwargs)
        if self.watcher.can_measure():
            with self.watcher.own_work():
                stack = self._stack()
                for check in self._seen.checks:
                    check.checkpoint(content, stack)
        return content

    def load_weights(self, proceed: Function, model: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        keys = proceed(model, state_dict, *args, **kwargs)
        if self.watcher.can_measure():
            with self.watcher.own_work():
                stack = self._stack()
                for check in self._seen.checks:
                    check.weights_loaded(model, state_dict, keys, stack)
        return keys

    def optimizer_step(self, proceed: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """The update counts as one operation: watching its parts would cost more than they tell."""
        if (self._seen.is_over or self._seen.is_waiting) and not self._is_stepping and not graph.is_nested():
            self.watcher.leave()  # The job gets its speed back, as an optimizer's steps are counted without a mode.
        if self._is_stepping or not self.watcher.can_measure():  # The first is an optimizer that calls another.
            return proceed(optimizer, *args, **kwargs)
        # Lightning and L-BFGS run the model in a closure.
        args = tuple(self._watched(each) if callable(each) else each for each in args)
        kwargs = {name: self._watched(each) if callable(each) else each for name, each in kwargs.items()}
        stepper = None
        with self.watcher.own_work():
            if stepper := self._stepper(optimizer):
                stepper.steps += 1
                for check in self._seen.checks:
                    check.before_step(stepper)
        self._is_stepping = True
        try:
            with self.watcher.switched(on=False):
                result = proceed(optimizer, *args, **kwargs)
        finally:
            self._is_stepping = False
        if self.watcher.can_measure():
            with self.watcher.own_work():
                self._record_update(optimizer)
                if stepper:
                    stack = self._stack()
                    for check in self._seen.checks:
                        check.after_step(stepper, stack)
        return result

    def _record_update(self, optimizer: Any) -> None:
        tape, place = self._tape, self.watcher.places.of_hook()
        updated = []
        for group in optimizer.param_groups:
            settings = flattened(value for name, value in group.items() if name != "params")
            for parameter in group["params"]:
                if parameter.grad is not None and tape.follows(weight := plain(parameter)):
                    operation = tape.begin(UPDATE, place, [weight, plain(parameter.grad), *settings])
                    updated.append((parameter, tape.write(operation, weight)))
        self._seen.settle()
        self._seen.alarm.weights(self._troubled(updated), tape.step)
        self._must_repeat("a weight", [value for _, value in updated])

    def scale(self, proceed: Function, scaler: Any, outputs: Any) -> Any:
        if scaler.is_enabled() and self.watcher.can_measure():
            with self.watcher.own_work():
                self._scaled = scaler, self._read(flattened([outputs]))
        return proceed(scaler, outputs)

    def next_indices(self, proceed: Function, iterator: Any) -> Any:
        indices = proceed(iterator)
        if self._seen.journal and self.watcher.can_measure():
            with self.watcher.own_work():
                self._seen.loaders.see_indices(iterator, indices)
        return indices

    def next_batch(self, proceed: Function, iterator: Any) -> Any:
        if not (self.watcher.active and self.watcher.can_measure()):
            return proceed(iterator)
        with self.watcher.switched(on=False):
            batch = proceed(iterator)
        if self.watcher.can_measure():
            with self.watcher.own_work():
                self._record_batch(iterator, batch)
        return batch

    def _record_batch(self, iterator: Any, batch: Any) -> None:
        tape, loaders, place = self._tape, self._seen.loaders, self.watcher.places.of_hook()
        loaders.see_batch(iterator, batch, list(place.stack), tape.step)
        for check in self._seen.checks:
            check.batch(iterator, batch, list(place.stack))
        for name, tensor in fields_of(batch):
            if tape.follows(tensor):
                operation = tape.begin(BATCH, place, [loaders.epoch(iterator).order])
                operation.note = name
                tape.forget(tensor)
                tape.write(operation, tensor)

    def _watched(self, closure: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self.watcher.switched(on=True):
                return closure(*args, **kwargs)

        return watched

    def _troubled(self, owned: list[tuple[torch.Tensor, Value]]) -> list[tuple[str, Trouble]]:
        troubles = [(id(parameter), value.trouble) for parameter, value in owned if value.trouble]
        names = self.watcher.places.parameter_names() if troubles else {}
        return [(names.get(key, "a parameter"), trouble) for key, trouble in troubles]

    def _read(self, tensors: Iterable[Any]) -> list[Value]:
        place = self.watcher.places.of_hook()
        return [self._tape.read(each, place) for each in map(plain, tensors) if self._tape.follows(each)]

    def _must_repeat(self, label: str, values: list[Value]) -> None:
        if self._seen.journal:
            for value in values:
                self._seen.journal.add_result(label, self._tape.step, value)


def _prepare(roots: Any) -> tuple[list[torch.Tensor], int]:
    """Keeps a graph's results exact. Returns the tensors that can receive gradients, and the oldest node's number."""
    leaves, oldest = [], sys.maxsize
    for node in graph.nodes(roots):
        oldest = min(oldest, node._sequence_nr())
        kind = type(node).__name__
        if kind == "AccumulateGrad":
            leaves.append(node.variable)
        elif kind in NODES:
            keep_node_exact(node)
    return leaves, oldest
