"""Digests of a rank's weights, which trainlint compares with those of the other ranks."""

from __future__ import annotations

import torch

from ..gauges import PLAIN, joint_digest
from ..messages import Checked, Replica, Stack
from .check import Check
from .run import Run, Stepper, sample

MAX_DIGESTS = 32


class Replicas(Check):
    KIND = "replica-drift"
    NEEDS = "only one process trained"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._replicas: dict[Stepper, Replica] = {}

    def before_step(self, stepper: Stepper) -> None:
        if stepper.steps == 1 and torch.distributed.is_available() and torch.distributed.is_initialized():
            self.not_checked = "the ranks do not start from equal weights, as shards of one model do not"
            if all(type(each) in PLAIN for each in stepper.parameters):
                self._replicas[stepper] = {"stack": [], "start": _digest(stepper), "digests": []}

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        if (replica := self._replicas.get(stepper)) and stepper.is_examined:
            replica["stack"] = stack
            replica["digests"].append((self.run.shown_step, _digest(stepper)))
            del replica["digests"][MAX_DIGESTS // 2 : -MAX_DIGESTS // 2]

    def result(self) -> Checked:
        return {**super().result(), "replicas": list(self._replicas.values())}


def _digest(stepper: Stepper) -> int | None:
    return joint_digest(each for each in map(sample, stepper.parameters) if each is not None)
