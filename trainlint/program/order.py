"""Which of two values of one run is computed first."""

from __future__ import annotations

from trainlint.graph.values import Value


def runs_before(first: Value, second: Value) -> bool:
    """On the first turn of any loop. False where they were not reached from the same start."""
    one, other = (list(each.call_chain())[::-1] for each in (first, second))
    return one[0].scope is other[0].scope and [each.order for each in one] < [each.order for each in other]


def loops_around(value: Value) -> list[Value]:
    """By their heads, innermost first."""
    return [region.head for region in value.regions() if region.kind == "loop"]


def may_run_after(later: Value, earlier: Value) -> bool:
    """Also on a later turn of a loop around both."""
    return runs_before(earlier, later) or not set(loops_around(later)).isdisjoint(loops_around(earlier))
