"""What the threads of one process have seen together."""

from __future__ import annotations

from collections.abc import Callable

from .alarm import Alarm
from .batches import Loaders, ModelInputs
from .capture import Capture
from .checks.every import Checks
from .collectives import Collectives
from .handlers import reraise_if_from_handler
from .journal import Journal
from .messages import Alignment, Unseen
from .settings import Settings
from .tape import Tape
from .values import Value


class Observations:
    """To be read and changed within `bookkeeping`."""

    def __init__(self, settings: Settings, journal: Journal | None, on_fault: Callable[[Exception], None]) -> None:
        self.journal = journal
        self.tape = Tape(journal)
        self.capture = Capture(self.tape.accelerators)
        self.alarm = Alarm()
        self.inputs = ModelInputs()
        self.loaders = Loaders()
        self.collectives = Collectives(settings)
        self.checks = Checks(settings.precision)
        self.tape.on_value = next((each.measured for each in self.checks if each.wants_values), None)
        self.alignments: dict[str, Alignment] = {}
        self.unseen: set[Unseen] = set()
        self.passes = 0
        self.training_threads = 0
        self.scalars: list[tuple[Value, int, int | None]] = []
        """Possible losses that are not measured yet, each with its step and the node at which the script tested it."""
        self.is_over = False
        """The job goes on unwatched."""
        self.is_waiting = settings.from_step > 1
        """For the step from which the user wants it watched."""
        self._on_fault = on_fault

    def event_count(self) -> int:
        """Of those that one process can tell."""
        misaligned = sum(each["ahead"] != 1 or each["peeks"] is not None for each in self.alignments.values())
        return bool(self.alarm.failure) + misaligned + len(self.loaders.repeating) + self.checks.event_count()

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
