"""Finds, from outside, the processes that use torch without an agent that counts their steps."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass

from .agent import processes
from .descendants import words_of
from .inbox import Inbox

TORCH = b"/libtorch_python."
AGENT = b"/agent/arrival.py"
NO_AGENT = (
    "it was started without trainlint's entries in PYTHONPATH, or under -I, -E or -S. "
    "Add to the variable, as in PYTHONPATH=src:$PYTHONPATH, and leave out those flags"
)


@dataclass(frozen=True)
class Unreached:
    """Nothing tells from outside whether it trains."""

    command: str
    cause: str


class Lookout:
    def __init__(self, inbox: Inbox) -> None:
        self.found: dict[int, Unreached] = {}
        self.with_torch: set[int] = set()
        self._inbox = inbox
        self._words: dict[int, list[str]] = {}

    def look(self, alive: dict[int, int]) -> None:
        self._words = {pid: words for pid, words in self._words.items() if pid in alive}
        self.with_torch &= alive.keys()
        for pid in alive:
            words = words_of(pid)
            if pid not in self.with_torch or words != self._words.get(pid):  # Other words mean another program.
                self._words[pid] = words
                self._examine(pid, alive[pid])
            elif pid in self._inbox.uncounted:
                self._add(pid, alive[pid], self._inbox.uncounted[pid])

    def _examine(self, pid: int, parent: int) -> None:
        mapped = processes.read(pid, "maps")
        (self.with_torch.add if TORCH in mapped else self.with_torch.discard)(pid)
        # The map is read in pieces, so one of a process that is just ending lacks a part.
        if _lacks_agent(mapped) and _lacks_agent(processes.read(pid, "maps")):
            self._add(pid, parent, NO_AGENT)

    def _add(self, pid: int, parent: int, cause: str) -> None:
        """Workers go by their parent's name."""
        words = words_of(pid)
        if any(words):  # Or it has just ended.
            own = Unreached(shlex.join([os.path.basename(words[0]), *words[1:]]), cause)
            self.found[pid] = self.found.get(parent, own)


def _lacks_agent(mapped: bytes) -> bool:
    return TORCH in mapped and AGENT not in mapped
