"""What the user asks of a trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    words: Sequence[str]
    steps: int | None
    from_step: int
    twice: bool
    stop_on_event: bool
    precision: str | None
    output_format: str
    output_file: str | None

    @property
    def keeps_off_stdout(self) -> bool:
        return self.output_format == "json" and not self.output_file
