"""Faults in the gradient that a step applies."""

from __future__ import annotations

from typing import Any

import torch

from .base import Observation
from .loop import Clip, Loop, Update


class StaleGradients(Loop):
    """Cured, the gradients are cleared before the next backward pass. Planted, the last step's come back there."""

    has_stepped = False

    def arriving(self, gradient: torch.Tensor) -> torch.Tensor:
        if self.control == "cured" and self.has_stepped:
            self.model.zero_grad(set_to_none=False)
        if self.control == "planted" and self.has_stepped and self.updates:
            gradient = gradient + self.updates[-1].applied
        self.has_stepped = False
        return gradient

    def stepped(self) -> None:
        self.has_stepped = True

    def fault_in(self, update: Update) -> str | None:
        is_stale = update.applied[torch.stack(update.passes).eq(0).all(0)].any()
        return "also applied earlier batches' gradients" if is_stale else None


class LostGradients(Loop):
    """Cured, the flagged `zero_grad` does nothing. Planted, what it clears stays lost."""

    def train(self) -> None:
        self.cleared: list[torch.Tensor] = []
        for owner in (self.optimizer, self.model):
            vars(owner)["zero_grad"] = self._clear
        super().train()

    def _clear(self, *_: Any, **__: Any) -> None:
        self.before_clearing = self.gradient()
        torch.nn.Module.zero_grad(self.model, set_to_none=False)

    def noted(self, name: str, value: Any) -> None:
        if name == "zero_grad":
            self.cleared = list(self.passes)
            if self.control == "cured":
                self.model.weight.grad = self.before_clearing[None]

    def stepping(self) -> None:
        for lost in self.cleared if self.control == "planted" else ():
            self.model.weight.grad = self.gradient().where(lost == 0, 0)[None]
        self.cleared = []
        super().stepping()

    def fault_in(self, update: Update) -> str | None:
        lost = sum(bool(each.any() and not update.applied[each != 0].any()) for each in update.passes)
        return f"had lost the gradient of {lost} of its {len(update.passes)} backward passes" if lost else None


class UnclippedGradients(Loop):
    """Cured, the flagged clip comes right before the step. Planted, it is the only clip."""

    flagged: Clip | None = None

    def clipping(self, clip: Clip) -> None:
        self.last_clip = clip
        if self.control != "planted":
            clip.cut(self.model.weight)

    def noted(self, name: str, value: Any) -> None:
        if name == "clip":
            self.flagged = self.last_clip
            self.flagged.cut(self.model.weight)

    def stepping(self) -> None:
        if self.control == "cured" and self.flagged:
            self.flagged.cut(self.model.weight)
        super().stepping()

    def fault_in(self, update: Update) -> str | None:
        clipped = torch.zeros_like(self.twin)
        clipped.grad = update.applied.clone()
        if self.flagged:
            self.flagged.cut(clipped)
        excess = float(update.applied.norm() / clipped.grad.norm())
        return f"applied a gradient {excess:.2g} times what the clip allows" if excess > 1.02 else None


class SummedGradients(Loop):
    """Cured, each backward pass gets its share of a mean. Planted, it is multiplied by the number of passes."""

    SIZES = (1e-4, 1e-4)
    count = 1

    def arriving(self, gradient: torch.Tensor) -> torch.Tensor:
        if self.control == "cured":
            return gradient.sign() * self.size / self.count
        return gradient * self.count

    def play(self) -> Observation:
        if self.control:
            self.count = len(self._shares(self.again(control=None).updates))
        self.train()
        shares = self._shares(self.updates)
        if len(shares) > 1 and min(shares) > 0.99:
            return True, f"a step applied the sum of {len(shares)} micro-batches' gradients, not their mean"
        if len(shares) < 2:
            return None, "no step of the run had several micro-batches"
        if not all(0.99 < each * len(shares) < 1.01 for each in shares):
            return None, "a step applied neither the sum nor the mean of its micro-batches' gradients"
        return False, f"a step applied the mean of {len(shares)} micro-batches' gradients"

    def _shares(self, updates: list[Update]) -> list[float]:
        """The weight of each micro-batch in the fullest step."""
        applied, passes = max(updates, key=lambda each: len(each.passes), default=Update(self.twin, []))
        return [float(applied[each != 0].abs().sum()) / self.size for each in passes]


class VanishedGradients(Loop):
    """Cured, the flagged block runs in bf16. Planted, no scaling of the loss reaches the model."""

    SIZES = (1e-8, 1e-10)
    scale = 2.0**16

    def autocast(self, dtype: str) -> Any:
        return torch.autocast(self.twin.device.type, getattr(torch, "bfloat16" if self.control == "cured" else dtype))

    def output(self, batch: torch.Tensor) -> torch.Tensor:
        result = super().output(batch)
        if self.control == "planted" and result.requires_grad:
            result.register_hook(lambda gradient: torch.full_like(gradient, self.size))  # type: ignore[no-untyped-call]
        return result

    def fault_in(self, update: Update) -> str | None:
        reached = torch.stack(update.passes).ne(0).any(0)
        has_vanished = reached.any() and not update.applied[reached].any()
        return f"applied 0 for a gradient of {self.size:g}" if has_vanished else None


class ClippedEarly(Loop):
    """Cured, the flagged clip does nothing. Planted, it follows every backward pass."""

    SIZES = (1e4, 1e4)

    def noted(self, name: str, value: Any) -> None:
        if name == "clip" and self.control != "cured":
            self.last_clip.cut(self.model.weight)
        elif name == "backward pass" and self.control == "planted":
            torch.nn.utils.clip_grad_norm_(self.model.weight, 1)

    def fault_in(self, update: Update) -> str | None:
        shares = [float(update.applied[each != 0].sum() / each.sum()) for each in update.passes if each.any()]
        is_uneven = len(shares) > 1 and shares[-1] > 1.5 * shares[0] > 0
        return (
            f"gave its last micro-batch {shares[-1] / shares[0]:.2g} times the first one's weight"
            if is_uneven
            else None
        )
