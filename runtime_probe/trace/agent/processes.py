"""Finds and ends processes. trainlint does that for a command, and so does an agent that has outlived it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

JANITORS = (b"multiprocessing.resource_tracker", b"torch_shm_manager")
"""They free the semaphores and shared memory of processes that have died, and then end by themselves."""
JANITOR_SECONDS = 3


def read(pid: int, name: str) -> bytes:
    """A file under /proc. It is empty if the process has gone, or the system has no such files."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def parents() -> dict[int, int]:
    """Of the processes that have not ended."""
    if sys.platform == "linux":
        pids = filter(str.isdigit, os.listdir("/proc"))
        rows = [[pid, *read(int(pid), "stat").rpartition(b")")[2].decode().split()[:2]] for pid in pids]
    else:
        with subprocess.Popen(["ps", "-Ao", "pid=,state=,ppid="], stdout=subprocess.PIPE, text=True) as listing:
            rows = [row for row in map(str.split, listing.communicate()[0].splitlines()) if row[0] != str(listing.pid)]
    return {int(row[0]): int(row[2]) for row in rows if len(row) == 3 and not row[1].startswith("Z")}


def with_descendants(roots: Iterable[int], table: dict[int, int]) -> set[int]:
    found = set(roots) & table.keys()
    while more := {pid for pid, parent in table.items() if parent in found} - found:
        found |= more
    return found


def kill(alive: Callable[[], Iterable[int]]) -> set[int]:
    """Freezes them all first, so that none sees another die and answers by saving."""
    frozen: set[int] = set()
    while running := set(alive()) - frozen:
        send(running, signal.SIGSTOP)
        frozen |= running
    janitors = {pid for pid in frozen if any(name in read(pid, "cmdline") for name in JANITORS)}
    send(frozen - janitors, signal.SIGKILL)
    send(janitors, signal.SIGCONT)
    deadline = time.monotonic() + JANITOR_SECONDS
    while janitors & set(alive()) and time.monotonic() < deadline:
        time.sleep(0.02)
    send(janitors & set(alive()), signal.SIGKILL)
    return frozen


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
