"""Searches a slice with real shapes: patterns and signs at every magnitude, then the extremes at real sizes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice, product
from typing import Any, NamedTuple

import torch

from .comparison import UNDEFINED, Inputs, Judge, Outcome
from .shapes import Layout, described, shapes_of
from .slices import Trial, as_role
from .steering import steered
from .tiles import along, repeated, tiled_inputs

LADDERS = ((1, 2, 4, 8, 16, 64, 256, 1024, 8192, 65504), (1, 2**-2, 2**-5, 2**-9, 2**-14, 2**-20, 0))
"""Magnitudes, each leading away from 1."""
SHORT_LADDER = (1, 16, 1024)
"""For patterns whose purpose is a sign or an axis."""
BISECTIONS = 8
MAX_MASK_CHOICES = 81
MARGIN = 0.02
"""By which a reach is widened, for what rounding adds on inputs that were not tried."""
SAFETY = 2
"""By which an end of a reach is stretched before it may dismiss, unless it has levelled off."""
PLATEAU = 3
"""At this many magnitudes, the same end has levelled off."""
GROWTH = 1.5
_MASKS = ((1.0, 1, 1, 1), (0.0, 0, 0, 0), None, (1.0, 1, 0, 0))
"""Along the last axis, or noise along every axis."""
_CYCLES = {"signs": (1.0, -1), "spike": (0.0, 1, 0, 0)}
_ONES, _SAME_NOISE, _OWN_NOISE = ("ones", 0), ("noise", 0), ("noise", 1)

Scale = tuple[int, int]
"""A factor of the magnitude, and a constant that is added to it."""
_UP, _DOWN, _STILL, _ZERO = (1, 0), (-1, 0), (0, 1), (0, 0)


class Recipe(NamedTuple):
    """For the inputs that hold values, a pattern and each one's scale; for the masks, which of `_MASKS`."""

    pattern: tuple[str, int]
    scales: tuple[Scale, ...]
    masks: tuple[int, ...]
    only: int | None = None
    """The one input that gets the pattern, where the others are uniform."""
    one_index: bool = False


Candidate = tuple[Recipe, float]


@dataclass
class Reach:
    """The range that a value was seen to take."""

    low: float = math.inf
    high: float = -math.inf
    _magnitudes: dict[float, set[float]] = field(default_factory=lambda: defaultdict(set))
    """For each value that was an end of one run's range, the magnitudes of those runs."""

    def include(self, values: torch.Tensor, magnitude: float) -> None:
        if len(values := values.detach()[values == values]):
            low, high = values.min().item(), values.max().item()
            self.low, self.high = min(self.low, low), max(self.high, high)
            self._magnitudes[low].add(magnitude)
            self._magnitudes[high].add(magnitude)

    def widened(self) -> tuple[float, float]:
        return self.low - MARGIN * abs(self.low), self.high + MARGIN * abs(self.high)

    def stretched(self) -> tuple[float, float]:
        if self.low == self.high:  # No input moves it, as none does a size.
            return self.low, self.high
        low, high = (
            end * (1 + MARGIN if len(self._magnitudes[end]) >= PLATEAU else SAFETY) for end in (self.low, self.high)
        )
        return min(low, 0), max(high, 0)


class ShapedSweep:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._values = [each["name"] for each in judge.sliced.with_role("values", "probabilities")]
        self._masks = [each["name"] for each in judge.sliced.with_role("mask", "condition", "additive")]
        self._extremes: dict[str, tuple[float, Candidate]] = {}
        """The candidates that gave the operand its highest, its lowest and its smallest element."""
        self.operand = Reach()
        self.cuts: dict[str, Reach] = defaultdict(Reach)
        """At the small sizes, what was seen of each free input of the flat slice."""
        self._benign: Layout = {}
        """The small shapes, with the dtypes of fp32."""
        self._steered: list[dict[str, torch.Tensor]] = []
        self._is_undefined = False
        self.has_only_masks = not self._values and len(_MASKS) ** len(self._masks) <= MAX_MASK_CHOICES

    def run(self) -> Trial:
        judge, shapes = self._judge, shapes_of(self._judge.sliced)
        with judge.machine.running("fp32"):
            self._benign = shapes.fit("fp32")
        with judge.machine.running(judge.precision):
            layout = shapes.fit(judge.precision)
        plan = list(self._plan(max((len(form.shape) for form in layout.values()), default=0)))
        for recipe, ladder in chain(plan, self._steered_plan(layout)):
            if found := self._climb(recipe, ladder, layout):
                return self._confirmation(found, layout)
        if self._is_undefined:
            return Trial("inconclusive", None, UNDEFINED)
        if not self._extremes:
            return Trial("inconclusive", None, "no input gave the operand a finite value")
        with judge.machine.running(judge.precision):
            growths = shapes.grown(layout)
        return self._at_real_sizes(layout, growths, plan[0][0])

    def _at_real_sizes(self, layout: Layout, growths: list[list[Layout] | None], plainest: Recipe) -> Trial:
        """A sum of four bounded terms is bounded, and one of thousands is not."""
        candidates = dict.fromkeys([(plainest, 1.0), *(candidate for _, candidate in self._extremes.values())])
        small_peak, doubt = max(-self.operand.low, self.operand.high), None
        for steps in growths:
            peaks = [small_peak]
            for larger in steps or ():
                sizes = []
                for candidate in candidates:
                    outcome = self._try(*candidate, larger)
                    if outcome and outcome.failing.any():
                        return self._confirmation(self._narrowed(outcome, candidate, None, larger), larger)
                    sizes += [outcome.operand.abs().max().item()] if outcome and outcome.usable.any() else []
                peaks.append(max(sizes, default=0))
            if steps is None:
                doubt = "it is right at small sizes, and no larger ones were found to fit"
            elif peaks[-1] > GROWTH * peaks[-2]:
                doubt = "it is right at the sizes that were tried, but the operand grows with them"
        assumptions = described(self._judge.sliced, layout, self._judge.precision)
        if doubt:
            return Trial("inconclusive", None, doubt, assumptions=assumptions)
        lengths = [length for steps in growths if steps for form in steps[-1].values() for length in form.shape]
        assumptions += [f"longer axes behave like those tried, of up to {max(lengths)}"] if lengths else []
        return Trial("dismissed", None, "value and gradient are right on every input", assumptions=assumptions)

    def _plan(self, rank: int) -> Iterator[tuple[Recipe, tuple[float, ...]]]:
        """What to try, the likeliest to fail first."""
        masks = list(islice(product(range(len(_MASKS)), repeat=len(self._masks)), MAX_MASK_CHOICES))
        count = len(self._values)
        if not count:
            yield from ((Recipe(_ONES, (), each), (1,)) for each in masks)
            return

        def one_apart(one: Scale, rest: Scale) -> list[tuple[Scale, ...]]:
            return [tuple(one if at == apart else rest for at in range(count)) for apart in range(count)]

        all_up, all_down = (_UP,) * count, (_DOWN,) * count
        plain = [(_ONES, all_up), (_ONES, all_down), (_OWN_NOISE, all_up)]
        mixed = [(_ONES, each) for each in one_apart(_DOWN, _UP)] + [(_SAME_NOISE, all_up)]
        thorough = [Recipe(*each, masks[0]) for each in plain + mixed * (count > 1)]
        yield from product(thorough, LADDERS)
        yield from product((Recipe(*each, other) for other in masks[1:] for each in plain), [(*SHORT_LADDER, 0)])
        alone = (each for one in (_UP, _DOWN) for rest in (_STILL, _ZERO) for each in one_apart(one, rest))
        brief = [Recipe(_ONES, each, masks[0]) for each in alone if count > 1]
        for kind, axis in product(("halves", "spike", "signs"), range(-1, -rank - 1, -1)):
            brief += [Recipe((kind, axis), each, masks[0]) for each in (all_up, all_down)]
            for only, against in enumerate(one_apart(_UP, _DOWN) if count > 1 else ()):
                brief += [Recipe((kind, axis), each, masks[0], only) for each in (all_up, against)]
        yield from product(brief, [SHORT_LADDER])

    def _steered_plan(self, layout: Layout) -> Iterator[tuple[Recipe, tuple[float, ...]]]:
        """No fixed pattern knows which element the code will pick, but its gradient does."""
        judge, all_up = self._judge, (_UP,) * len(self._values)
        mask_choices = dict.fromkeys((each,) * len(self._masks) for each in (0, len(_MASKS) - 1))
        for masks, one_index in product(mask_choices, {False, bool(judge.sliced.with_role("index", "classes"))}):
            start = Recipe(_OWN_NOISE, all_up, masks, one_index=one_index)
            for signs in steered(judge, self._inputs(start, 1, layout, judge.precision), self._values):
                self._steered.append(signs)
                yield start._replace(pattern=("steered", len(self._steered) - 1)), LADDERS[0]

    def _climb(self, recipe: Recipe, ladder: tuple[float, ...], layout: Layout) -> Outcome | None:
        """The first failure on the ladder, narrowed down towards the rung before it."""
        for rung, magnitude in enumerate(ladder):
            if found := self._failure(recipe, magnitude, layout):
                return self._narrowed(found, (recipe, magnitude), ladder[rung - 1] if rung else None, layout)
        return None

    def _narrowed(self, found: Outcome, candidate: Candidate, passing: float | None, layout: Layout) -> Outcome:
        recipe, failing = candidate
        if passing is None:
            passing = min(failing, 1) / 64
            if self._failure(recipe, passing, layout):
                return found
        for _ in range(BISECTIONS if failing else 0):
            middle = math.sqrt(passing * failing)
            if milder := self._failure(recipe, middle, layout):
                found, failing = milder, middle
            else:
                passing = middle
        return found

    def _failure(self, recipe: Recipe, magnitude: float, layout: Layout) -> Outcome | None:
        outcome = self._try(recipe, magnitude, layout)
        return outcome if outcome and outcome.failing.any() else None

    def _try(self, recipe: Recipe, magnitude: float, layout: Layout) -> Outcome | None:
        outcome = self._judge.compare(self._inputs(recipe, magnitude, layout, self._judge.precision))
        if not outcome.operand.numel():  # A mask has selected nothing.
            return None
        self.operand.include(outcome.operand, magnitude)
        self._is_undefined |= outcome.is_undefined
        for name, value in () if self._is_grown(layout) else outcome.cuts.items():
            for part in value if isinstance(value, tuple) else [value]:
                self.cuts[name].include(torch.as_tensor(part), magnitude)
        if outcome.usable.any():
            operand = outcome.operand.detach()
            ends = {"highest": operand.max(), "lowest": -operand.min(), "smallest": -operand.abs().min()}
            for end, size in ends.items():
                if end not in self._extremes or size.item() > self._extremes[end][0]:
                    self._extremes[end] = size.item(), (recipe, magnitude)
        return outcome

    def _is_grown(self, layout: Layout) -> bool:
        return any(form.shape != self._benign[name].shape for name, form in layout.items())

    def _inputs(self, recipe: Recipe, magnitude: float, layout: Layout, precision: str) -> Inputs:
        def tile(each: dict[str, Any], shape: tuple[int, ...]) -> torch.Tensor:
            if each["name"] in self._masks:
                position = self._masks.index(each["name"])
                cycle = _MASKS[recipe.masks[position]]
                flags = along(-1, shape, cycle) if cycle else _pattern(*_OWN_NOISE, position, shape).gt(0).float()
                return as_role(flags, each, precision)
            position = self._values.index(each["name"])
            factor, constant = recipe.scales[position]
            kind, setting = recipe.pattern if recipe.only in (None, position) else _ONES
            if kind == "steered":
                return repeated(self._steered[setting][each["name"]], shape) * magnitude
            return _pattern(kind, setting, position, shape) * (factor * magnitude + constant)

        device = self._judge.machine.device
        inputs = tiled_inputs(
            self._judge.sliced, layout, tile, precision, device, self._is_grown(layout), recipe.one_index
        )
        for name in self._values:
            inputs[name].requires_grad_(inputs[name].is_floating_point())
        return inputs

    def _confirmation(self, outcome: Outcome, layout: Layout) -> Trial:
        ordinary = Recipe(_OWN_NOISE, (_UP,) * len(self._values), (len(_MASKS) - 1,) * len(self._masks))
        trial = self._judge.confirmation(outcome, 0, self._inputs(ordinary, 1, self._benign, "fp32"))
        return trial._replace(assumptions=described(self._judge.sliced, layout, self._judge.precision))


@cache
def _pattern(kind: str, setting: int, position: int, shape: tuple[int, ...]) -> torch.Tensor:
    """The setting is an axis or, for noise, whether each input gets its own."""
    if kind == "noise":
        return torch.rand(shape, generator=torch.Generator().manual_seed(setting * position)) * 2 - 1
    if kind == "halves" and len(shape) >= -setting:
        return along(setting, shape, [1.0 if 2 * at < shape[setting] else -1.0 for at in range(shape[setting])])
    return along(setting, shape, _CYCLES[kind]) if kind in _CYCLES else torch.ones(())
