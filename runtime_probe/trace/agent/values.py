"""The agent's records: a tensor's contents at one time, and the operation that made them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from .messages import Moment, Operand, Site, Where
from .places import Place

if TYPE_CHECKING:
    from .blame import Trouble


@dataclass(slots=True, eq=False)
class Value:
    """It links to its operation only where it is in trouble, so that history can be freed."""

    dtype: torch.dtype
    shape: torch.Size
    fills_storage: bool
    low: float = 0.0
    high: float = 0.0
    digest: int | None = None
    is_rechecked: bool = False
    offset: int = -1
    """In the journal."""
    trouble: Trouble | None = None
    left_fp16: tuple[Operation, Operand] | None = None
    """Where it first grew beyond the range of fp16."""

    @property
    def is_nan(self) -> bool:
        return math.isnan(self.low)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def data(self) -> Operand:
        return {"dtype": dtype_name(self.dtype), "shape": list(self.shape), "low": self.low, "high": self.high}


@dataclass(slots=True, eq=False)
class Operation:
    name: str
    place: Place
    step: int
    operands: list[Value]
    constants: list[Any]
    """The arguments that are not tensors."""
    weights: list[Value]
    random: bool = False
    site: Site | None = None
    note: str | None = None

    @property
    def numbers(self) -> list[float]:
        return [each for each in self.constants if type(each) is float or (type(each) is int and abs(each) > 65504)]

    def where(self) -> Where:
        return {"operator": self.name, "stack": list(self.place.stack), "node": self.place.node}

    def moment(self, result: Operand) -> Moment:
        return {
            **self.where(),
            "module": self.place.module,
            "step": self.step,
            "operands": [operand.data() for operand in self.operands],
            "numbers": self.numbers,
            "result": result,
            "note": self.note,
        }


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
