"""Everything that the command has started."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from .agent import processes
from .agent.children import PYTHON

PR_SET_CHILD_SUBREAPER = 36


class Descendants:
    """Those of this process, except the children that it had before."""

    def __init__(self) -> None:
        self.strangers = {pid for pid, parent in processes.parents().items() if parent == os.getpid()}
        self._known: set[int] = set()
        if sys.platform == "linux":  # Orphans then come to this process, not to init.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def alive(self) -> dict[int, int]:
        """Each with its parent."""
        table = processes.parents()
        children = {pid for pid, parent in table.items() if parent == os.getpid()} - self.strangers
        self._known = processes.with_descendants(children | self._known, table)
        return {pid: table[pid] for pid in self._known}

    def kill(self) -> None:
        pids = processes.kill(self.alive)
        # Each becomes a child of this process when its own parent has died, hence the rounds.
        while reaped := set(filter(_waited_for, pids)):
            pids = pids - reaped


def ended_children() -> Iterator[tuple[int, int]]:
    """With their exit codes. An orphan that is not collected looks alive to a launcher that waits for it."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def ancestors(pid: int, alive: dict[int, int]) -> Iterator[int]:
    while (pid := alive.get(pid, 0)) in alive:
        yield pid


def link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def is_python(pid: int) -> bool:
    return bool(PYTHON.fullmatch(os.path.basename(link(pid, "exe"))))


def words_of(pid: int) -> list[str]:
    return os.fsdecode(processes.read(pid, "cmdline")).rstrip("\0").split("\0")


def _waited_for(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # One that could not be killed must not be waited for.
        return bool(os.waitpid(pid, 0))
    except OSError:
        return False
