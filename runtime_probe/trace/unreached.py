"""Finds, from outside, the processes that use torch without an agent that counts their steps."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .agent import processes
from .descendants import ancestors, link, words_of
from .inbox import Inbox
from .programs import Answer, whether_it_trains

TORCH = b"/libtorch_python."
AGENT = b"/agent/arrival.py"
WORKERS = ("multiprocessing.spawn", "multiprocessing.forkserver", "loky.backend", "/torch/_inductor/")
"""They run what their parent gives them."""
NO_AGENT = (
    "it was started without trainlint's entries in PYTHONPATH, or under -I, -E or -S. "
    "Add to the variable, as in PYTHONPATH=src:$PYTHONPATH, and leave out those flags"
)


@dataclass(frozen=True)
class Unreached:
    command: str
    answer: Answer
    cause: str


class Lookout:
    def __init__(self, inbox: Inbox) -> None:
        self.found: dict[int, Unreached] = {}
        self.with_torch: set[int] = set()
        self._inbox = inbox
        self._with_agent: set[int] = set()
        self._words: dict[int, list[str]] = {}
        self._answers: dict[tuple[str, ...], Answer] = {}

    def look(self, alive: dict[int, int]) -> None:
        self._words = {pid: words for pid, words in self._words.items() if pid in alive}
        self.with_torch &= alive.keys()
        for pid in alive:
            words = words_of(pid)
            if pid not in self.with_torch or words != self._words.get(pid):  # Other words mean another program.
                self._words[pid] = words
                self._examine(pid, alive)
            elif pid in self._inbox.uncounted and pid not in self.found:
                self._add(pid, alive, self._inbox.uncounted[pid])
            if pid in self.found and self.found[pid].answer != "trains" and _has_run_backward(pid):
                self.found[pid] = replace(self.found[pid], answer="trains")

    def must_stop(self, alive: dict[int, int]) -> bool:
        """A program that cannot be read is taken for a helper for as long as a watched one runs beside it."""
        for pid in alive.keys() & self.found.keys():
            is_alone = self._with_agent.isdisjoint(alive.keys() - {pid, *ancestors(pid, alive)})
            if self.found[pid].answer == "trains" or (self.found[pid].answer == "may train" and is_alone):
                return True
        return False

    def _examine(self, pid: int, alive: dict[int, int]) -> None:
        mapped = processes.read(pid, "maps")
        for marked, mark in ((self.with_torch, TORCH), (self._with_agent, AGENT)):
            (marked.add if mark in mapped else marked.discard)(pid)
        # The map is read in pieces, so one of a process that is just ending lacks a part.
        if pid in self.with_torch - self._with_agent:
            again = processes.read(pid, "maps")
            if TORCH in again and AGENT not in again:
                self._add(pid, alive, NO_AGENT)

    def _add(self, pid: int, alive: dict[int, int], cause: str) -> None:
        owner = next((each for each in (pid, *ancestors(pid, alive)) if not _is_worker(each)), pid)
        words, folder = words_of(owner), link(owner, "cwd")
        if not folder or not any(words):  # It has just ended.
            return
        if (key := (folder, *words)) not in self._answers:
            self._answers[key] = whether_it_trains(words, Path(folder), _python_path(owner), _libraries(pid))
        answer = "trains" if pid in self._inbox.training else self._answers[key]
        self.found[pid] = Unreached(shlex.join([os.path.basename(words[0]), *words[1:]]), answer, cause)


def _is_worker(pid: int) -> bool:
    return any(name in word for word in words_of(pid) for name in WORKERS)


def _python_path(pid: int) -> list[str]:
    variables = dict(each.partition("=")[::2] for each in os.fsdecode(processes.read(pid, "environ")).split("\0"))
    return variables.get("PYTHONPATH", "").split(os.pathsep)


def _libraries(pid: int) -> Path:
    found = re.search(rb" (/.*)/torch/lib/", processes.read(pid, "maps"))
    return Path(os.fsdecode(found[1]) if found else os.devnull)


def _has_run_backward(pid: int) -> bool:
    """The first backward pass starts a thread for each accelerator."""
    with suppress(OSError):
        threads = os.listdir(f"/proc/{pid}/task")
        return any(processes.read(pid, f"task/{each}/comm").startswith(b"pt_autograd") for each in threads)
    return False
