"""Steps change few of the weights that have gradients."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import torch

from ..gauges import fetch
from ..messages import Stack
from .check import Check
from .run import Run, Stepper, sample

MIN_STEPS, MAX_PARAMETERS = 3, 32
FEW_IN_HALF, FEW = 0.2, 0.01


@dataclass
class History:
    rate: float = 0
    shares: list[float] = field(default_factory=list)
    """Of the weights that changed, in the first steps at a rate that had stopped rising."""
    is_healthy: bool = False
    before: list[torch.Tensor | None] = field(default_factory=list)


class NoUpdate(Check):
    KIND = "no-update"
    NEEDS = "the run ended within its warm-up, or took too few steps with gradients"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._histories: dict[Stepper, History] = defaultdict(History)

    def before_step(self, stepper: Stepper) -> None:
        history, rate = self._histories[stepper], max(stepper.rates, default=1)
        is_due = stepper.is_examined or (0 < rate <= history.rate and len(history.shares) < MIN_STEPS)
        history.before = [sample(each) for each in _some_of(stepper)] if is_due and not history.is_healthy else []

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        history, rate = self._histories[stepper], max(stepper.rates, default=1)
        is_warming_up, history.rate = not 0 < rate <= history.rate, rate
        counts, dtypes = [], set()
        for parameter, before in zip(_some_of(stepper), history.before, strict=False):
            after, gradient = sample(parameter), sample(parameter.grad)
            if before is not None and after is not None and gradient is not None and before.shape == gradient.shape:
                is_pushed = (gradient != 0) & gradient.isfinite()
                counts += [(is_pushed & (after != before)).sum(), is_pushed.sum()]
                dtypes.add(parameter.dtype)
        history.before, numbers = [], fetch(counts)
        if not (pushed := sum(numbers[1::2])):
            return
        share, is_half = sum(numbers[::2]) / pushed, dtypes <= {torch.float16, torch.bfloat16}
        if share >= (FEW_IN_HALF if is_half else FEW) or _carries_the_rest(stepper):
            history.is_healthy = True
            self.has_looked()
            self.retract(stepper)
        elif not is_warming_up:
            history.shares = sorted([*history.shares, share])[-MIN_STEPS:]
            if len(history.shares) == MIN_STEPS:
                cure = "keep the weights in fp32 and use autocast" if is_half else "raise the rate"
                message = (
                    f"at a rate of {rate:.3g}, a step changes at most {max(history.shares):.0%} of the weights "
                    f"that have gradients, as the rest is lost in rounding; {cure}"
                )
                self.report(stepper, stack, message)


def _some_of(stepper: Stepper) -> list[torch.Tensor]:
    trained = [each for each in stepper.parameters if each.requires_grad]
    return trained[:: (len(trained) // MAX_PARAMETERS) | 1]


def _carries_the_rest(stepper: Stepper) -> bool:
    """With Kahan summation, what rounding loses is added to a later step."""
    states = getattr(stepper.optimizer(), "state", {}).values()
    return any(
        "kahan" in str(key) or "compens" in str(key) for each in states if isinstance(each, dict) for key in each
    )
