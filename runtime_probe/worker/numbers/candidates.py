"""The inputs that a search tries: patterns, signs and masks, each at many magnitudes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

import torch

from .calculation import Calculation, Described, Run, Values
from .shapes import Layout
from .tiles import PERIODS, along, repeated

PLAUSIBLE = 1000.0
"""Activations and weights of healthy models stay below this."""
LADDER = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, PLAUSIBLE, 2**-1, 2**-3, 2**-5, 2**-9, 2**-14, 2**-20, 0)
SHORT_LADDER = (1, 16, 256, PLAUSIBLE, 0)
FINE_LADDER = (*(2 ** (each / 4) for each in range(24)), 256, PLAUSIBLE)
BEYOND = (8192, 60000)
FAINT = 1e-3
"""A whole vector that weights decide is not smaller than this."""
MAX_MASK_CHOICES = 64
LARGEST_TILE = 4096
MASKS = ("partly set", "all 0", "all 1", "noise")
_CYCLES = {"signs": (1.0, -1), "spike": (0.0, 1, 0, 0), "partly set": (1.0, 1, 0, 0), "all 0": (0.0,), "all 1": (1.0,)}
_INDICES = ((0.0, 1, 1, 0), (1.0, 0, 1, 0), (0.0,))

Pattern = tuple[str, int]
"""A kind, with an axis or a seed."""
ONES, SAME_NOISE, OWN_NOISE, POSITIVE = ("ones", 0), ("noise", 0), ("noise", 1), ("positive", 1)
Scale = tuple[int, int]
"""A factor of the magnitude, and a constant that is added to it."""
UP, DOWN, STILL, ZERO = (1, 0), (-1, 0), (0, 1), (0, 0)


class Recipe(NamedTuple):
    pattern: Pattern
    scales: tuple[Scale, ...]
    """For each input that holds values."""
    masks: tuple[str, ...]
    only: int | None = None
    """The one input that gets the pattern, where the others are uniform."""
    has_one_index: bool = False


class Candidate(NamedTuple):
    recipe: Recipe
    magnitude: float

    @property
    def has_zeros(self) -> bool:
        return self.recipe.pattern[0] == "spike"

    def strangeness(self, minds_zeros: bool) -> float:
        """0 for ordinary inputs. Exact zeros count as much as values of 30."""
        size = abs(math.log(self.magnitude)) if self.magnitude else math.log(30)
        size = max(size, math.log(31)) if minds_zeros and self.has_zeros else size
        scaled = sum(bool(size and factor) for factor, _ in self.recipe.scales)
        return size + 0.01 * (scaled + sum(each != MASKS[0] for each in self.recipe.masks))


@dataclass
class Candidates:
    calculation: Calculation
    device: str
    steered: list[dict[str, torch.Tensor]] = field(default_factory=list)
    """Patterns that the slice's own gradient chose."""
    not_negative: set[str] = field(default_factory=set)
    keeps_dense: bool = False
    """Whether an input that weights decide has single zeros only."""

    def __post_init__(self) -> None:
        self.values = self.calculation.with_role("values", "probabilities")
        self.masks = self.calculation.with_role("mask", "additive")

    def recipe(self, pattern: Pattern, scale: Scale = UP, mask: str = MASKS[0]) -> Recipe:
        return Recipe(pattern, (scale,) * len(self.values), (mask,) * len(self.masks))

    def _one_apart(self, one: Scale, rest: Scale) -> list[tuple[Scale, ...]]:
        count = len(self.values)
        return [
            tuple(one if at == apart else rest for at in range(count)) for apart in range(count if count > 1 else 0)
        ]

    def likely(self) -> list[Candidate]:
        plain = [
            self.recipe(ONES),
            self.recipe(ONES, DOWN),
            self.recipe(OWN_NOISE),
            self.recipe(("spike", -1), DOWN),
            self.recipe(POSITIVE, DOWN),
        ]
        apart = [*self._one_apart(UP, STILL), *self._one_apart(DOWN, STILL), *self._one_apart(DOWN, (0, -1))]
        alone = (plain[2]._replace(scales=each, only=at) for at, each in enumerate(self._one_apart(UP, STILL)))
        found = _at([*plain, *(plain[0]._replace(scales=each) for each in apart), *alone], LADDER)
        choices = islice(product(MASKS, repeat=len(self.masks)), 1, MAX_MASK_CHOICES)
        return found + _at([each._replace(masks=masks) for masks in choices for each in plain[1:3]], (1, 32, 0))

    def thorough(self, rank: int, constants: Sequence[float]) -> list[Candidate]:
        """A failure may lie just beside a number that the code names."""
        start = self.recipe(ONES)
        apart = [*self._one_apart(DOWN, UP), *self._one_apart(UP, ZERO), *self._one_apart(DOWN, ZERO)]
        recipes = [self.recipe(SAME_NOISE), self.recipe(POSITIVE), *(start._replace(scales=each) for each in apart)]
        for pattern in product(("halves", "spike", "signs"), range(-1, -rank - 1, -1)):
            recipes += [self.recipe(pattern, each) for each in (UP, DOWN)]
            for only, against in enumerate(self._one_apart(UP, DOWN)):
                recipes += [start._replace(pattern=pattern, scales=each, only=only) for each in (start.scales, against)]
        masked = [
            self.recipe(each, scale, mask)
            for mask in MASKS[1:] * bool(self.masks)
            for each, scale in ((ONES, UP), (ONES, DOWN), (OWN_NOISE, UP))
        ]
        near = [abs(each) * share for each in constants if 0 < abs(each) <= PLAUSIBLE for share in (1, 0.99, 1.01)]
        plain = [start, self.recipe(ONES, DOWN)]
        return (
            _at(recipes + masked, SHORT_LADDER)
            + _at(plain, near)
            + _at([self.recipe(("spike", -1)), self.recipe(OWN_NOISE)], FINE_LADDER)
            + _at([*plain, self.recipe(OWN_NOISE)], BEYOND)
        )

    def run_of(self, candidates: Sequence[Candidate], layout: Layout, fixed: Values, are_many: bool) -> Run:
        """The inputs, with a row for each candidate, or else those of the only one."""
        recipes = {recipe: at for at, recipe in enumerate(dict.fromkeys(each.recipe for each in candidates))}
        rows = torch.tensor([recipes[each.recipe] for each in candidates], device="cpu")
        magnitudes = torch.tensor([each.magnitude for each in candidates], device="cpu")
        values, many = dict(fixed), []
        for described in self.calculation.inputs:
            if (name := described["name"]) not in layout:
                continue
            shape, dtype = layout[name]
            if dtype is None or described["role"] == "shape":
                values[name] = shape[0] if dtype is None else torch.zeros(shape, dtype=dtype, device=self.device)
                continue
            tensor = torch.stack([self._pattern(described, each, shape) for each in recipes])[rows]
            if described in self.values:
                scales = torch.tensor([each.scales[self.values.index(described)] for each in recipes], device="cpu")[
                    rows
                ]
                tensor = tensor * (scales[:, 0] * magnitudes + scales[:, 1]).view(-1, *[1] * len(shape))
                if self.keeps_dense and described.get("is_dense"):
                    tensor = tensor.where(tensor.abs() >= FAINT, tensor + _tiled("faint", 1, 0, shape))
            tensor = self._as_held(tensor, described, dtype).to(self.device)
            tensor = tensor if are_many else tensor[0]
            values[name] = tensor.requires_grad_(described in self.values and dtype.is_floating_point)
            many += [name] * are_many
        return Run(values, many)

    def _pattern(self, described: Described, recipe: Recipe, shape: tuple[int, ...]) -> torch.Tensor:
        if described in self.masks:
            at = self.masks.index(described)
            return _tiled(recipe.masks[at], -1, at, shape).gt(0).float()
        if described not in self.values:
            at = 2 if recipe.has_one_index else self.calculation.inputs.index(described) % 2
            return along(-1, shape, _INDICES[at]).expand(shape)
        at = self.values.index(described)
        kind, setting = recipe.pattern if recipe.only in (None, at) else ONES
        if kind == "steered":
            return repeated(self.steered[setting][described["name"]], shape)
        return _tiled(kind, setting, at, shape)

    def _as_held(self, tensor: torch.Tensor, described: Described, dtype: torch.dtype) -> torch.Tensor:
        if described["role"] == "probabilities":
            tensor = tensor.softmax(-1)
        elif described["role"] == "additive" and dtype.is_floating_point:
            tensor = tensor.double() * torch.finfo(dtype).min
        elif described["role"] == "values":
            if described["high"] <= 0 or described["low"] >= 0 or described["name"] in self.not_negative:
                tensor = tensor.abs() * (-1 if described["high"] <= 0 else 1)
            tensor = tensor.clamp(max(described["low"], -BEYOND[-1]), min(described["high"], BEYOND[-1]))
        return tensor.to(dtype)


def _at(recipes: Sequence[Recipe], magnitudes: Sequence[float]) -> list[Candidate]:
    def each_of(recipe: Recipe) -> Iterator[Candidate]:
        return (Candidate(recipe, each) for each in (magnitudes if recipe.scales else magnitudes[:1]))

    return list(dict.fromkeys(each for recipe in recipes for each in each_of(recipe)))


@lru_cache(maxsize=512)
def _tiled(kind: str, setting: int, position: int, shape: tuple[int, ...]) -> torch.Tensor:
    """The setting is an axis or, for noise, whether each input gets its own."""
    small = shape if math.prod(shape) <= LARGEST_TILE else tuple(min(each, PERIODS[-1]) for each in shape)
    if kind in ("noise", "positive", "faint"):
        noise = torch.rand(small, generator=torch.Generator().manual_seed(abs(setting) * position), device="cpu")
        tile = noise * 2 - 1 if kind == "noise" else noise / 2 + 0.25 if kind == "positive" else (noise + 2) * FAINT
        tile.view(-1)[0] *= kind != "faint"
    elif kind == "halves" and len(shape) >= -setting:
        tile = along(setting, small, [1.0 if 2 * at < small[setting] else -1.0 for at in range(small[setting])])
    else:
        tile = along(setting, small, _CYCLES[kind]) if kind in _CYCLES else torch.ones((), device="cpu")
    return repeated(tile.expand(small), shape)
