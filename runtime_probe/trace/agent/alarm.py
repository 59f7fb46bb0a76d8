"""Decides which non-finite values did harm, and keeps the first."""

from __future__ import annotations

from .blame import Trouble
from .messages import Failure
from .values import Value


class Alarm:
    def __init__(self) -> None:
        self.failure: Failure | None = None
        self.forgiven = 0
        """Backward passes whose overflow a loss scaler dealt with."""
        self._doubt: tuple[Trouble, str, int] | None = None
        """Harmless if a later backward pass is finite."""
        self._scaled_overflow: tuple[Trouble, str, int] | None = None

    def loss(self, value: Value, step: int) -> None:
        if value.trouble:
            self._sound(value.trouble, "the loss", step)

    def possible_loss(self, value: Value, step: int, inspected: bool) -> None:
        """A scalar that no backward pass may follow, because the script skips it or gives up."""
        if not value.trouble or value.high < 0:  # The minimum of masked scores is -inf.
            return
        if inspected:
            self.loss(value, step)
        else:
            self._doubt = self._doubt or (value.trouble, "the loss", step)

    def gradients(self, named: list[tuple[str, Trouble]], step: int, loss_scale: float | None) -> None:
        troubled = [(trouble, f"the gradient of {name}", step) for name, trouble in named]
        if not troubled:
            self._doubt = self._scaled_overflow = None
            return
        first = min(troubled, key=lambda each: each[0].serial)
        trouble = first[0]
        began_in_forward = trouble.source.site is not None and not trouble.source.place.node
        curable = not (began_in_forward or trouble.is_singular)
        if curable and loss_scale is not None and loss_scale > 1:
            self._scaled_overflow = first
            self.forgiven += 1
        elif curable and loss_scale is None and trouble.result["dtype"] == "float16":
            # Another loss scaler than torch's may be at work.
            self._scaled_overflow, self._doubt = first, self._doubt or first
        else:
            self._sound(*first)

    def weights(self, named: list[tuple[str, Trouble]], step: int) -> None:
        """After an update. Where it used gradients that a scaler should have skipped, those are to blame."""
        for name, trouble in named:
            if not trouble.deliberate or trouble.turned_nan:
                self._sound(*self._scaled_overflow or (trouble, f"the value of {name}", step))
                return

    def finish(self) -> None:
        if self._doubt:
            self._sound(*self._doubt)

    def _sound(self, trouble: Trouble, reached: str, step: int) -> None:
        trouble.mark("harmed", step)
        self.failure = self.failure or trouble.failure(reached, step)
