"""The event for ranks that wait for each other in different collectives, or for one that never comes."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.api import Related

from .agent.messages import Standstill
from .event import Event
from .recording import Recording
from .spans import Spans

PATIENCE_SECONDS = 300
"""For a rank outside any collective, which may be saving a checkpoint. NCCL gives up after twice as long."""


def events(recording: Recording, spans: Spans) -> Iterator[Event]:
    still = sorted((each for each, _ in recording.standstills), key=lambda each: -each["collectives"])
    ranks = {each["rank"] for each in recording.trainers.values()}
    if len(still) < 2 or ranks - {each["rank"] for each in still} or len({_where(each) for each in still}) == 1:
        return
    seconds = min(seconds for _, seconds in recording.standstills)
    if all(each["communicates"] for each in still) or seconds > PATIENCE_SECONDS:
        first, other = still[0], next(each for each in still if _where(each) != _where(still[0]))
        message = (
            f"every rank stands still: {_text(first)}, and {_text(other)}; "
            "make every rank enter the same collectives in the same order"
        )
        related = tuple(Related(spans.users_own(each["stack"]), _text(each)) for each in still[1:])
        details = {"ranks": [each["rank"] for each in still]}
        span = spans.users_own(first["stack"])
        yield Event("collective-mismatch", span, recording.steps + 1, first["rank"], message, related, details)


def _where(rank: Standstill) -> tuple[int, str]:
    return rank["collectives"], rank["last"]


def _text(rank: Standstill) -> str:
    verb = "waits in" if rank["communicates"] else "has not gone beyond"
    return f"rank {rank['rank']} {verb} its collective number {rank['collectives']} ({rank['last']})"
