"""How numbers, tensors and operators are written in a report."""

from __future__ import annotations

import math

from trainlint.api import SHORT_NAMES

from .agent.messages import Operand, Where

PLAIN_NAMES = {"_to_copy": "the cast", "lift_fresh": "torch.tensor", "scalar_tensor": "the constant"}


def dtype_text(dtype: str) -> str:
    return SHORT_NAMES.get(dtype, dtype)


def number_text(number: float) -> str:
    return f"{number:.5g}" if 1000 <= abs(number) < 1e5 else f"{number:.3g}".replace("e+", "e")


def range_text(low: float, high: float) -> str:
    if math.isnan(low) or low > high:
        return "NaN"
    return number_text(low) if low == high else f"{number_text(low)} to {number_text(high)}"


def operand_text(operand: Operand) -> str:
    return f"{dtype_text(operand['dtype'])}{operand['shape']} {range_text(operand['low'], operand['high'])}"


def operator_text(where: Where) -> str:
    name = PLAIN_NAMES.get(where["operator"], where["operator"].lstrip("_"))
    node = where["node"]
    return f"{name} in {node.rpartition('::')[2]}" if node and node != name else name
