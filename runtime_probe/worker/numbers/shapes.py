"""Finds ranks, sizes and dtypes with which a slice runs.

Every free axis starts at one small size. The slice is run step by step, and where a step raises, the inputs that
reach it are changed in the ways that its operands and its error suggest. The guess that gets furthest goes on.
"""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterator
from itertools import count, islice, permutations
from typing import NamedTuple

import torch

from ..memory import is_out_of_memory
from ..oversize import TooLarge, refusing_large_tensors
from .calculation import Calculation, Described, Values, dtype_of

SMALL = 4
MAX_RANK = 6
MAX_ELEMENTS = 2**18
MAX_SIZE = 64
"""For a guess at a size, which the code may raise to any power in a constructor."""
MAX_RUNS = 120
MAX_GUESSES = 60
"""After one error."""
MAX_LARGE_RUNS = 30
FIRST_GROWTH = 16
LAST_GROWTHS = (1024, 256, 64)
SHAPELESS = ("dtype", "setting")
_LENGTH = re.compile(r"(?<!dimension )(?<!dim )(?<![a-wyz\d])\d+")


class Form(NamedTuple):
    """Of a free input. A size is its own one-element shape, without a dtype."""

    shape: tuple[int, ...]
    dtype: torch.dtype | None


Layout = dict[str, Form]
Axis = tuple[str, int]


class Stuck(NamedTuple):
    line: int
    message: str
    operands: list[torch.Tensor]


_TOO_LARGE = Stuck(-1, "a tensor is too large", [])


class NoFit(Exception):
    """The bounded search found no shapes with which the slice runs."""

    def __init__(self, stuck: Stuck) -> None:
        super().__init__(stuck.message)
        self.stuck = stuck
        """As far as any guess got."""


class Shapes:
    """The search for one slice. What it finds in one precision is its start in the next."""

    def __init__(self, calculation: Calculation) -> None:
        self._calculation = calculation
        self._found: Layout | None = None
        self._growths: list[list[Layout] | None] | None = None
        self._fixed: Values = {}
        """The inputs that have no shape."""
        self._furthest = _TOO_LARGE
        self.peak = 0
        """The most elements in a tensor of the last run."""
        self._reaching: list[list[str]] = []
        """For each step, the inputs that it depends on, nearest first."""
        sources = {each["name"]: [each["name"]] for each in calculation.inputs if each["role"] not in SHAPELESS}
        for step in calculation.as_written:
            read = sorted((sources[name] for name in step.reads if name in sources), key=len)
            self._reaching.append(list(dict.fromkeys(name for each in read for name in each)))
            sources[step.name] = self._reaching[-1]

    def fit(self, precision: str) -> Layout:
        """To be called while the CPU runs in that precision."""
        self._fixed = shapeless(self._calculation, precision)
        inputs = (each for each in self._calculation.inputs if each["role"] not in SHAPELESS)
        start = {each["name"]: _first_guess(each, precision) for each in inputs}
        self._furthest = _TOO_LARGE
        found = self._search(_reshaped(start, self._found or start), MAX_RUNS)
        if found is None:
            raise NoFit(self._furthest)
        self._found = self._found or found
        self._run(found)
        return found

    def grown(self, layout: Layout) -> list[list[Layout] | None]:
        """For each free axis, ever larger layouts; `None` for one that should be able to grow, but did not."""
        if self._growths is None:
            self._growths, covered = [], set[Axis]()
            for name, position in ((name, at) for name, form in layout.items() for at in range(len(form.shape))):
                if (name, position) not in covered:
                    steps = self._grow(layout, (name, position))
                    covered |= _changed(layout, steps[0]) if steps else set()
                    # Any other length was dictated by the code.
                    is_free = layout[name].shape[position] == SMALL
                    self._growths += [steps] if steps else [None] * is_free
        return [steps and [_reshaped(layout, each) for each in steps] for steps in self._growths]

    def _grow(self, layout: Layout, axis: Axis) -> list[Layout]:
        self._run(layout)
        small_peak = max(self.peak, 1)
        name, position = axis
        start = _with_length(layout, axis, layout[name].shape[position] * FIRST_GROWTH)
        if (larger := self._search(start, MAX_LARGE_RUNS, pinned=axis)) is None:
            return []
        self._run(larger)
        power = math.log(max(self.peak, small_peak) / small_peak, FIRST_GROWTH)
        for factor in (each for each in LAST_GROWTHS if small_peak * each**power <= MAX_ELEMENTS):
            largest = {name: _extrapolated(form, larger[name], factor) for name, form in layout.items()}
            if self._run(largest) is None:
                return [larger, largest]
        return [larger]

    def _search(self, start: Layout, runs: int, pinned: Axis | None = None) -> Layout | None:
        order = count()
        pending = [((0, False, next(order)), start)]
        seen, errors = {tuple(start.values())}, set()
        while pending and (runs := runs - 1) >= 0:
            _, layout = heapq.heappop(pending)
            if (stuck := self._run(layout)) is None:
                return self._without_needless_changes(layout, start)
            if stuck is _TOO_LARGE:
                continue
            self._furthest = max(self._furthest, stuck, key=lambda each: each.line)
            # Another kind of error on the same line is progress too: it may take two changes to pass.
            error = stuck.line, re.sub(r"\d+(?<!operand \d)", "", stuck.message)
            for guess in islice(_repairs(layout, self._reaching[stuck.line], stuck), MAX_GUESSES):
                if tuple(guess.values()) not in seen and (not pinned or _keeps(start, guess, pinned)):
                    seen.add(tuple(guess.values()))
                    heapq.heappush(pending, ((-stuck.line, error in errors, next(order)), guess))
            errors.add(error)
        return None

    def _without_needless_changes(self, layout: Layout, start: Layout) -> Layout:
        """An axis that grew by chance could hide what another one does, as a longer softmax hides a longer sum."""
        for name, form in start.items():
            for at, length in enumerate(_with_rank(form, len(layout[name].shape)).shape):
                simpler = _with_length(layout, (name, at), length)
                layout = simpler if simpler != layout and self._run(simpler) is None else layout
        return layout

    def _run(self, layout: Layout) -> Stuck | None:
        try:
            with refusing_large_tensors(self._calculation.code):
                return self._first_error(layout)
        except TooLarge:
            return _TOO_LARGE

    def _first_error(self, layout: Layout) -> Stuck | None:
        self.peak = max((math.prod(form.shape) for form in layout.values() if form.dtype), default=0)
        if self.peak > MAX_ELEMENTS:
            return _TOO_LARGE
        values = self._fixed | {
            name: torch.ones(shape, dtype=dtype) if dtype else shape[0] for name, (shape, dtype) in layout.items()
        }
        for number, step in enumerate(self._calculation.as_written):
            given = [values[name] for name in step.reads]
            tensors = [each for each in given if isinstance(each, torch.Tensor)]
            try:
                result = values[step.name] = step.function(*given)
            except (RuntimeError, LookupError, ValueError, TypeError, ArithmeticError, AttributeError) as error:
                if is_out_of_memory(error):
                    raise
                if not is_about_precision(error):
                    return Stuck(number, str(error), tensors)
                return None
            self.peak = max(self.peak, size := result.numel() if isinstance(result, torch.Tensor) else 1)
            if self.peak > MAX_ELEMENTS:
                return _TOO_LARGE
            if (
                not size
                and not any(each.dtype is torch.bool for each in tensors)
                and ".bool()" not in step.code
                and all(each.numel() for each in tensors)
            ):
                return Stuck(number, f"a tensor is empty after {step.code}", [])
        return None


def is_about_precision(error: Exception) -> bool:
    """Such an error is what an experiment looks for, and no shape avoids it."""
    return "without overflow" in str(error) or "unsafe to autocast" in str(error)


def shapeless(calculation: Calculation, precision: str) -> Values:
    found: Values = {each["name"]: dtype_of(each, precision) for each in calculation.with_role("dtype")}
    return found | {each["name"]: each["tries"][0] for each in calculation.with_role("setting")}


def _first_guess(described: Described, precision: str) -> Form:
    if described["role"] == "size":
        return Form((SMALL,), None)
    if described["role"] in ("index", "classes"):
        return Form(() if described.get("is_scalar") else (SMALL,), torch.int64)
    shape = () if described.get("is_scalar") else tuple(described.get("shape", (SMALL, SMALL)))
    return Form(shape, dtype_of(described, precision))


def _reshaped(layout: Layout, like: Layout) -> Layout:
    return {name: Form(like[name].shape, form.dtype) for name, form in layout.items()}


def _with_length(layout: Layout, axis: Axis, length: int) -> Layout:
    name, position = axis
    shape, dtype = layout[name]
    return layout | {name: Form((*shape[:position], length, *shape[position + 1 :]), dtype)}


def _changed(before: Layout, after: Layout) -> set[Axis]:
    return {
        (name, at) for name, form in before.items() for at, n in enumerate(form.shape) if after[name].shape[at] != n
    }


def _keeps(start: Layout, guess: Layout, pinned: Axis) -> bool:
    """Whether the guess has the same ranks, and the axis as long."""
    same_ranks = all(len(form.shape) == len(guess[name].shape) for name, form in start.items())
    return same_ranks and pinned not in _changed(start, guess)


def _extrapolated(small: Form, larger: Form, factor: int) -> Form:
    lengths = zip(small.shape, larger.shape, strict=True)
    return Form(tuple(max(1, a + (b - a) * (factor - 1) // (FIRST_GROWTH - 1)) for a, b in lengths), small.dtype)


def _repairs(layout: Layout, suspects: list[str], stuck: Stuck) -> Iterator[Layout]:
    """The likeliest first. A lower rank comes last, since broadcasting lets it pass for most things."""
    tensors = [name for name in suspects if layout[name].dtype]
    if re.search(r"dtype|scalar type|not implemented for|tensors used as indices|result type", stuck.message):
        dtypes = [*(each.dtype for each in stuck.operands), torch.bool, torch.int64]
        yield from (layout | {name: Form(layout[name].shape, dtype)} for name in tensors for dtype in dtypes)
        return
    numbers = [int(each) for each in dict.fromkeys(_LENGTH.findall(stuck.message)) if int(each) > 1]
    is_mismatch = re.search(r"must match|cannot be multiplied|does not broadcast|Expected size", stuck.message)
    if not is_mismatch:
        for rank in range(3, MAX_RANK + 1):
            yield layout | {name: _with_rank(layout[name], rank) for name in tensors}
            yield from (layout | {name: _with_rank(layout[name], rank)} for name in tensors)
    for name in suspects:
        for position, length in reversed(list(enumerate(layout[name].shape))):
            limit = MAX_ELEMENTS if name in tensors else max(MAX_SIZE, 2 * length)
            lengths = (each for each in _lengths(length, numbers) if each <= limit)
            yield from (_with_length(layout, (name, position), each) for each in lengths)
    asked = re.findall(r"\[(-?\d+(?:, -?\d+)*)\]", stuck.message)
    shapes = [tuple(SMALL if "-" in each else int(each) for each in shape.split(",")) for shape in asked]
    for shape in (each for each in [*shapes, *(tuple(each.shape) for each in stuck.operands)] if each and all(each)):
        yield from (layout | {name: Form(shape, layout[name].dtype)} for name in tensors)
    for rank in range(MAX_RANK, 0, -1):
        yield from (layout | {name: _with_rank(layout[name], rank)} for name in tensors)


def _with_rank(form: Form, rank: int, size: int = SMALL) -> Form:
    padded = (size,) * rank + form.shape
    return Form(padded[len(padded) - rank :], form.dtype)


def _lengths(length: int, numbers: list[int]) -> Iterator[int]:
    """What might replace the length of an axis: one that the error names, or one that makes two of those equal."""
    pairs = list(permutations(numbers[-3:], 2))
    scaled = (length * b // a for a, b in pairs if length * b % a == 0)
    shifted = (length + b - a for a, b in pairs)
    multiples = (length * each for each in (*numbers[:3], 3))
    return (each for each in dict.fromkeys([*numbers[::-1], *scaled, *shifted, *multiples]) if each > 1)
