"""Judges claims about a loop or a model by the check that looks for the same fault in the run."""

from __future__ import annotations

from collections.abc import Callable

from trainlint.api import Span

from .event import Event, Kind
from .evidence import Evidence, Judgement


def by_check(
    kind: Kind, is_the_same: Callable[[Event], bool], evidence: Evidence, can_dismiss: bool = False
) -> Judgement:
    for event in (each for each in evidence.events if each.kind == kind):
        if is_the_same(event):
            return Judgement("confirmed", f"the run shows it, as `{kind}` in step {event.step}")
    check = next(each for each in evidence.checks if each.kind == kind)
    if check.status == "not checked":
        return Judgement("inconclusive", f"`{kind}` was not checked: {check.reason}")
    if check.status == "failed":
        return Judgement("inconclusive", f"the run shows `{kind}`, but elsewhere")
    if can_dismiss:
        return Judgement("dismissed", f"this run passed the check `{kind}`")
    return Judgement("inconclusive", f"the run has passed the check `{kind}` so far")


def at(places: list[Span]) -> Callable[[Event], bool]:
    return lambda event: any(_overlap(event.span, each) for each in places)


def of_a_stray(layer: str) -> Callable[[Event], bool]:
    """A layer that is no registered part of a model goes by the name of its class."""
    return lambda event: any(each.startswith(f"{layer}.") for each in event.details["parameters"])


def _overlap(one: Span, other: Span) -> bool:
    is_together = (one.path, one.cell) == (other.path, other.cell)
    return is_together and one.start.row <= other.end.row and other.start.row <= one.end.row
