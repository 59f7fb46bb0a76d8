"""The values of one function, class body or module, and the variables that hold them."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from trainlint.graph.values import Call, Choice, Place, Region, Value

if TYPE_CHECKING:
    from trainlint.graph.definitions import Function, Module

V = TypeVar("V", bound=Value)


class Scope:
    def __init__(
        self,
        module: Module,
        function: Function | None = None,
        outer: Scope | None = None,
        caller: Call | None = None,
    ) -> None:
        self.module = module
        self.function = function
        self.outer = outer
        """The function that this one is nested in."""
        self.caller = caller
        """The call that this scope was made for. A function has one scope for each call that is followed."""
        self.depth: int = caller.scope.depth + 1 if caller else 0
        self.values: list[Value] = []
        self.returns: list[Value] = []
        self.is_generator = False
        self.yields: list[Value] = []
        self.is_partial = False
        self.exits: set[Region | None] = set()
        """The branches that end in `break`, `return` or `raise`."""
        self.bindings: dict[str, list[tuple[int, Value]]] = defaultdict(list)
        """Every assignment to a variable or to `variable.attribute`, with its order."""
        self.variables = Variables()
        """As they stand at the end."""
        module.project.scopes.append(self)

    def release(self) -> None:
        """Its values point back at it. Without that cycle they are freed at once, and not by the garbage collector."""
        vars(self).clear()

    def add(self, value: V) -> V:
        value.order = len(self.values)
        self.values.append(value)
        return value

    @cached_property
    def users(self) -> dict[Value, list[Value]]:
        users = defaultdict(list)
        for value in self.values:
            for used in value.inputs:
                users[used].append(value)
        return users

    def rebinds(self, name: str, after: Value, before: Value) -> bool:
        low, high = sorted((after.order, before.order))
        return any(low < order <= high for order, _ in self.bindings.get(name, ()))


class Variables:
    """What each variable holds at one point. A branch is a layer with only its own changes."""

    def __init__(self, below: Variables | None = None, loop: Place | None = None) -> None:
        self.below = below
        self.changes: dict[str, Value] = {}
        self._loop = loop
        self._at_loop_head: dict[str, Choice] = {}
        self.early_exits: list[Variables] = []

    def get(self, name: str) -> Value | None:
        if name in self.changes:
            return self.changes[name]
        value = self.below.get(name) if self.below else None
        if value is None or self._loop is None:
            return value
        if name not in self._at_loop_head:
            self._at_loop_head[name] = self._loop.scope.add(Choice(value.node, self._loop, [(value, None)]))
        return self._at_loop_head[name]

    def leave_iteration(self) -> None:
        """Keeps the state at a `break` or `continue`, whose branch joins no other."""
        layer, changes = self, dict(self.changes)
        while layer._loop is None and layer.below:
            layer = layer.below
            changes = layer.changes | changes
        layer.early_exits.append(Variables(layer.below))
        layer.early_exits[-1].changes = changes

    def close_loop(self) -> None:
        """What the body assigned also reaches the reads of the next iteration."""
        for name, head in self._at_loop_head.items():
            ends = (end.changes[name] for end in (self, *self.early_exits) if name in end.changes)
            head.options.extend((value, None) for value in dict.fromkeys(ends))


Arm = tuple[Variables, Region | None]
