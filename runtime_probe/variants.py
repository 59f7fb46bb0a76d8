"""One slice for each way through the user's branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from trainlint.api import Precision

from .numeric_slicer import NumericSlicer
from .program import CannotSlice
from .shaped_slicer import ShapedSlicer

MAX_VARIANTS = 12
Outputs = dict[str, str]
Slicer = TypeVar("Slicer", bound=NumericSlicer)
Build = Callable[[Slicer], Outputs | None]
"""Fills a slicer and names the outputs; `None` where the claim does not apply on that path."""


def variants(
    kind: type[Slicer],
    precisions: Sequence[Precision],
    build: Build[Slicer],
    build_fixed: Build[Slicer] | None = None,
    shaped: tuple[Build[ShapedSlicer], Build[ShapedSlicer] | None] | None = None,
) -> dict[str, Any]:
    """Each slice may carry its `fixed` form, and a `shaped` twin with a fixed form of its own."""
    slices: dict[str, dict[str, Any]] = {}
    complete = True
    paths: list[list[int]] = [[]]
    for tried, decisions in enumerate(paths):
        slicer, fixer = kind(precisions, decisions), kind(precisions, decisions)
        if (outputs := build(slicer)) and slicer.precisions:
            sliced = slicer.finish(outputs) | _optional("fixed", fixer, build_fixed)
            sliced |= {"precisions": [each.value for each in slicer.precisions], "rowwise": slicer.is_rowwise}
            sliced["accumulates"] = slicer.accumulates
            if shaped:
                sliced |= _twin(slicer, fixer, *shaped)
            slices.setdefault(repr((sliced["code"], sliced["inputs"], sliced.get("shaped"))), sliced)
        if len(slices) > MAX_VARIANTS or tried > MAX_VARIANTS * 4:
            complete = False
            break
        paths += _further_paths(decisions, slicer.forks)
    if not slices:
        raise CannotSlice("no path leads to the flagged operation in these precisions")
    return {"slices": list(slices.values()), "complete": complete}


def _twin(
    flat: NumericSlicer, fixer: NumericSlicer, build: Build[ShapedSlicer], build_fixed: Build[ShapedSlicer] | None
) -> dict[str, Any]:
    def with_cuts(slicer: ShapedSlicer) -> Outputs | None:
        """The twin also returns what it computes of the flat slice's free inputs."""
        outputs = build(slicer)
        computed = ((name, slicer.variable(value)) for name, value in flat.freed.items())
        cuts = ", ".join(f"{name!r}: {code}" for name, code in computed if code and code not in slicer.freed)
        return outputs | {"cuts": f"{{{cuts}}}"} if outputs and cuts and "operands" in outputs else outputs

    slicer = ShapedSlicer(flat)
    found = _optional("shaped", slicer, with_cuts)
    if not found or not slicer.layout_matters:
        return {}
    return {"shaped": found["shaped"] | _optional("fixed", ShapedSlicer(fixer), build_fixed)}


def _optional(key: str, slicer: Slicer, build: Build[Slicer] | None) -> dict[str, Any]:
    """A slice that the experiment can do without."""
    with suppress(CannotSlice):
        if build and (outputs := build(slicer)):
            return {key: slicer.finish(outputs)}
    return {}


def _further_paths(decisions: list[int], forks: list[int]) -> Iterator[list[int]]:
    """The other options at each fork that the decisions left open."""
    for position in range(len(decisions), len(forks)):
        prefix = decisions + [0] * (position - len(decisions))
        yield from ([*prefix, option] for option in range(1, forks[position]))
