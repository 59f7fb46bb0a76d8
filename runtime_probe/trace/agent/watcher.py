"""Sees every operator that torch runs, forward and backward, and leaves its result as it is."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode, _push_mode

from .handlers import bookkeeping
from .labels import Labels, labels_for, token_call
from .observations import Observations
from .operators import LOSSES, TESTS, Operator, flattened, operator_of
from .places import Place, Places, node_count, stack_of
from .shield import never_compile, set_compiler
from .updates import Updates
from .values import Operation

MAX_PENDING = 8192
SYMBOLIC_MODES = (torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY)


class Watcher(TorchDispatchMode):
    """For one thread."""

    supports_higher_order_operators = True

    def __init__(
        self, seen: Observations, updates: Updates, lose_count: Callable[[Exception], None], awake: bool
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen = seen
        self.tape = seen.tape
        self.places = Places()
        self.labels = labels_for(seen.passes)
        """Set during the passes whose labels and inputs are examined."""
        self.active = True
        self.is_awake = awake
        """A thread that only loads, logs or saves is left alone. One wakes when it first builds a graph."""
        self._has_left = False
        self._thread = threading.get_ident()
        self._updates = updates
        self._lose_count = lose_count

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Or compiled code would run eagerly, and give other bits.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `never_compile` does that.

    def announce(self) -> None:
        """Sets torch's flags that say a mode is in use. They are shared by all threads, so they are set for good."""
        self.__enter__()  # type: ignore[no-untyped-call]
        _pop_mode()

    def leave(self) -> None:
        if _get_current_dispatch_mode() is self:
            _pop_mode()
            self._has_left = True

    def rejoin(self) -> None:
        if self._has_left and _get_current_dispatch_mode() is None and torch._C._current_autograd_node() is None:
            _push_mode(self)
            self._has_left = False

    def can_measure(self) -> bool:
        seen = self.seen
        return not (seen.is_over or seen.is_waiting or seen.capture.is_under_way() or _is_symbolic())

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
        """For measuring outside an operator."""
        try:
            with (
                bookkeeping,
                self.switched(on=False),
                torch.no_grad(),
                _set_fwd_grad_enabled(False),
                torch._C._DisableFuncTorch(),
            ):
                yield
        except Exception as error:
            self.seen.give_up(error)

    @never_compile
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        compiler = set_compiler(None)
        try:
            kwargs = kwargs or {}
            operator = arguments = operation = None
            try:
                self.seen.collectives.operators += 1
                operator = operator_of(func) if self.active else None
                if (
                    operator
                    and (operator.computes or (self.labels and not torch._C._current_autograd_node()))
                    and self._looks_at(args)
                ):
                    arguments = operator.bind(args, kwargs)
                    if operator.computes:
                        with bookkeeping:
                            operation = self._begin(operator, arguments, types)
            except Exception as error:
                arguments = None
                self.seen.give_up(error)
            try:
                output = func(*args, **kwargs)
            except RuntimeError as error:
                if operation:
                    self._guarded(self._note_failure, operation, error)
                raise
            if operator and arguments is not None:
                self._guarded(self._after, operator, operation, arguments, output)
            if operator and self._updates.is_expecting:
                try:
                    self._updates.see_operator(operator, args)
                except Exception as error:
                    self._lose_count(error)
            return output
        finally:
            set_compiler(compiler)

    def _looks_at(self, args: Any) -> bool:
        if not self.is_awake and torch.is_grad_enabled():
            self.is_awake = any(isinstance(each, torch.Tensor) and each.requires_grad for each in flattened(args))
        return self.is_awake and self.can_measure()

    def _guarded(self, work: Callable[..., None], *args: Any) -> None:
        try:
            with bookkeeping:
                work(*args)
        except Exception as error:
            self.seen.give_up(error)
        self.places.module_calls = []

    def _note_failure(self, operation: Operation, failure: RuntimeError) -> None:
        with suppress(RuntimeError):  # After a device error, nothing can be fetched.
            self.seen.settle()
        if operation.name == "binary_cross_entropy" and operation.operands:
            self.seen.alarm.fatal_operand(operation.operands[0], self.tape.step)
        self.tape.sites.note(operation, None)["error"] = str(failure).partition("\n")[0]

    def _after(self, operator: Operator, operation: Operation | None, arguments: dict[str, Any], output: Any) -> None:
        if operation:
            self._end(operator, operation, arguments, output)
            if not operation.place.node:
                for check in self.seen.checks.of_operators:
                    if check.wants_operators:
                        check.operator(operator.name, arguments, output, operation.place, self.places.module_calls)
        # A reentrant checkpoint runs its part of a training pass without gradients.
        if self.labels and (torch.is_grad_enabled() or self.labels.has_begun):
            self._examine(self.labels, operator, operation.place if operation else Place(), arguments, output)

    def _begin(self, operator: Operator, arguments: dict[str, Any], types: Any) -> Operation | None:
        place = self.places.of_operator()
        if operator.communicates:
            self.seen.collectives.see(operator.name, arguments, self._thread)
        if place.compiled or types:
            self.seen.unseen.add("compiled" if place.compiled else "subclass")
            for tensor in filter(self.tape.follows, flattened(map(arguments.get, operator.written))):
                self.tape.forget(tensor)
            return None
        if operator.communicates:
            self.tape.receive(list(filter(self.tape.follows, flattened(arguments.values()))), place)
            return None
        operation = self.tape.begin(operator.name, place, operator.operands(arguments))
        if operator.name == "binary_cross_entropy" and not arguments["self"].is_cpu and operation.operands:
            self.seen.settle()  # On a NaN it asserts, after which nothing can be fetched.
            self.seen.alarm.fatal_operand(operation.operands[0], self.tape.step)
        operation.random = operator.seeded and operator.draws(arguments)
        return operation

    def _end(self, operator: Operator, operation: Operation, arguments: dict[str, Any], output: Any) -> None:
        tape = self.tape
        if type(output) is torch.Tensor:
            results = [output]
        else:
            results = flattened(map(arguments.get, operator.written) if operator.writes_only else [output])
        for tensor in filter(tape.follows, results):
            value = tape.write(operation, tensor)
            if not value.shape and not operation.place.node and _may_give_loss(operator, arguments):
                self.seen.scalars.append((value, tape.step, None))
        if operator.name in TESTS and operation.operands and not operation.place.node:
            if arguments["self"].numel() == 1 and arguments["self"].requires_grad:
                self.seen.scalars.append((operation.operands[0], tape.step, node_count()))
        if len(tape.pending) > MAX_PENDING and not operation.place.node:
            self.seen.settle()

    def _examine(self, labels: Labels, operator: Operator, place: Place, arguments: Any, output: Any) -> None:
        if torch._C._current_autograd_node() or (operator.computes and not place.stack):
            return
        labels.see(operator.name, arguments, output, place, self.tape.step)
        if calls := self.places.module_calls:
            labels.causality.see_module(calls[0].f_locals["self"])
        if operator.computes and self.seen.inputs.is_new(calls[-1] if calls else None):
            self._see_model_call(labels, calls[-1].f_locals, place)

    def _see_model_call(self, labels: Labels, call: dict[str, Any], place: Place) -> None:
        self.seen.inputs.see_call(call["self"], [call["args"], call["kwargs"]], list(place.stack))
        if torch.is_grad_enabled() and (tokens := token_call(call["self"], call["args"], call["kwargs"])):
            stack = stack_of(self.places.module_calls[-1])
            labels.see_call(tokens, Place(tuple(stack)), self.tape.step)
            for check in self.seen.checks:
                check.tokens(tokens, stack)


def _is_symbolic() -> bool:
    """Under fake tensors or `make_fx`, measuring would fail, or become a part of the job's graph."""
    return bool(torch._C._len_torch_dispatch_stack()) and any(map(torch._C._get_dispatch_mode, SYMBOLIC_MODES))


def _may_give_loss(operator: Operator, arguments: dict[str, Any]) -> bool:
    return operator.name in LOSSES or (operator.name in ("mean", "sum") and arguments["self"].requires_grad)
