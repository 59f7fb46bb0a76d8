"""The pipe through which agents send their notices, and what they have said so far."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from .agent.messages import Standstill


class Inbox:
    def __init__(self, folder: Path) -> None:
        self.training: set[int] = set()
        self.news = 0
        self._standstills: dict[int, tuple[Standstill, float]] = {}
        self.stopped: dict[int, int] = {}
        """Each with the number of ranks on this machine."""
        self.faults: dict[int, str] = {}
        self.uncounted: dict[int, str] = {}
        self.handled: dict[tuple[int, int], float] = {}
        """When a process last handled a signal that did not come from trainlint."""
        self.echoes: set[tuple[int, int]] = set()
        """Processes and the signals that trainlint has sent them, until they have handled those."""
        self._unread = b""
        try:
            os.mkfifo(folder / "inbox")
            self._ends = [os.open(folder / "inbox", os.O_RDWR)]
        except OSError:
            self._ends = list(os.pipe())
        os.set_blocking(self._ends[0], False)
        self.inode = os.fstat(self._ends[0]).st_ino
        self.paths = [str(folder / "inbox"), f"/proc/{os.getpid()}/fd/{self._ends[0]}"]
        """The second outlasts the folder."""

    def read(self) -> None:
        with suppress(BlockingIOError):
            while self._ends:
                *lines, self._unread = (self._unread + os.read(self._ends[0], 2**16)).split(b"\n")
                for line in lines:
                    self._note(*json.loads(line))

    def standstills(self) -> list[tuple[Standstill, float]]:
        """Each with the seconds since it was told."""
        return [(each, time.monotonic() - since) for each, since in self._standstills.values()]

    def close(self) -> None:
        """Agents then go on as they would after trainlint's death."""
        while self._ends:
            os.close(self._ends.pop())

    def _note(self, pid: int, kind: str, text: str) -> None:
        match kind:
            case "training":
                self.training.add(pid)
            case "saved":
                self.news += 1
            case "standstill":
                self.news += 1
                self._standstills.pop(pid, None)
                with suppress(ValueError):  # It has ended, or its text was too long.
                    self._standstills[pid] = json.loads(text), time.monotonic()
            case "stopped":
                self.stopped[pid] = int(text)
            case "fault":
                self.faults[pid] = text
            case "uncounted":
                self.uncounted[pid] = text
            case "signal" if (pid, int(text)) in self.echoes:
                self.echoes.remove((pid, int(text)))
            case "signal":
                self.handled[pid, int(text)] = time.monotonic()
