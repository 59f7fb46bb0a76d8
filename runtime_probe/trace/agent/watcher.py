"""Sees every operator that torch runs, forward and backward, and leaves its result as it is."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode, _push_mode

from .alarm import Alarm
from .batches import ModelInputs
from .labels import Labels
from .operators import LOSSES, TESTS, Operator, flattened, operator_of
from .places import Place, Places, node_count
from .shield import never_compile, set_compiler
from .tape import Tape
from .values import Operation, Value

MAX_PENDING = 8192


class Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, tape: Tape) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tape = tape
        self.places = Places()
        self.alarm = Alarm()
        self.inputs = ModelInputs()
        self.labels: Labels | None = Labels()
        """Set during the passes whose labels and inputs are examined."""
        self.unseen: set[Literal["compiled", "subclass", "thread"]] = set()
        self.fault: str | None = None
        self.active = True
        self._scalars: list[tuple[Value, int, int | None]] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Or compiled code would run eagerly, and give other bits.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `never_compile` does that.

    @contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        """Off, it also leaves torch's stack of modes, so that operators run at full speed."""
        was_on, self.active = self.active, on
        pushed = on and not was_on and _get_current_dispatch_mode() is None
        popped = not on and _get_current_dispatch_mode() is self
        if pushed:
            _push_mode(self)
        if popped:
            _pop_mode()
        try:
            yield
        finally:
            self.active = was_on
            if pushed:
                _pop_mode()
            if popped:
                _push_mode(self)

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """For measuring outside an operator. A fault of the agent's ends the watching, never the run."""
        try:
            with self.switched(on=False), torch.no_grad():
                yield
        except Exception:
            self._give_up()

    def settle(self) -> None:
        self.tape.settle()
        for value, step, tested_at_node in self._scalars:
            self.alarm.possible_loss(value, step, tested_at_node)
        self._scalars.clear()

    @never_compile
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        compiler = set_compiler(None)
        try:
            operator = operator_of(func)
            if operator and self.active and not self.fault and (operator.computes or self.labels):
                return self._watch(operator, func, types, args, kwargs or {})
            return func(*args, **kwargs or {})
        finally:
            set_compiler(compiler)

    def _watch(self, operator: Operator, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        arguments, operation = operator.bind(args, kwargs), None
        try:
            if operator.computes:
                operation = self._begin(operator, arguments, types)
        except Exception:
            self._give_up()
        try:
            output = func(*args, **kwargs)
        except RuntimeError as error:
            if operation:
                with suppress(RuntimeError):  # After a device error, nothing can be fetched.
                    self.settle()
                self.tape.sites.note(operation, None)["error"] = str(error).partition("\n")[0]
            raise
        try:
            if operation:
                self._end(operator, operation, arguments, output)
            # A reentrant checkpoint runs its part of a training pass without gradients.
            if self.labels and (torch.is_grad_enabled() or self.labels.has_begun):
                self._examine(self.labels, operator, operation.place if operation else Place(), arguments, output)
        except Exception:
            self._give_up()
        self.places.module_calls = []
        return output

    def _begin(self, operator: Operator, arguments: dict[str, Any], types: Any) -> Operation | None:
        place = self.places.of_operator()
        if place.compiled or types:
            self.unseen.add("compiled" if place.compiled else "subclass")
            for tensor in filter(self.tape.follows, flattened(map(arguments.get, operator.written))):
                self.tape.forget(tensor)
            return None
        if operator.communicates:
            self.tape.receive(list(filter(self.tape.follows, flattened(arguments.values()))), place)
            return None
        unread = operator.unread
        read = flattened([argument for name, argument in arguments.items() if name not in unread])
        operation = self.tape.begin(operator.name, place, read)
        operation.random = operator.seeded and operator.draws(arguments)
        return operation

    def _end(self, operator: Operator, operation: Operation, arguments: dict[str, Any], output: Any) -> None:
        tape = self.tape
        results = flattened(map(arguments.get, operator.written) if operator.writes_only else [output])
        for tensor in filter(tape.follows, results):
            value = tape.write(operation, tensor)
            if not value.shape and not operation.place.node and _may_give_loss(operator, arguments):
                self._scalars.append((value, tape.step, None))
        if operator.name in TESTS and operation.operands and not operation.place.node:
            if arguments["self"].numel() == 1 and arguments["self"].requires_grad:
                self._scalars.append((operation.operands[0], tape.step, node_count()))
        if len(tape.pending) > MAX_PENDING and not operation.place.node:
            self.settle()

    def _examine(self, labels: Labels, operator: Operator, place: Place, arguments: Any, output: Any) -> None:
        if torch._C._current_autograd_node() or (operator.computes and not place.stack):
            return
        labels.see(operator.name, arguments, output, place, self.tape.step)
        if calls := self.places.module_calls:
            labels.causality.see_module(calls[0].f_locals["self"])
            self.inputs.see_call(calls[-1], list(place.stack))

    def _give_up(self) -> None:
        self.fault = self.fault or traceback.format_exc(limit=-3)


def _may_give_loss(operator: Operator, arguments: dict[str, Any]) -> bool:
    return operator.name in LOSSES or (operator.name in ("mean", "sum") and arguments["self"].requires_grad)
