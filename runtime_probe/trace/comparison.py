"""Compares the journals of two runs. Only a difference that reaches a loss, a gradient or a weight counts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from .agent.messages import BATCH, OUTSIDE, PART, RECEIVED, Line, Where
from .recording import Recording

Cause = Literal[
    "initial-weights", "data-order", "data", "random-draw", "python-value", "kernel", "control-flow", "other-rank"
]
INDEXING = ("index", "index_select", "take")


@dataclass(frozen=True)
class Root:
    """A value that differs although all its operands are equal."""

    cause: Cause
    where: Where
    line: Line


@dataclass(frozen=True)
class Divergence:
    rank: int
    step: int
    result: str
    """Which of them differed first."""
    roots: list[Root]
    """Earliest first. There are none where one run simply went on for longer."""


class Journal:
    def __init__(self, snapshot: Path) -> None:
        self._values = snapshot.with_suffix(".values").open("rb")
        self._results = snapshot.with_suffix(".results").open("rb")

    def results(self) -> Iterator[list[Any]]:
        """Label, step, digest and offset."""
        return (json.loads(line) for line in self._results if line.endswith(b"\n"))

    def at(self, offset: int) -> Any:
        self._values.seek(offset)
        return json.loads(self._values.readline())

    def close(self) -> None:
        self._values.close()
        self._results.close()


def has_results(recording: Recording) -> bool:
    """Whether every process that trained has left a journal, and at least one a loss, a gradient or a weight."""
    try:
        return sum(path.with_suffix(".results").stat().st_size for path in recording.trainers) > 0
    except OSError:
        return False


def compare(first: Recording, second: Recording) -> Divergence | None:
    found = []
    for (path, process), other_path in zip(first.trainers.items(), second.trainers, strict=False):
        with ExitStack() as stack:
            one, other = (stack.enter_context(closing(Journal(each))) for each in (path, other_path))
            found.append(_first_difference(one, other, process["rank"]))
    # A rank that merely received the difference is the last to be asked.
    return min(filter(None, found), key=lambda each: (each.step, _is_second_hand(each)), default=None)


def _is_second_hand(divergence: Divergence) -> bool:
    return all(root.cause == "other-rank" for root in divergence.roots)


def _first_difference(one: Journal, other: Journal, rank: int) -> Divergence | None:
    for mine, theirs in zip_longest(one.results(), other.results()):
        label, step, *_ = mine or theirs
        if not (mine and theirs) or mine[:2] != theirs[:2]:
            return Divergence(rank, step, label, [])
        if mine[2] != theirs[2]:
            return Divergence(rank, step, label, _roots(one, other, mine[3], theirs[3]))
    return None


def _roots(one: Journal, other: Journal, offset: int, other_offset: int) -> list[Root]:
    """Walks back through both runs at once, along the operands that differ."""
    roots: dict[int, Root] = {}
    waiting, seen = [(offset, other_offset, "")], {offset}
    while waiting:
        offset, other_offset, role = waiting.pop()
        line, twin = one.at(offset), other.at(other_offset)
        where = one.at(line["where"])
        if where["operator"] != other.at(twin["where"])["operator"] or len(line["operands"]) != len(twin["operands"]):
            roots[offset] = Root("control-flow", where, line)
            continue
        pairs = zip(line["operands"], twin["operands"], strict=True)
        differing = [(a, b) for a, b in pairs if one.at(a)["digest"] != other.at(b)["digest"]]
        if not differing:
            sources = [one.at(one.at(each)["where"])["operator"] for each in line["operands"]]
            roots[offset] = Root(_cause(line, twin, where, role, sources), where, line)
        for a, b in differing:
            if a not in seen:
                seen.add(a)
                waiting.append((a, b, _role(a, line, where) or role))
    return [roots[each] for each in sorted(roots, key=lambda each: (roots[each].cause == "other-rank", each))]


def _role(operand: int, line: Line, where: Where) -> str:
    if operand in line["weights"]:
        return "weight"
    return "index" if where["operator"] in INDEXING and operand != line["operands"][0] else ""


def _cause(line: Line, twin: Line, where: Where, role: str, sources: list[str]) -> Cause:
    operator, same_arguments = where["operator"], line["arguments"] == twin["arguments"]
    given = operator in (OUTSIDE, "lift_fresh")
    if operator == BATCH:
        return "data" if same_arguments else "data-order"
    if operator == PART and RECEIVED in sources:
        return "other-rank"
    if role == "weight" and line["step"] == 1 and (line["random"] or given or not same_arguments):
        return "initial-weights"
    if operator in (PART, "randperm") or (role == "index" and (line["random"] or given)):
        return "data-order"
    if given:
        return "data"
    if not same_arguments:
        return "python-value"
    return "random-draw" if line["random"] else "kernel"
