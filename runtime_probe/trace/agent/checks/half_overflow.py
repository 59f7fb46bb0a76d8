"""With `--precision`: a real tensor of the forward pass would not fit fp16."""

from __future__ import annotations

import heapq

import torch

from ..blame import FP16_MAX
from ..messages import Checked
from ..operators import LOWERED
from ..values import Operation, Value
from .check import Check
from .run import Run

MASK = -1e30
"""Below this lies `finfo(dtype).min`, which would shrink with the dtype."""
CLOSEST = 3


class HalfOverflow(Check):
    KIND = "half-overflow"
    NEEDS = "it needs --precision"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.wants_values = run.precision in ("fp16", "amp-fp16")
        self._peaks: dict[str, float] = {}
        if run.precision:
            self.not_checked = "no matrix product or convolution was watched" if self.wants_values else None

    def measured(self, operation: Operation, result: Value) -> None:
        if operation.place.node or not operation.place.stack:
            return
        # In a run in fp32, a cast to fp32 leaves no trace, so little else is known to be in half.
        if operation.name in LOWERED:
            values = [*operation.operands, result]
        elif operation.name.startswith("_scaled_dot_product"):
            values = operation.operands[:3]
        elif result.dtype is torch.bfloat16 or (operation.name == "add" and self.run.precision == "fp16"):
            values = [result] if result.low > -FP16_MAX or result.high > FP16_MAX else []  # Or it is a mask.
        else:
            return
        peak = max((max(each.high, -each.low * (each.low > MASK)) for each in values if each.is_finite), default=0)
        layer = operation.place.module or "the script"
        self.has_looked()
        self._peaks[layer] = max(peak, self._peaks.get(layer, 0))
        if peak > FP16_MAX and not self.events:  # What follows is its echo.
            message = (
                f"in {self.run.precision}, {operation.name} in {layer} would overflow: it meets {peak:,.0f}, and fp16 "
                f"ends at {FP16_MAX:,.0f}; train in bf16, or keep this layer in fp32"
            )
            self.report("first", list(operation.place.stack), message)

    def result(self) -> Checked:
        return {**super().result(), "peaks": heapq.nlargest(CLOSEST, self._peaks.items(), key=lambda each: each[1])}
