"""Tells every check of what the run does."""

from __future__ import annotations

from collections.abc import Iterator

from ..messages import Checked
from .broadcast import Broadcast
from .check import Check
from .half_overflow import HalfOverflow
from .incomplete_resume import IncompleteResume
from .learning_rate import LearningRate
from .no_gradient import NoGradient
from .no_update import NoUpdate
from .not_optimized import NotOptimized
from .order import Order
from .partial_load import PartialLoad
from .replicas import Replicas
from .run import Run
from .sample_mixing import SampleMixing
from .stale_gradients import StaleGradients
from .token_targets import TokenTargets
from .wrong_mode import WrongMode

CHECKS = (
    *(NotOptimized, NoGradient, NoUpdate, LearningRate, StaleGradients),
    *(WrongMode, PartialLoad, IncompleteResume, Broadcast, SampleMixing),
    *(TokenTargets, Replicas, HalfOverflow, Order),
)


class Checks:
    def __init__(self, precision: str | None) -> None:
        self.run = Run(precision)
        self._checks = [each(self.run) for each in CHECKS]
        self.of_operators = [each for each in self._checks if type(each).operator is not Check.operator]

    def __iter__(self) -> Iterator[Check]:
        return iter(self._checks)

    def results(self) -> dict[str, Checked]:
        return {each.KIND: each.result() for each in self._checks}

    def event_count(self) -> int:
        return sum(len(each.events) for each in self._checks)
