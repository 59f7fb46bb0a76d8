"""Judges claims about a loop or a model by the check that looks for the same fault in the run."""

from __future__ import annotations

from trainlint.api import Span

from .event import Kind
from .evidence import Evidence, Judgement


def by_check(kind: Kind, places: list[Span], evidence: Evidence, can_dismiss: bool = True) -> Judgement:
    """With places, the event has to lie on one of their lines."""
    for event in (each for each in evidence.events if each.kind == kind):
        if not places or any(_overlap(event.span, each) for each in places):
            return Judgement("confirmed", f"the run shows it, as `{kind}` in step {event.step}")
    check = next(each for each in evidence.checks if each.kind == kind)
    if check.status == "not checked":
        return Judgement("inconclusive", f"`{kind}` was not checked: {check.reason}")
    if check.status == "failed":
        return Judgement("inconclusive", f"the run shows `{kind}`, but at another line")
    if can_dismiss:
        return Judgement("dismissed", f"this run passed the check `{kind}`")
    return Judgement("inconclusive", f"the run has passed the check `{kind}` so far")


def _overlap(one: Span, other: Span) -> bool:
    is_together = (one.path, one.cell) == (other.path, other.cell)
    return is_together and one.start.row <= other.end.row and other.start.row <= one.end.row
