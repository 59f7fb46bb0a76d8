"""Prints each event while the command still runs."""

from __future__ import annotations

import sys
from contextlib import suppress

from trainlint.api import Span

from .checks import events_of
from .recording import Recording
from .report import event_line
from .spans import Spans


class Live:
    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        self._printed: set[tuple[str, Span]] = set()

    def has_events(self, so_far: Recording) -> bool:
        for event in events_of(so_far, self._spans):
            if (event.kind, event.span) not in self._printed:
                self._printed.add((event.kind, event.span))
                with suppress(OSError):
                    print(f"trace: {event_line(event)}", file=sys.stderr, flush=True)
        return bool(self._printed)
