"""How near the values that an expression really saw came to the limit of its operators."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainlint.api import FLOATS

from .agent.messages import Site
from .wording import number_text, range_text

WIDTH = 24
SIGMOID_IS_ONE = {"float16": 8.3, "bfloat16": 6.2, "float32": 16.6, "float64": 36.7}
TANH_IS_ONE = {"float16": 4.5, "bfloat16": 3.5, "float32": 9.0, "float64": 19.1}
LIMITED = ("sigmoid", "tanh", "exp", "acos", "asin", "sqrt", "rsqrt", "log", "reciprocal", "div")
"""In a chain of these, the earlier in this list is nearer to the values that the user controls."""


@dataclass(frozen=True)
class Gauge:
    subject: str
    dtype: str
    low: float
    high: float
    limit: float
    is_ceiling: bool

    @property
    def distance(self) -> float:
        """Negative beyond the limit."""
        return self.limit - self.high if self.is_ceiling else self.low - self.limit

    def text(self) -> str:
        seen = f"{self.subject} {range_text(self.low, self.high)}"
        if self.low > self.high:
            return seen
        gap = f"{number_text(abs(self.distance))} {'away' if self.distance > 0 else 'past it'}".removeprefix("inf ")
        return f"{seen}, limit {number_text(self.limit)}, {gap if self.distance else 'reached'}"

    def picture(self) -> str:
        """`#` for the range and `|` for the limit, on a scale that is logarithmic far from 0."""
        if self.low > self.high:
            return ""
        points = [math.asinh(max(-1e39, min(1e39, each)) / 10) for each in (self.low, self.high, self.limit)]
        scale = (WIDTH - 3) / (max(points) - min(points) or 1)
        low, high, limit = (1 + round((each - min(points)) * scale) for each in points)
        cells = ("|" if cell == limit else "#" if low <= cell <= high else "." for cell in range(WIDTH))
        return f"[{''.join(cells)}]"


def gauges(sites: Sequence[Site]) -> list[Gauge]:
    """One for each dtype: of the operator that has a limit, or else of the results against the dtype's own."""
    names = {site["operator"] for site in sites}
    for name in LIMITED:
        ranges = [(site["input_dtype"], site["input_range"]) for site in sites if site["operator"] == name]
        found = [
            _nearest("divisor" if name == "div" else f"{name} of", dtype, low, high, limits)
            for dtype, low, high in _by_dtype(ranges)
            if (limits := _limits(name, dtype, names)) and not (name in ("div", "reciprocal") and low < 0)
        ]
        if found:
            return found
    return [each for each in result_gauges(sites) if each.dtype == "float16"]  # The others' limits are out of reach.


def result_gauges(sites: Sequence[Site]) -> list[Gauge]:
    results = _by_dtype([(site["dtype"], site["range"]) for site in sites])
    return [_nearest("values", dtype, low, high, _ends(FLOATS[dtype].max)) for dtype, low, high in results]


def _limits(name: str, dtype: str, neighbours: set[str]) -> list[tuple[float, bool]]:
    """Each with whether it is a ceiling."""
    overflow, from_one = math.log(FLOATS[dtype].max), "rsub" in neighbours
    match name:
        case "sigmoid":
            return [(SIGMOID_IS_ONE[dtype], True) if from_one else (-overflow, False)]
        case "tanh":
            return _ends(TANH_IS_ONE[dtype]) if from_one else []
        case "exp":
            return [(0.0 if from_one else overflow, True)]
        case "acos" | "asin":
            return _ends(1.0)
    return [(0.0, False)]


def _ends(bound: float) -> list[tuple[float, bool]]:
    return [(bound, True), (-bound, False)]


def _nearest(subject: str, dtype: str, low: float, high: float, limits: list[tuple[float, bool]]) -> Gauge:
    is_negative = -low > high  # Beside a huge limit, both distances round to the same number.
    limit, is_ceiling = limits[-1] if is_negative else limits[0]
    return Gauge(subject, dtype, low, high, limit, is_ceiling)


def _by_dtype(ranges: list[tuple[str | None, list[float]]]) -> Iterator[tuple[str, float, float]]:
    for dtype in FLOATS:
        if own := [extent for each, extent in ranges if each == dtype]:
            yield dtype, min(low for low, _ in own), max(high for _, high in own)
