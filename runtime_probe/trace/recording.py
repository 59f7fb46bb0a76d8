"""What the agents of one run left in its folder."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .agent.messages import Snapshot, Standstill
from .inbox import Inbox
from .job import Ending
from .unreached import Unreached


@dataclass(frozen=True)
class Recording:
    ending: Ending
    by_path: dict[Path, Snapshot]
    """By rank, then in the order of starting."""
    faults: list[str]
    """Why watching ended early."""
    unreached: list[Unreached]
    standstills: list[tuple[Standstill, float]]

    @classmethod
    def read(cls, folder: Path, ending: Ending, inbox: Inbox, faults: list[str], found: list[Unreached]) -> Recording:
        by_path = _snapshots(folder)
        # Ranks fail alike, so one speaks for all whose last line is the same.
        faults = faults or list({text.rpartition("\n")[2]: text for text in inbox.faults.values()}.values())
        if not faults and inbox.training - {each["pid"] for each in by_path.values()}:
            faults = ["what a process had seen is missing from the temporary folder"]
        if not any(each.cause in inbox.uncounted.values() for each in found):
            faults += dict.fromkeys(inbox.uncounted.values())
        return cls(ending, by_path, faults, found, inbox.standstills())

    @classmethod
    def so_far(cls, folder: Path, inbox: Inbox) -> Recording:
        return cls(Ending("running", 0, [], 0), _snapshots(folder), [], [], inbox.standstills())

    @property
    def processes(self) -> list[Snapshot]:
        return list(self.by_path.values())

    @property
    def trainers(self) -> dict[Path, Snapshot]:
        """Launchers and helpers import torch too."""
        return {path: each for path, each in self.by_path.items() if each["passes"] or each["steps"]}

    @property
    def steps(self) -> int:
        return max((each["steps"] for each in self.processes), default=0)

    @property
    def device(self) -> str:
        return ", ".join(sorted({device for each in self.processes for device in each["accelerators"]})) or "cpu"

    @property
    def unseen(self) -> set[str]:
        return {reason for each in self.processes for reason in each["unseen"]}


def _snapshots(folder: Path) -> dict[Path, Snapshot]:
    found: dict[Path, Snapshot] = {}
    with suppress(OSError):
        for path in folder.glob("*.snapshot"):
            found[path] = json.loads(path.read_text(encoding="utf-8"))
    return dict(sorted(found.items(), key=lambda each: (each[1]["rank"], each[1]["started"])))
