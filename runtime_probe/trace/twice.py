"""Decides whether the two runs of `--twice` can be compared, and says what came of it."""

from __future__ import annotations

from dataclasses import dataclass

from .comparison import Divergence, compare, has_results
from .gaps import gaps
from .recording import Recording


@dataclass(frozen=True)
class Comparison:
    text: str
    is_made: bool = True
    divergence: Divergence | None = None


def obstacle(run: Recording) -> str | None:
    if run.ending.signals:
        return "got a signal"
    if any(gaps(run)):
        return "was not watched throughout"
    if run.ending.how not in ("finished", "stopped"):
        return "was cut short"
    return None if has_results(run) else "left no loss, gradient or weight to compare"


def compared(runs: list[Recording]) -> Comparison:
    for which, run in reversed([*zip(("first", "second"), runs, strict=False)]):
        if cause := obstacle(run):
            return _not_made(f"the {which} run {cause}")
    first, second = runs
    if len(first.trainers) != len(second.trainers):
        return _not_made(
            f"{len(first.trainers)} processes trained in the first run, {len(second.trainers)} in the second"
        )
    divergence = compare(first, second)
    if not divergence:
        return Comparison("The two runs are identical in every loss, gradient and weight.")
    if any(each["training_threads"] > 1 for each in first.processes):
        return _not_made("several threads trained, so the runs may differ only in the order of their work")
    return Comparison("The two runs differ.", divergence=divergence)


def _not_made(cause: str) -> Comparison:
    return Comparison(f"No comparison: {cause}.", is_made=False)
