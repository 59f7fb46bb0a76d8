"""What the agents of one run left in its folder."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from .agent.messages import Snapshot
from .launch import Ending


@dataclass(frozen=True)
class Recording:
    ending: Ending
    by_path: dict[Path, Snapshot]
    """By rank, then in the order of starting."""

    @classmethod
    def read(cls, folder: Path, ending: Ending) -> Recording:
        found = [(path, json.loads(path.read_text(encoding="utf-8"))) for path in folder.glob("*.snapshot")]
        return cls(ending, dict(sorted(found, key=lambda each: (each[1]["rank"], each[1]["started"]))))

    @property
    def processes(self) -> list[Snapshot]:
        return list(self.by_path.values())

    @property
    def trainers(self) -> dict[Path, Snapshot]:
        """Launchers and helpers import torch too."""
        return {path: each for path, each in self.by_path.items() if each["passes"]}

    @property
    def is_comparable(self) -> bool:
        return self.ending.how in ("finished", "stopped") and bool(self.trainers) and "thread" not in self.unseen

    @property
    def steps(self) -> int:
        return max((each["steps"] for each in self.processes), default=0)

    @property
    def device(self) -> str:
        return ", ".join(sorted({device for each in self.processes for device in each["accelerators"]})) or "cpu"

    @property
    def unseen(self) -> set[str]:
        return {reason for each in self.processes for reason in each["unseen"]}
