"""Gathers the events of a run, and says of each check whether it passed, failed or was not made."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from trainlint.api import Span

from . import data, hangs, non_finite, replicas
from .event import Event, Kind
from .recording import Recording
from .spans import Spans
from .twice import Comparison

NO_TRAINING = "no training was watched"


class Check(NamedTuple):
    kind: Kind
    status: Literal["passed", "failed", "not checked"]
    reason: str | None
    """Why it was not checked."""


def events_of(recording: Recording, spans: Spans) -> list[Event]:
    spans.learn_cells({path: text for each in recording.processes for path, text in each["cells"].items()})
    found = [
        *non_finite.events(recording, spans),
        *data.events(recording, spans),
        *replicas.events(recording, spans),
        *hangs.events(recording, spans),
        *_from_the_agents(recording, spans),
    ]
    return sorted(found, key=lambda each: each.step)


def _from_the_agents(recording: Recording, spans: Spans) -> Iterator[Event]:
    """Ranks run the same code, so the first one speaks for all."""
    found: dict[tuple[str, Span, str], Event] = {}
    for process in recording.processes:
        for kind in get_args(Kind):
            for each in process["checks"][kind]["events"] if kind in process["checks"] else ():
                span, details = spans.users_own(each["stack"]), {"parameters": each["parameters"]}
                event = Event(kind, span, each["step"], process["rank"], each["message"], details=details)
                found.setdefault((kind, span, re.sub(r"[-\d.]+", "", event.message)), event)
    return iter(found.values())


def checks_of(recording: Recording, events: Sequence[Event], comparison: Comparison) -> Iterator[Check]:
    failed = {each.kind for each in events}
    for kind in get_args(Kind):
        reason = None if kind in failed else _why_not_checked(kind, recording, comparison)
        yield Check(kind, "failed" if kind in failed else "not checked" if reason else "passed", reason)


def _why_not_checked(kind: Kind, recording: Recording, comparison: Comparison) -> str | None:
    trainers = list(recording.trainers.values())
    if not any(each["passes"] for each in trainers):
        return NO_TRAINING
    match kind:
        case "non-finite":
            return None
        case "divergence":
            return (
                None
                if comparison.is_made
                else "the two runs were not compared"
                if comparison.text
                else "it needs --twice"
            )
        case "collective-mismatch":
            return (
                None if sum(each["has_collectives"] for each in trainers) > 1 else "no two ranks entered a collective"
            )
        case "unshifted-labels" | "double-shift" | "sees-future":
            return (
                None if any(each["alignments"] for each in trainers) else "no loss of a causal model matched its tokens"
            )
        case "duplicate-batches":
            return None if data.has_compared(recording) else "no two workers or ranks were compared"
        case "replica-drift" if replicas.have_been_compared(recording):
            return None
    reasons = [each["checks"][kind]["not_checked"] for each in trainers]
    return reasons[0] if all(reasons) else None
