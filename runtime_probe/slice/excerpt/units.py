"""One function of an excerpt, as the engine lowered it, with what becomes of each of its expressions."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst

from trainlint.api import (
    Defined,
    Element,
    Imported,
    Name,
    Opaque,
    Overwritten,
    Parameter,
    Scope,
    Value,
    is_a_merge,
    with_lambdas,
)


@dataclass(eq=False)
class Unit:
    """A helper has one for each call of it."""

    scope: Scope
    identifier: str
    user: Value | None
    """The call of it, or the name by which it is handed on. An entry of the excerpt has none."""
    is_long: bool
    """What such a helper returns is free, unless it comes from the scene."""
    is_given_its_arguments: bool

    @property
    def name(self) -> str:
        return self.scope.function.name.strip("_<>") if self.scope.function else "script"

    @property
    def locals(self) -> set[str]:
        """The entries share their parameters, such as `self`, and a script's variables are every unit's."""
        function = self.scope.function
        return set(self.scope.bindings) - set(() if self.user else function.parameters) if function else set()

    @cached_property
    def values(self) -> list[Value]:
        return list(with_lambdas(self.scope.values))

    @cached_property
    def expressions(self) -> dict[cst.CSTNode, Value]:
        return {value.node: value for value in self.values if _is_an_expression(value)}

    @cached_property
    def body(self) -> list[cst.CSTNode]:
        function = self.scope.function
        if function and isinstance(function.node, cst.Lambda):
            return [cst.Return(function.node.body)]
        if function and not function.piece.members:
            return [*cst.ensure_type(function.node, cst.FunctionDef).body.body]
        pieces = function.piece.members if function else self.scope.module.pieces
        return [node for each in pieces if each.kind not in ("def", "class") for node in each.statements()[1]]


@dataclass
class Casting:
    """Whatever is in none of these runs as it is written."""

    units: list[Unit] = field(default_factory=list)
    unit_of: dict[Value, Unit] = field(default_factory=dict)
    """For each value that is left in the excerpt."""
    codes: dict[Value, str] = field(default_factory=dict)
    """What takes an expression's place, where `{}` is the expression itself."""
    watched: dict[Value, list[str]] = field(default_factory=dict)
    helpers: dict[Value, Unit] = field(default_factory=dict)
    """By the call of each, or by the name that hands it on."""
    unwrapped: dict[Value, list[Value]] = field(default_factory=dict)
    """Calls that give way to their receiver or their arguments."""
    unread: set[Value] = field(default_factory=set)
    """Calls of code that is not run, and may hold the cure."""

    def is_replaced(self, value: Value) -> bool:
        return "{}" not in self.codes.get(value, "{}")


def _is_an_expression(value: Value) -> bool:
    if isinstance(value, Defined):
        return isinstance(value.node, cst.Lambda)
    is_a_target = isinstance(value, Element | Parameter | Imported) or (
        isinstance(value.node, cst.Name) and not isinstance(value, Name)
    )
    is_an_effect = isinstance(value, Opaque | Overwritten) and isinstance(value.node, cst.Call)
    is_a_part = isinstance(value.node, cst.BaseString) and any(
        isinstance(each.node, cst.ConcatenatedString) for each in value.users
    )
    return isinstance(value.node, cst.BaseExpression) and not (
        is_a_target or is_a_merge(value) or is_an_effect or is_a_part
    )
