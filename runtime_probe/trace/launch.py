"""Runs the command once, with the agent on its PYTHONPATH."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from trainlint.api import UsageError

from .agent import shells
from .agent.children import reaching
from .agent.settings import Settings
from .descendants import Descendants
from .inbox import Inbox
from .job import Job
from .options import Options
from .recording import Recording
from .signals import IGNORED_BY_PYTHON, Relay
from .witness import Witness


@dataclass(frozen=True)
class Command:
    options: Options
    has_events: Callable[[Recording], bool]
    """It is shown the run as that goes on."""
    blocked_signals: set[int]
    """As trainlint found them."""

    def run(self, scratch: Path, name: str) -> Recording:
        """The signals must be held."""
        folder = scratch / name
        faults = []
        try:
            folder.mkdir()
        except OSError:
            faults.append("no temporary folder could be made")
        descendants, options = Descendants(), self.options

        def must_end() -> bool:
            return self.has_events(Recording.so_far(folder, inbox)) and options.stop_on_event

        # The witness comes first, so that no moment is left in which a kill would leave the folder behind.
        with closing(Inbox(folder)) as inbox, closing(Witness(options.words, scratch)) as witness:
            descendants.strangers.add(witness.pid)
            asked = options.steps, options.twice, options.from_step, options.stop_on_event, options.precision
            pid = self._start(Settings(str(folder), inbox.paths, inbox.inode, *asked))
            witness.saw()  # The command was not yet there for these.
            relay = Relay(pid, descendants, witness, inbox)
            job = Job(pid, options.steps is not None, descendants, inbox, relay, must_end)
            ending = job.wait()
        return Recording.read(folder, ending, inbox, faults, list(job.lookout.found.values()))

    def _start(self, settings: Settings) -> int:
        """It gets trainlint's process group, terminal and open files, as it would have had them alone."""
        words = reaching(self.options.words, settings)
        environment = {**os.environ, "PYTHONPATH": settings.python_path(os.environ.get("PYTHONPATH"))}
        try:
            return os.posix_spawnp(
                words[0],
                words,
                environment | shells.variables(words[0], environment, settings),
                file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)] * self.options.keeps_off_stdout,
                setsigmask=self.blocked_signals,
                setsigdef=IGNORED_BY_PYTHON,
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot run {words[0]}: {getattr(error, 'strerror', error)}") from error
