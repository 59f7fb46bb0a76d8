"""The statements of an excerpt, and what each one binds, read from its syntax alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainlint.api import CONTAINER_MUTATORS

from .transcription import Unit

Key = tuple[str, str]
"""A variable, by the unit that it is local to. Attributes are known by their name alone, under `.`."""


@dataclass(eq=False)
class Step:
    """A simple statement, or the head of a block."""

    node: ast.stmt
    unit: Unit
    parent: Step | None
    parts: list[ast.AST] = field(init=False)
    bindings: list[tuple[Key, ast.expr]] = field(default_factory=list)

    def __post_init__(self) -> None:
        heads = (child for child in ast.iter_child_nodes(self.node) if not isinstance(child, ast.stmt))
        self.parts = [part for head in heads for part in ast.walk(head)]


def spine(node: ast.expr) -> Iterator[ast.expr]:
    """`a.b[c](d)`, `a.b[c]`, `a.b` and `a`."""
    while True:
        yield node
        if not isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
            return
        node = node.func if isinstance(node, ast.Call) else node.value


def root(node: ast.expr) -> str:
    *_, last = spine(node)
    return last.id if isinstance(last, ast.Name) else ""


def parameters(unit: Unit) -> list[str]:
    given = unit.tree.args
    return [
        each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg) if each
    ]


def arguments(unit: Unit, call: ast.Call) -> Iterator[tuple[Key, ast.expr]]:
    """With the parameter that each is bound to, where that is plain."""
    signature, name = unit.tree.args, unit.tree.name
    for parameter, argument in zip([*signature.posonlyargs, *signature.args], call.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        yield (name, parameter.arg), argument
    yield from (((name, each.arg), each.value) for each in call.keywords if each.arg in parameters(unit) and each.arg)


def defaults(unit: Unit) -> Iterator[tuple[Key, ast.expr]]:
    signature = unit.tree.args
    named = reversed([*signature.posonlyargs, *signature.args, *signature.kwonlyargs])
    for parameter, default in zip(named, reversed([*signature.defaults, *signature.kw_defaults]), strict=False):
        yield from [((unit.tree.name, parameter.arg), default)] if default else []


def steps_of(body: list[ast.stmt], unit: Unit, parent: Step | None) -> Iterator[Step]:
    for node in body:
        yield (step := Step(node, unit, parent))
        yield from steps_of([*getattr(node, "body", ()), *getattr(node, "orelse", ())], unit, step)


def locals_of(unit: Unit) -> set[str]:
    """A script's variables are every unit's."""
    names = (each for each in ast.walk(unit.tree) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    return set() if unit.is_module else {*parameters(unit), *(each.id for each in names)}


def assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if len(targets) == len(values):
            yield from zip(targets, values, strict=True)
        case ast.Assign():
            yield from ((target, node.value) for target in node.targets)
        case ast.AugAssign() | ast.NamedExpr():
            yield node.target, node.value
        case ast.For() | ast.comprehension():
            yield node.target, node.iter
        case ast.withitem(optional_vars=ast.expr() as target):
            yield target, node.context_expr


def stored_by(node: ast.stmt) -> list[ast.expr]:
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method), args=given)):
            return given if method in CONTAINER_MUTATORS | {"add"} else []
        case ast.Assign(value=value) | ast.AugAssign(value=value):
            return [value]
    return []
