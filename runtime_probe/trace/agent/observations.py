"""What the threads of one process have seen together."""

from __future__ import annotations

from collections.abc import Callable

from .alarm import Alarm
from .batches import Loaders, ModelInputs
from .capture import Capture
from .handlers import reraise_if_from_handler
from .journal import Journal
from .messages import Alignment, Unseen
from .tape import Tape
from .values import Value


class Observations:
    """To be read and changed within `bookkeeping`."""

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
