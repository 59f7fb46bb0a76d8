"""The rate stays at 0, is negative or not finite, or has a scheduler that never advances."""

from __future__ import annotations

import math
from collections import Counter

from ..messages import Stack
from .check import Check
from .run import Run, Stepper

MIN_STEPS = 5
"""A warm-up starts at exactly 0, and a schedule may end there."""


class LearningRate(Check):
    KIND = "learning-rate"
    NEEDS = f"no optimizer with a rate took {MIN_STEPS} steps"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._at_zero: Counter[Stepper] = Counter()
        self._waiting: dict[Stepper, tuple[Stack, list[float]]] = {}
        """For a scheduler that has not advanced: where it was built, and its rates."""

    def scheduler_step(self, stepper: Stepper, is_first: bool, stack: Stack) -> None:
        if is_first and not stepper.steps:
            self._waiting[stepper] = stack, stepper.rates
        else:
            self._waiting.pop(stepper, None)

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if not (rates := stepper.rates):
            return
        if stepper.steps >= MIN_STEPS:
            self.has_looked()
        if stepper in self._waiting and self._waiting[stepper][1] != rates:
            del self._waiting[stepper]
        for rate in (each for each in rates if not 0 <= each < math.inf):
            self.report(
                (stepper, "range"), stack, f"this step has a rate of {rate:.3g}; keep the schedule at or above 0"
            )
        steps = self._at_zero[stepper] = 0 if any(rates) else self._at_zero[stepper] + 1
        if not steps:
            self.retract(stepper)
        elif steps >= max(MIN_STEPS, stepper.steps / 10):
            cure = "step the scheduler after each optimizer step, and give it the run's real number of steps"
            cure = cure if stepper.schedulers else "set a rate above 0"
            self.report(stepper, stack, f"the rate has been 0 for {steps} steps, so nothing trains; {cure}")

    def finish(self) -> None:
        """Until then, it may be one that advances once an epoch."""
        for stepper, (stack, rates) in self._waiting.items():
            if stepper.steps >= MIN_STEPS and any(rates):
                message = (
                    f"this scheduler never advanced, so all {stepper.steps} steps had a rate of {max(rates):.3g}; "
                    "call its step()"
                )
                self.report(stepper, stack, message)
