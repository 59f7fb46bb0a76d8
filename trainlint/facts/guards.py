"""Tests that keep a value away from a singular point."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import libcst as cst

from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Operator, Value, spelling
from trainlint.library import operations as known
from trainlint.program.branches import are_told_apart
from trainlint.program.calls import is_own_method
from trainlint.program.flow import downstream
from trainlint.program.operations import operation
from trainlint.program.origins import identity, origin


def ingredients(value: Value, limit: int = 60) -> Iterator[Value]:
    """The origins that the value is computed from, nearest first, as they are written."""
    found, seen = [value], {value}
    for current in found:
        yield current
        if len(found) < limit:
            # What a layer or a setting is was decided in a constructor, which is not worth reading for this.
            is_member = isinstance(current, Attribute) or isinstance(getattr(current, "function", None), Attribute)
            is_helper = isinstance(current, Call) and is_own_method(current)
            parts = [current if is_member and not is_helper else origin(current), *current.inputs]
            found += [part for part in dict.fromkeys(parts) if part not in seen]
            seen.update(parts)


def is_tested(value: Value, at: Value) -> bool:
    """Whether a branch around `at`, an early exit or an assertion before it looks at the value."""
    wanted = identity(value)
    heads = [region.head for region in at.regions() if region.kind in ("if", "else")]
    asserted = [each for each in at.scope.values[: at.order] if isinstance(each.place.statement, cst.Assert)]
    compared = [head for head in (*heads, *asserted) if not operation(head, "is", "is_not")]
    return any(identity(part) == wanted for head in compared for part in _tested_parts(head))


def _tested_parts(condition: Value) -> Iterator[Value]:
    pending = [condition]
    for part in pending:
        yield part
        found = operation(part)
        if found and found.name not in ("size", "dim", "is", "is_not") and len(pending) < 40:
            pending += found.operands.values()


def is_selected(value: Value) -> bool:
    """Whether the value comes out of a `where` or a fill, as it does when someone steers it clear."""
    return operation(value, "where", "masked_fill", "setitem", "masked_select") is not None


def is_repaired(value: Value) -> bool:
    """Whether non-finite results are dealt with afterwards."""
    for use in downstream(value, lambda use: use.operation.name in known.SAME_ELEMENTS | {"dropout", "neg", "mul"}):
        name = use.operation.name
        if name in ("nan_to_num", "isnan", "isfinite") or (
            name in ("where", "masked_fill", "setitem") and use.operand != "value"
        ):
            return True
    return False


def in_where_branch(value: Value, tested: Value) -> bool:
    """Whether a `where` takes the value, or arithmetic on it, only under a condition on `tested`."""
    inner = operation(tested, "exp")
    sources = {identity(tested), identity(inner.input if inner else tested)}
    later = downstream(value, lambda use: use.operation.name in known.ELEMENTWISE - {"where"})
    tests = (
        use.operation["condition"] for use in later if use.operation.name == "where" and use.operand != "condition"
    )
    return any(identity(part) in sources for test in tests for part in _tested_parts(test))


def conditions(value: Value) -> set[tuple[str, Value]]:
    """The branches that the value lies in, each as `if` or `else` with its test."""
    return {(region.kind, region.head) for region in value.regions() if region.kind in ("if", "else")}


def excludes(one: Value, other: Value) -> bool:
    """Whether the two lie in opposite branches of one test, which may be written twice."""
    mine = _outcomes(one)
    return any((test, not holds) in mine for test, holds in _outcomes(other))


def are_apart(one: Value, other: Value) -> bool:
    """Whether their branches keep any run from getting to both."""
    return excludes(one, other) or are_told_apart(one, other)


@query(unknown=lambda _: set())
def _outcomes(value: Value) -> set[tuple[Hashable, bool]]:
    return {each for kind, head in conditions(value) for each in _implied(head, kind == "if")}


def _implied(test: Value, holds: bool, depth: int = 0) -> Iterator[tuple[Hashable, bool]]:
    yield _test_key(test), holds
    found = origin(test)
    if isinstance(found, Operator) and depth < 4 and found.name in ("not", "and" if holds else "or"):
        for operand in found.operands:
            yield from _implied(operand, holds != (found.name == "not"), depth + 1)


def _test_key(test: Value) -> Hashable:
    found = origin(test)
    if isinstance(found, Operator) and found.name in ("eq", "ne", "is", "is_not", "not"):
        return found.name, *map(identity, found.operands)
    return spelling(found) if isinstance(found, Call) and len(found.inputs) == 1 else identity(found)
