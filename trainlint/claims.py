"""What a finding asserts, in a form that the probe can test. Each kind has one experiment."""

from __future__ import annotations

from dataclasses import dataclass

from trainlint.analysis.determinism import Determinism, Kernel
from trainlint.analysis.flow import Use
from trainlint.analysis.masks import Fill
from trainlint.analysis.operations import Operation
from trainlint.analysis.run import Run
from trainlint.analysis.tokens import Alignment
from trainlint.analysis.values import Call, Value


@dataclass(frozen=True)
class Unstable:
    """For some `operand`, the result or its gradient departs from the stable form."""

    result: Value
    operand: Value
    stable_form: str
    """An expression in `x` and `torch`."""


@dataclass(frozen=True)
class Overflows:
    """The fill's constant raises or turns infinite on its way along the path."""

    fill: Fill
    path: list[Use]


@dataclass(frozen=True)
class Misaligned:
    """The loss trains positions towards another token than the next."""

    loss: Operation
    alignment: Alignment


@dataclass(frozen=True)
class RunsDiffer:
    """Two starts of the script get different seeds, or a different order from the loader."""

    run: Run
    loader: Call | None


@dataclass(frozen=True)
class KernelDiffers:
    """Under the run's settings, a kernel gives different gradients for equal inputs."""

    run: Run
    kernel: Kernel
    asked: Determinism


Claim = Unstable | Overflows | Misaligned | RunsDiffer | KernelDiffers
