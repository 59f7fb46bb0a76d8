"""What a trace saw, as the verdicts ask for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainlint.api import Outcome, Span

from .agent.messages import Site, Stack
from .checks import Check
from .comparison import Divergence
from .event import Event
from .limits import Gauge
from .recording import Recording
from .spans import Spans


class Judgement(NamedTuple):
    outcome: Outcome
    reason: str
    gauges: Sequence[Gauge] = ()


@dataclass(frozen=True)
class Evidence:
    recording: Recording
    spans: Spans
    compared: bool
    divergence: Divergence | None
    events: Sequence[Event]
    checks: Sequence[Check]
    precision: str | None
    """The one that was rehearsed."""

    def sites(self, places: Sequence[Span], outside: Sequence[Span] = ()) -> list[Site]:
        every = (site for process in self.recording.processes for site in process["sites"])
        return [
            site
            for site in every
            if self.is_at(site["stack"], places)
            and not self.is_at([frame for frame in site["stack"] if frame[2] is not None], outside)
        ]

    def is_at(self, stack: Stack, places: Sequence[Span]) -> bool:
        return any(self.spans.passes_through(stack, place) for place in places)

    def unreached(self) -> Judgement:
        return Judgement("inconclusive", "never reached: no watched operation ran here")


def forward(sites: Sequence[Site]) -> list[Site]:
    return [site for site in sites if not site["node"]]
