"""The graph that a scope's LibCST nodes are lowered to: one value for each expression.

A name that is read points at the value that reaches it, so following data is following edges.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import libcst as cst

from trainlint.source.chunks import text_of

if TYPE_CHECKING:
    from trainlint.graph.definitions import Class, Function, Module
    from trainlint.graph.scope import Scope
    from trainlint.source.chunks import Parsed


class Region(NamedTuple):
    """The body of an `if`, `else`, loop or `with`, and the value at its head."""

    kind: Literal["if", "else", "loop", "with"]
    head: Value
    outer: Region | None


class Place(NamedTuple):
    scope: Scope
    parsed: Parsed
    statement: cst.CSTNode
    region: Region | None

    def within(self, region: Region | None) -> Place:
        return Place(self.scope, self.parsed, self.statement, region)


@dataclass(eq=False, repr=False, slots=True)
class Value:
    node: cst.CSTNode
    place: Place
    order: int = field(default=0, init=False)
    """When it is computed, among the values of its scope."""

    @property
    def scope(self) -> Scope:
        return self.place.scope

    @property
    def spot(self) -> Hashable:
        """Where it is written, whichever call it was reached by. Copied code shares its nodes, so they cannot tell."""
        return self.scope.module, self.place.parsed.rows_above, self.node

    @property
    def inputs(self) -> Sequence[Value]:
        return ()

    @property
    def users(self) -> Sequence[Value]:
        """The values of the same scope that read this one."""
        return self.scope.users.get(self, ())

    def call_chain(self) -> Iterator[Value]:
        """This value, then each call that was followed to reach it."""
        value: Value | None = self
        while value:
            yield value
            value = value.scope.caller

    def regions(self) -> Iterator[Region]:
        """The regions around it, innermost first, those around its callers included."""
        for value in self.call_chain():
            region = value.place.region
            while region:
                yield region
                region = region.outer


@dataclass(eq=False, repr=False, slots=True)
class Constant(Value):
    value: object


@dataclass(eq=False, repr=False, slots=True)
class Name(Value):
    """A variable that is read. Without a target it belongs to an outer scope."""

    name: str
    target: Value | None

    @property
    def inputs(self) -> Sequence[Value]:
        return (self.target,) if self.target else ()


@dataclass(eq=False, repr=False, slots=True)
class Parameter(Value):
    name: str
    default: Value | None
    argument: Value | None
    """What it is bound to, in a scope made for one call."""


@dataclass(eq=False, repr=False, slots=True)
class Imported(Value):
    """A module or a member of one. A relative import keeps its leading dots."""

    dotted: str
    importer: Module


@dataclass(eq=False, repr=False, slots=True)
class Receiver(Value):
    """The `self` of an inherited method, where it is known to be of a subclass."""

    of: Class


@dataclass(eq=False, repr=False, slots=True)
class Defined(Value):
    definition: Function | Class


@dataclass(eq=False, repr=False, slots=True)
class Attribute(Value):
    base: Value
    name: str
    target: Value | None = None
    """What this scope assigned to it before."""

    @property
    def inputs(self) -> Sequence[Value]:
        return (self.target or self.base,)


@dataclass(eq=False, repr=False, slots=True)
class AttributeStore(Value):
    base: Value
    name: str
    value: Value

    @property
    def inputs(self) -> Sequence[Value]:
        return (self.value,)


@dataclass(eq=False, repr=False, slots=True)
class Call(Value):
    function: Value
    arguments: list[Value]
    """The positional arguments before the first `*`."""
    keywords: dict[str, Value]
    unpacked: list[Value]
    """Arguments whose position or name is not known."""

    @property
    def inputs(self) -> Sequence[Value]:
        return (self.function, *self.arguments, *self.keywords.values(), *self.unpacked)

    def argument(self, position: int | None, *names: str) -> Value | None:
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[name] for name in names if name in self.keywords), None)


@dataclass(eq=False, repr=False, slots=True)
class Operator(Value):
    """Python syntax that computes: `a + b`, `a[i]`, `a[i] = b`, `a:b:c`, `not a`."""

    name: str
    operands: list[Value]
    in_place: bool = False

    @property
    def inputs(self) -> Sequence[Value]:
        return self.operands


@dataclass(eq=False, repr=False, slots=True)
class Items(Value):
    """A tuple or list display; with keys, a dict."""

    items: list[Value]
    keys: list[Value] | None = None

    @property
    def inputs(self) -> Sequence[Value]:
        return self.items


@dataclass(eq=False, repr=False, slots=True)
class Element(Value):
    """One target of an unpacking or, without an index, the variable of a loop."""

    whole: Value
    index: int | None

    @property
    def inputs(self) -> Sequence[Value]:
        return (self.whole,)


@dataclass(eq=False, repr=False, slots=True)
class Overwritten(Value):
    """An argument as it is after the call, where the function assigns items of that parameter."""

    before: Value
    call: Call
    parameter: str

    @property
    def inputs(self) -> Sequence[Value]:
        return (self.before,)


@dataclass(eq=False, repr=False, slots=True)
class Choice(Value):
    """One of several values, each with the region that selects it."""

    options: list[tuple[Value, Region | None]]

    @property
    def inputs(self) -> Sequence[Value]:
        return [option for option, _ in self.options]


@dataclass(eq=False, repr=False, slots=True)
class Opaque(Value):
    """Something that is not modelled, computed from its parts."""

    parts: list[Value]

    @property
    def inputs(self) -> Sequence[Value]:
        return self.parts


def spelling(value: Value) -> str:
    """The last name in an expression, as in `self.lm_head(x)` or `batch["labels"]`. Weak evidence."""
    while type(value) is Call:  # A `match` is five times slower, and every step of every walk comes here.
        value = value.function
    if type(value) is Attribute or type(value) is Name or type(value) is Parameter:
        return value.name
    if type(value) is Operator and value.name == "getitem":
        base, key = value.operands
        return key.value if isinstance(key, Constant) and isinstance(key.value, str) else spelling(base)
    return ""


def call_of(callee: Value) -> Call | None:
    """The call that the value is the function of."""
    return next((user for user in callee.users if isinstance(user, Call) and user.function is callee), None)


def is_discarded(value: Value) -> bool:
    """Whether the expression is a statement by itself."""
    statement = value.place.statement
    return isinstance(statement, cst.Expr) and statement.value is value.node


def source_of(value: Value) -> str:
    """The expression on one line, for a message."""
    if isinstance(value, Parameter):
        return value.name
    node = value.node
    if isinstance(node, cst.BaseExpression) and node.lpar and not isinstance(node, cst.Tuple | cst.GeneratorExp):
        node = node.with_changes(lpar=(), rpar=())
    text = " ".join(text_of(node).split())
    return text if len(text) <= 60 else text[:57] + "..."


def is_at(value: Value, site: Value) -> bool:
    """Whether they are one expression, reached through the same calls as far as both know of any."""
    return all(mine.node is theirs.node for mine, theirs in zip(value.call_chain(), site.call_chain(), strict=False))


def outermost(value: Value, depth: int = 0) -> Value:
    """The value itself or, in a helper that was followed, the call at that depth which leads to it."""
    return next((site for site in value.call_chain() if site.scope.depth <= depth), value)


def given_name(value: Value) -> str:
    """The variable or the keyword that the value is written for, if any."""
    statement = value.place.statement
    if isinstance(statement, cst.Assign) and statement.value is value.node:
        target = statement.targets[0].target
        return target.value if isinstance(target, cst.Name) else ""
    calls = (user for user in value.users if isinstance(user, Call))
    return next((keyword for call in calls for keyword, argument in call.keywords.items() if argument is value), "")
