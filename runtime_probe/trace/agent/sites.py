"""Running totals for each operator at each place. They grow with the code, not with the steps."""

from __future__ import annotations

from math import inf
from typing import Any

from .messages import Site
from .values import Operation, Value, dtype_name


class Sites:
    def __init__(self) -> None:
        self._sites: dict[tuple[Any, ...], Site] = {}

    def note(self, operation: Operation, result: Value | None) -> Site:
        # A division fails by its divisor.
        operands = operation.operands[1:] if operation.name == "div" else operation.operands
        operand = next((each for each in operands if each.dtype.is_floating_point), None)
        if result and not result.dtype.is_floating_point:
            result = None
        place = operation.place
        # Equal stacks are one object, whose id is far cheaper to hash.
        key = id(place.stack), place.node, operation.name, operand and operand.dtype, result and result.dtype
        site = self._sites.get(key)
        if site is None:
            site = self._sites[key] = {
                **operation.where(),
                "input_dtype": dtype_name(operand.dtype) if operand else None,
                "dtype": dtype_name(result.dtype) if result else None,
                "input_range": [inf, -inf],
                "range": [inf, -inf],
                "non_finite": None,
                "harmed": None,
                "error": None,
            }
        for extent, value in ((site["input_range"], operand), (site["range"], result)):
            if value:  # A NaN fails both comparisons.
                if value.low < extent[0]:
                    extent[0] = value.low
                if value.high > extent[1]:
                    extent[1] = value.high
        operation.site = site
        return site

    def data(self) -> list[Site]:
        return list(self._sites.values())
