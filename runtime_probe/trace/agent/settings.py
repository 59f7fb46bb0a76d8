"""What trainlint tells its agents. It travels in PYTHONPATH, so it needs no disk and outlives trainlint."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

PREFIX = "/.trainlint-settings/"
STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


class Settings(NamedTuple):
    folder: str
    """For snapshots and journals."""
    inboxes: list[str]
    """Ways to the pipe that trainlint reads."""
    inbox_inode: int
    steps: int | None
    journal: bool
    from_step: int = 1
    stops_on_event: bool = False
    precision: str | None = None

    @classmethod
    def from_entry(cls, entry: str) -> Settings:
        return cls(*json.loads(bytes.fromhex(entry[len(PREFIX) :])))

    @property
    def entry(self) -> str:
        """A path that does not exist, in characters that no shell takes apart."""
        return PREFIX + json.dumps(self, separators=(",", ":")).encode().hex()

    def python_path(self, own: str | None) -> str:
        ours = [STARTUP, self.entry]
        return os.pathsep.join(ours + [each for each in (own.split(os.pathsep) if own else []) if each not in ours])
