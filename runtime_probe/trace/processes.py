"""Finds and ends everything that the command has started."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
JANITORS = (b"multiprocessing.resource_tracker", b"torch_shm_manager")
"""They free the semaphores and shared memory of processes that have died, and then end by themselves."""
JANITOR_SECONDS = 3


class Descendants:
    """Those of this process, except the children that it had before."""

    def __init__(self) -> None:
        self._earlier = {pid for pid, parent in _parents().items() if parent == os.getpid()}
        self._known: set[int] = set()
        if sys.platform == "linux":  # Orphans then come to this process, not to init.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def alive(self) -> set[int]:
        parents = _parents()
        found = self._known & parents.keys()
        while more := {pid for pid, up in parents.items() if up in found or up == os.getpid()} - found - self._earlier:
            found |= more
        self._known = found
        return found

    def kill(self) -> set[int]:
        """Freezes them all first, so that none sees another die and answers by saving."""
        frozen: set[int] = set()
        while running := self.alive() - frozen:
            _send(running, signal.SIGSTOP)
            frozen |= running
        janitors = set(filter(_is_janitor, frozen))
        _send(frozen - janitors, signal.SIGKILL)
        _send(janitors, signal.SIGCONT)
        deadline = time.monotonic() + JANITOR_SECONDS
        while janitors & self.alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        _send(janitors & self.alive(), signal.SIGKILL)
        return frozen


def reap(pids: set[int]) -> None:
    """Each becomes a child of this process when its own parent has died, hence the rounds."""
    while reaped := set(filter(_waited_for, pids)):
        pids = pids - reaped


def _waited_for(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # One that could not be killed must not be waited for.
        return bool(os.waitpid(pid, 0))
    except OSError:
        return False


def _is_janitor(pid: int) -> bool:
    try:
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False
    return any(name in command for name in JANITORS)


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _parents() -> dict[int, int]:
    """Of the processes that have not ended."""
    if sys.platform == "linux":
        rows = []
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                rows.append([path.name, *(path / "stat").read_text(errors="replace").rpartition(")")[2].split()[:2]])
    else:
        with subprocess.Popen(["ps", "-Ao", "pid=,state=,ppid="], stdout=subprocess.PIPE, text=True) as listing:
            rows = [row for row in map(str.split, listing.communicate()[0].splitlines()) if row[0] != str(listing.pid)]
    return {int(row[0]): int(row[2]) for row in rows if len(row) == 3 and not row[1].startswith("Z")}
