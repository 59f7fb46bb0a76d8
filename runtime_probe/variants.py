"""One slice for each way through the user's branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from trainlint.precision import Precision

from .numeric_slicer import NumericSlicer
from .program import CannotSlice

MAX_VARIANTS = 12
Outputs = dict[str, str]
Build = Callable[[NumericSlicer], Outputs | None]
"""Fills a slicer and names the outputs; `None` where the claim does not apply on that path."""


def variants(precisions: Sequence[Precision], build: Build, build_fixed: Build | None = None) -> dict[str, Any]:
    slices: dict[str, dict[str, Any]] = {}
    complete = True
    paths: list[list[int]] = [[]]
    for tried, decisions in enumerate(paths):
        slicer = NumericSlicer(precisions, decisions)
        if (outputs := build(slicer)) and slicer.precisions:
            sliced = slicer.program.finish(**outputs)
            sliced |= {"precisions": [each.value for each in slicer.precisions], "rowwise": slicer.is_rowwise}
            with suppress(CannotSlice):
                fixer = NumericSlicer(precisions, decisions)
                if build_fixed and (outputs := build_fixed(fixer)):
                    sliced["fixed"] = fixer.program.finish(**outputs)
            slices.setdefault(repr((sliced["code"], sliced["inputs"])), sliced)
        if len(slices) > MAX_VARIANTS or tried > MAX_VARIANTS * 4:
            complete = False
            break
        paths += _further_paths(decisions, slicer.forks)
    if not slices:
        raise CannotSlice("no path leads to the flagged operation in these precisions")
    return {"slices": list(slices.values()), "complete": complete}


def _further_paths(decisions: list[int], forks: list[int]) -> Iterator[list[int]]:
    """The other options at each fork that the decisions left open."""
    for position in range(len(decisions), len(forks)):
        prefix = decisions + [0] * (position - len(decisions))
        yield from ([*prefix, option] for option in range(1, forks[position]))
