"""Whether two values that lie in branches can belong to the same run."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable
from typing import Any

from trainlint.graph.values import Constant, Operator, Region, Value
from trainlint.program.origins import identity

_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def are_told_apart(one: Value, other: Value) -> bool:
    """Whether a branch around each tests the same thing, and no value of that is seen to lead into both."""
    first, second = _branches(one), _branches(other)
    shared = _tested(first - second) & _tested(second - first)
    return not all(_can_all_hold([each for each in first ^ second if subject in _tested([each])]) for subject in shared)


def _branches(value: Value) -> set[Region]:
    return {region for region in value.regions() if region.kind in ("if", "else")}


def _tested(regions: Iterable[Region]) -> set[Hashable]:
    parts = [region.head for region in regions]
    for part in parts:
        parts += part.inputs if isinstance(part, Operator) else ()
    return {identity(part) for part in parts if not isinstance(part, Constant | Operator)}


def _can_all_hold(regions: list[Region]) -> bool:
    """For comparisons with literals. It tries those, and one more than each number, as counts do not go below 1."""
    tests: list[tuple[Any, Any, bool]] = []
    for region in regions:
        match region.head:
            case Operator(name=name, operands=[subject, Constant(value=int() | str() as literal)]) if (
                name in _COMPARISONS and not isinstance(subject, Operator)
            ):
                tests.append((_COMPARISONS[name], literal, region.kind == "if"))
            case _:
                return False
    literals = [literal for _, literal, _ in tests]
    tried = [*literals, *(each + 1 for each in literals if isinstance(each, int))]
    return len(set(map(type, literals))) == 1 and any(
        all(compare(each, literal) == holds for compare, literal, holds in tests) for each in tried
    )
