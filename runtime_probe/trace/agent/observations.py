"""What the threads of one process have seen together."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from .alarm import Alarm
from .batches import Loaders, ModelInputs
from .capture import Capture
from .handlers import reraise_if_from_handler
from .journal import Journal
from .messages import Alignment, Unseen
from .tape import Tape
from .values import Value

LOCK_SECONDS = 20


class Observations:
    """A thread enters it, as a context manager, to read or change it."""

    def __init__(self, journal: Journal | None, on_fault: Callable[[Exception], None]) -> None:
        self.journal = journal
        self.tape = Tape(journal)
        self.capture = Capture(self.tape.accelerators)
        self.alarm = Alarm()
        self.inputs = ModelInputs()
        self.loaders = Loaders()
        self.alignments: dict[str, Alignment] = {}
        self.unseen: set[Unseen] = set()
        self.passes = 0
        self.training_threads = 0
        self.scalars: list[tuple[Value, int, int | None]] = []
        """Possible losses that are not measured yet, each with its step and the node at which the script tested it."""
        self.is_over = False
        """The job goes on unwatched."""
        self._on_fault = on_fault
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        # The holder may be in a signal handler that waits for this thread.
        if not self._lock.acquire(timeout=LOCK_SECONDS):
            raise TimeoutError("one thread kept another waiting")

    def __exit__(self, *_: Any) -> None:
        self._lock.release()

    def settle(self) -> None:
        if self.capture.is_under_way():
            return
        self.tape.settle()
        for value, step, tested_at_node in self.scalars:
            self.alarm.possible_loss(value, step, tested_at_node)
        self.scalars.clear()

    def give_up(self, error: Exception) -> None:
        """A fault of the agent's ends the watching, never the run."""
        reraise_if_from_handler(error)
        if not self.is_over:
            self.is_over = True
            self._on_fault(error)
