"""Faults in the use of a `GradScaler`."""

from __future__ import annotations

from typing import Any

import torch

from .base import Observation
from .free import World
from .loop import Loop


class Scaled(Loop):
    """A right loop applies the same gradients at any loss scale, whatever else it does to them."""

    scale: float = 2.0**16
    handed_before = 0
    helper: str | None = None
    """A function that was not run, and got the scaler or the optimizer between a backward pass and its step."""

    def arriving(self, gradient: torch.Tensor) -> torch.Tensor:
        self.handed_before = len(World.handed)
        return gradient

    def stepping(self) -> None:
        since = World.handed[self.handed_before :]
        self.helper = next((name for name, each in since if each is self.scaler or each is self.optimizer), self.helper)
        super().stepping()

    def doubt(self) -> str | None:
        return f"`{self.helper}` is not run, and may unscale the gradients" if self.helper else super().doubt()

    def play(self) -> Observation:
        self.train()
        plain = self.again(scale=1.0)
        if len(self.updates) != len(plain.updates) or len(self.updates) < 2:
            return None, "the loop did not make the same whole steps at two loss scales"
        pairs = zip(self.updates, plain.updates, strict=True)
        ratios = [float(one.applied.double().norm() / other.applied.double().norm()) for one, other in pairs]
        for number, ratio in enumerate(ratios, 1):
            if self.is_the_fault(ratio, plain):
                return True, f"step {number} applied a gradient {ratio:.2g} times the correct one"
        if self.control != "cured" and not all(0.98 < each < 1.02 for each in ratios):
            return None, "the steps are wrong in another way than the finding says"
        return False, f"all {len(ratios)} steps were the same as without loss scaling"

    def is_the_fault(self, ratio: float, plain: Any) -> bool:
        raise NotImplementedError


class ScaledStep(Scaled):
    """Cured, the step unscales. Planted, the backward pass is scaled once more, which no unscaling undoes."""

    SIZES = (1e-8, 1.0)

    def arriving(self, gradient: torch.Tensor) -> torch.Tensor:
        return super().arriving(gradient * self.scale if self.control == "planted" else gradient)

    def stepping(self) -> None:
        if self.control == "cured":
            self.model.weight.grad = self.gradient()[None] / self.scale
        super().stepping()

    def is_the_fault(self, ratio: float, plain: Any) -> bool:
        return ratio > 2


class ScaledClip(Scaled):
    """Only the flagged clip acts. Cured, it sees the gradients unscaled. Planted, it sees them scaled once more."""

    least_kept = 1.0
    """The smallest share of a gradient that the clip let through."""

    def noted(self, name: str, value: Any) -> None:
        if name == "clip":
            widening = {"cured": self.scale, "planted": 1 / self.scale, None: 1.0}[self.control]
            before = self.gradient().norm()
            self.last_clip.cut(self.model.weight, widening)
            self.least_kept = min(self.least_kept, float(self.gradient().norm() / before))

    def is_the_fault(self, ratio: float, plain: Any) -> bool:
        return bool(ratio < 0.5 and self.least_kept < 0.5 * plain.least_kept)


class ScaleNotUpdated(Loop):
    """Cured, an update follows the flagged step. Planted, updates do nothing."""

    FORGIVES_A_MISSING_UPDATE = False
    scale = 2.0**16

    def noted(self, name: str, value: Any) -> None:
        if self.control == "cured":
            self.scaler.update()
        elif self.control == "planted":
            self.scaler.owes_update = False

    def play(self) -> Observation:
        try:
            return super().play()
        except RuntimeError as error:
            if "has already been called" not in str(error) and "is being called after step" not in str(error):
                raise
            return True, f"the scaler raises: {error}"
