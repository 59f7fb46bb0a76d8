"""Passes the blame for each non-finite value down from the operation that began it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import torch

from .messages import BATCH, OUTSIDE, PART, PATCH, Failure, Operand
from .operators import FROM_PYTHON
from .values import Operation, Value

FP16_MAX = 65504.0
_serials = count()


@dataclass(frozen=True)
class Trouble:
    serial: int
    source: Operation
    result: Operand
    deliberate: bool
    too_large: tuple[Operation, Operand] | None
    turned_nan: tuple[Operation, Operand] | None = None

    @property
    def constant(self) -> Operation | None:
        """The operation that wrote the constant which overflowed at the source."""
        maker = self.too_large[0] if self.too_large else None
        is_literal = maker and (maker.name == FROM_PYTHON or any(abs(each) > FP16_MAX for each in maker.numbers))
        return maker if is_literal else None

    @property
    def is_singular(self) -> bool:
        """A division by zero, which no loss scale cures."""
        operands = self.source.operands
        divides = self.source.name in ("div", "reciprocal", "rsqrt", "pow", "log") and operands
        return bool(divides) and 0 in (operands[-1].low, operands[-1].high)

    def mark(self, outcome: Literal["non_finite", "harmed"], step: int) -> None:
        # After an accident, the operation that turns the infinity into NaN is a mere victim.
        could_not_mask = self.turned_nan[0] if self.turned_nan and self.deliberate else None
        for operation in (self.source, self.constant, could_not_mask):
            if operation and operation.site and operation.site[outcome] is None:
                operation.site[outcome] = step

    def failure(self, reached: str, step: int) -> Failure:
        return {
            "reached": reached,
            "step": step,
            "source": self.source.moment(self.result),
            "deliberate": self.deliberate,
            "turned_nan": Operation.moment(*self.turned_nan) if self.turned_nan else None,
            "too_large": Operation.moment(*self.too_large) if self.too_large else None,
            "from_constant": self.constant is not None,
        }


def assign(operation: Operation, result: Value) -> None:
    """For a result beyond the range of fp16, once it and the operands have been measured."""
    operands = operation.operands
    if result.is_finite:
        largest = max(operands, key=lambda each: each.magnitude, default=None)
        result.left_fp16 = (largest and largest.left_fp16) or (_without_history(operation), result.data())
        return
    troubled = [(operand, operand.trouble) for operand in operands if operand.trouble]
    if not troubled:
        result.trouble = _begun_by(operation, result)
        return
    # A NaN explains a NaN better than an infinity does, and an accident better than a mask.
    operand, trouble = min(troubled, key=lambda each: (not each[0].is_nan, each[1].deliberate, each[1].serial))
    if operation.name == PATCH:  # What was written last; the rest of a reused buffer is old news.
        operand, trouble = troubled[-1]
    elif result.is_nan and not operand.is_nan:
        trouble = replace(trouble, turned_nan=(operation, result.data()))
    result.trouble = trouble


def _without_history(operation: Operation) -> Operation:
    """Or a value that overflows and is clamped in every step would keep all those steps alive."""
    operands = [replace(each, trouble=None, left_fp16=None) for each in operation.operands]
    return replace(operation, operands=operands, weights=[])


def _begun_by(operation: Operation, result: Value) -> Trouble:
    given = operation.name in (OUTSIDE, PART, BATCH, FROM_PYTHON)
    deliberate = not result.is_nan and (given or any(math.isinf(number) for number in operation.numbers))
    limit = torch.finfo(result.dtype).max
    too_large = next((each.left_fp16 for each in operation.operands if each.magnitude > limit), None)
    trouble = Trouble(next(_serials), operation, result.data(), deliberate, too_large)
    # A gradient that overflows may be a loss scaler's doing, so it counts only once it does harm.
    if not deliberate and not operation.place.node:
        trouble.mark("non_finite", operation.step)
    return trouble
