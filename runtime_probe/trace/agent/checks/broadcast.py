"""A loss compares every prediction with every target."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from ..gauges import is_measurable
from ..messages import Stack
from ..places import Place
from .check import Check
from .run import Run, is_examined

LOSSES = ("mse_loss", "smooth_l1_loss", "huber_loss")
DISTANCES = ("pow", "abs")


class Broadcast(Check):
    KIND = "broadcast"
    NEEDS = "no backward pass was watched"
    wants_operators = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._difference: weakref.ref[torch.UntypedStorage] | None = None

    def backward(self, losses: Sequence[Any], leaves: list[torch.Tensor], stack: Stack) -> None:
        self.has_looked()
        self.wants_operators = is_examined(self.run.step + 1)

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        given: Any = arguments.get("self")
        if name == "sub" and _is_crossed(given, arguments["other"]):
            self._difference = weakref.ref(output.untyped_storage())
        elif (name in LOSSES and _is_crossed(given, arguments["target"], is_a_loss=True)) or (
            name in DISTANCES
            and self._difference
            and is_measurable(given)
            and given.untyped_storage() is self._difference()
        ):
            size = len(arguments["self"])
            message = (
                f"this compares each of {size} predictions with all {size} targets, as shapes [{size}, 1] and [{size}] "
                "are broadcast; squeeze(-1) the one with two axes"
            )
            self.report(repr(place.stack), list(place.stack), message)


def _is_crossed(one: Any, other: Any, is_a_loss: bool = False) -> bool:
    if not (is_measurable(one) and is_measurable(other)):
        return False
    if one.requires_grad + other.requires_grad not in ((1, 2) if is_a_loss else (1,)):  # Or it is no loss, or pairwise.
        return False
    for column, row in ((one, other), (other, one)):
        size = len(column) if column.dim() == 2 else 0
        if size > 1 and column.shape == row.shape == (size, size):  # torch's losses have expanded them.
            if column.stride(1) == 0 and (row.stride(0) == 0 or is_a_loss):
                return True
        elif size > 1 and column.shape == (size, 1) and row.shape == (size,) and not _is_made_a_column(column):
            return True
    return False


def _is_made_a_column(column: torch.Tensor) -> bool:
    """As pairwise code does with a vector."""
    is_unsqueezed = column.grad_fn is not None and column.grad_fn.name().startswith("Unsqueeze")
    return is_unsqueezed or (column._base is not None and column._base.dim() == 1)
