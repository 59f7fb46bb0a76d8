"""What every scene does: it runs the excerpt, is shown the watched values, and says what it saw."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from .free import Enough, World
from .small import Room

Observation = tuple[bool | None, str]
"""Whether the code failed, or `None` where this run cannot tell; and what was seen."""


class Scene:
    MINDS_SIZES = True
    """Whether a failure could hide in the part of something large that was not built."""
    control: str | None = None
    """A failure must vanish once the flagged spot is `cured`, and a clean run must fail with the fault `planted`."""

    def __init__(self) -> None:
        self.seen: dict[str, list[Any]] = defaultdict(list)
        self.subjects: dict[str, Any] = {}
        """Stand-ins that an unknown function could change, to the code's credit."""

    def observe(self, sliced: Callable[[Any], list[Any]], control: str | None = None, **world: Any) -> Observation:
        World.handed, World.numbers, World.was_cut_short, World.unread = [], {}, False, None
        for name, value in ({"spread": 1} | world).items():
            setattr(World, name, value)
        World.visits.clear()
        Room.was_short = False
        self.sliced, self.control = sliced, control
        with torch.enable_grad():
            fails, what = self.play()
        doubt = self.doubt() if fails else None
        if fails is False and Room.was_short and self.MINDS_SIZES and not control:
            doubt = f"{what}, but only with a size cut down"
        return (None, doubt) if doubt else (fails, what)

    def doubt(self) -> str | None:
        """Why a failure may be the fault of something that was not run."""
        in_place = (name for name, given in World.handed if name.endswith("_") and isinstance(given, torch.Tensor))
        name = World.unread or next((each for each in in_place if "clip" not in each), None)
        return f"`{name}` is not run, and may set it right" if name else None

    def set_grad_enabled(self, mode: Any) -> Any:
        return torch.set_grad_enabled(bool(mode))

    def play(self) -> Observation:
        raise NotImplementedError

    def run(self, entries: list[Any] | None = None) -> None:
        World.turns, Room.left = 0, Room.TOTAL
        with suppress(Enough):
            for entry in self.sliced(self) if entries is None else entries:
                entry()

    def watch(self, name: str, value: Any) -> Any:
        self.seen[name].append(self.noted(name, value))
        return value

    def keep(self, value: Any) -> Any:
        return value

    batches = keep

    def noted(self, name: str, value: Any) -> Any:
        return value

    def escapes(self) -> list[tuple[str, str]]:
        """Each function that was not run but was given a subject, with the subject's name."""
        pairs = (
            (callee, name) for callee, given in World.handed for name, each in self.subjects.items() if given is each
        )
        return [each for each in dict.fromkeys(pairs) if not re.search(r"^print$|\.(?:save|info|debug)$", each[0])]
