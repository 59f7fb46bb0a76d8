"""Decides which non-finite values did harm, and keeps the first."""

from __future__ import annotations

from typing import NamedTuple

from .blame import Trouble
from .messages import Failure
from .values import Value


class Harm(NamedTuple):
    trouble: Trouble
    reached: str
    step: int


class Alarm:
    def __init__(self) -> None:
        self.failure: Failure | None = None
        self.forgiven = 0
        """Backward passes whose overflow was left to a GradScaler."""
        self._doubt: Harm | None = None
        """Harmless if a later backward pass is finite."""
        self._tested: tuple[Harm, int] | None = None
        self._scaled_overflow: Harm | None = None

    def possible_loss(self, value: Value, step: int, tested_at_node: int | None) -> None:
        """A scalar that no backward pass may follow, because the script skips the batch or gives up."""
        if not value.trouble or value.high < 0:  # The minimum of masked scores is -inf.
            return
        harm = Harm(value.trouble, "the loss", step)
        if tested_at_node is None:
            self._doubt = self._doubt or harm
        else:
            self._tested = self._tested or (harm, tested_at_node)

    def fatal_operand(self, value: Value, step: int) -> None:
        """Of a loss that refuses what is not finite."""
        if value.trouble:
            self._sound(Harm(value.trouble, "the loss", step))

    def losses(self, values: list[Value], step: int, oldest_node: int) -> None:
        # A graph that is older than the test lives on, so the script only left out a term.
        if self._tested and oldest_node >= self._tested[1]:
            self._sound(self._tested[0])
        self._tested = None
        for value in values:
            if value.trouble:
                self._sound(Harm(value.trouble, "the loss", step))

    def gradients(self, named: list[tuple[str, Trouble]], step: int, loss_scale: float | None) -> None:
        if not named:
            self._doubt = self._scaled_overflow = None
            return
        name, trouble = min(named, key=lambda each: each[1].serial)
        harm = Harm(trouble, f"the gradient of {name}", step)
        began_in_forward = trouble.source.site is not None and not trouble.source.place.node
        curable = not (began_in_forward or trouble.is_singular)
        if curable and loss_scale is not None and loss_scale > 1:
            self._scaled_overflow = harm
            self.forgiven += 1
        elif curable and loss_scale is None and trouble.result["dtype"] == "float16":
            # Another loss scaler than torch's may be at work.
            self._scaled_overflow, self._doubt = harm, self._doubt or harm
        else:
            self._sound(harm)

    def weights(self, named: list[tuple[str, Trouble]], step: int) -> None:
        """After an update. Where it used gradients that a scaler should have skipped, those are to blame."""
        for name, trouble in named:
            if not trouble.deliberate or trouble.turned_nan:
                self._sound(self._scaled_overflow or Harm(trouble, f"the value of {name}", step))
                return

    def finish(self) -> None:
        if harm := self._tested[0] if self._tested else self._doubt:
            self._sound(harm)

    def _sound(self, harm: Harm) -> None:
        harm.trouble.mark("harmed", harm.step)
        self.failure = self.failure or harm.trouble.failure(harm.reached, harm.step)
