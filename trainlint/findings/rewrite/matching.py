"""Finds a formula in the code, node by node.

A formula is Python text over the canonical operations, such as `log(1 - sigmoid(x))`. Its variables stand for:

| `x` | A floating-point tensor |
| `dim` | Any variable or literal |
| `axis`, `axes`, `flag` | A literal integer; that or a tuple of them; `True` or `False` |
| `eps` | A small constant |
| `...` | The call's other arguments, which stay as they are |
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import NamedTuple

from trainlint.facts.logarithms import LARGEST_EPSILON
from trainlint.findings.rewrite import certainty
from trainlint.findings.rewrite.certainty import is_literal, is_plain
from trainlint.graph.values import Items, Name, Value
from trainlint.library import operations as known
from trainlint.program.constants import constant, number
from trainlint.program.operations import Operation

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Div: "div", ast.USub: "neg"}


class Formula(NamedTuple):
    old: str
    new: str
    """With torch's functions by their full names."""
    safe: bool = True
    """Whether the two are the same function."""
    takes_infinities: bool = True
    """False where the new one is NaN for an `x` of `-inf`, as masked logits are."""


def match_of(formula: Formula, site: Value) -> Match | None:
    return Match(site).of(ast.parse(formula.old, mode="eval").body, site)


def _is_integer(value: Value) -> bool:
    return is_literal(value) and type(constant(value)) is int


def _is_epsilon(value: Value) -> bool:
    is_named = isinstance(value, Name) and len(value.scope.module.survey.bindings[value.name]) == 1
    return (is_literal(value) or is_named) and type(size := constant(value)) is float and 0 <= size <= LARGEST_EPSILON


_ACCEPTS: dict[str, Callable[[Value], bool]] = {
    "x": lambda _: True,
    "dim": is_plain,
    "axis": _is_integer,
    "axes": lambda value: {*map(_is_integer, value.items if isinstance(value, Items) else [value])} == {True},
    "flag": lambda value: is_literal(value) and type(constant(value)) is bool,
    "eps": _is_epsilon,
}


@dataclass(frozen=True)
class Match:
    site: Value
    operands: tuple[tuple[str, Value], ...] = ()
    steps: tuple[Operation, ...] = ()
    variables: dict[Name, Value] = field(default_factory=dict)
    """Those that hold a part of the formula, each with that part."""

    def of(self, pattern: ast.expr, value: Value) -> Match | None:
        if isinstance(pattern, ast.Name):
            return (
                replace(self, operands=(*self.operands, (pattern.id, value))) if _ACCEPTS[pattern.id](value) else None
            )
        if isinstance(pattern, ast.Constant):
            exact = constant(value) if isinstance(pattern.value, bool) else number(value)
            is_scalar = is_literal(value) and isinstance(exact, bool) == isinstance(pattern.value, bool)
            return self if is_scalar and exact == pattern.value else None
        if isinstance(value, Name):
            source = certainty.definition(value, self.site)
            return replace(self, variables={**self.variables, value: source}).of(pattern, source) if source else None
        return self._of_operation(pattern, value)

    def _of_operation(self, pattern: ast.expr, value: Value) -> Match | None:
        name, parts, keeps_the_rest = _taken_apart(pattern)
        found = certainty.written_operation(value)
        if not found or found.name != name or found.in_place or found.rest or not found.complete:
            return None
        names = known.OPERANDS[name][: len(parts)]
        if not (set(names) <= found.operands.keys() if keeps_the_rest else set(names) == found.operands.keys()):
            return None
        for order in permutations(names) if name == "add" else [names]:
            match: Match | None = replace(self, steps=(*self.steps, found))
            for part, operand in zip(parts, order, strict=True):
                match = match and match.of(part, found[operand])
            if match:
                return match
        return None

    def all_of(self, variable: str) -> list[Value]:
        return list(dict.fromkeys(value for name, value in self.operands if name == variable))


def _taken_apart(pattern: ast.expr) -> tuple[str, list[ast.expr], bool]:
    """The operation, its operands in order, and whether it ends in `...`."""
    if isinstance(pattern, ast.BinOp):
        return _OPERATORS[type(pattern.op)], [pattern.left, pattern.right], False
    if isinstance(pattern, ast.UnaryOp):
        return _OPERATORS[type(pattern.op)], [pattern.operand], False
    assert isinstance(pattern, ast.Call)
    parts = [part for part in pattern.args if ast.unparse(part) != "..."]
    return ast.unparse(pattern.func), parts, parts != pattern.args
