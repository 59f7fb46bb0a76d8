"""What a logarithm is taken of, past epsilons, `1 - p`, casts and reshapes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from trainlint.facts.dtypes import kind
from trainlint.graph.values import Value, outermost
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.program.constants import number
from trainlint.program.naming import is_named
from trainlint.program.operations import Operation, operation, operation_at, strip
from trainlint.program.origins import present
from trainlint.source.words import words

LOGS = ("log", "log1p")
LARGEST_EPSILON = 1e-3
UNKNOWN_EPSILON = 1e-8
_TRANSPARENT = known.SAME_ELEMENTS - {"detach"} | words("dropout")


@dataclass(frozen=True)
class Logarithm:
    """`log(p)` or, as a complement, `log(1 - p)`, where `inner` computes `p`."""

    log: Operation
    inner: Operation
    complement: bool = False
    epsilon: float = 0
    """What is added or clamped to, to keep the operand from 0."""
    path: tuple[Value, ...] = ()
    """What lies between the two."""
    is_pooled: bool = False
    """Whether that includes an average."""

    @property
    def site(self) -> Value:
        """The logarithm or, where a helper takes it of an argument, the call of that helper."""
        return outermost(self.log.value, self.inner.value.scope.depth)


def logarithm_of(log: Operation, *inner: str) -> Logarithm | None:
    """The first way in which the logarithm's operand is one of the named operations."""
    if log.library not in (None, "torch"):
        return None
    return _search(Logarithm(log, log), log.input, inner, constant=Fraction(log.name == "log1p"), sign=1, budget=12)


def _search(
    so_far: Logarithm, value: Value, inner: tuple[str, ...], constant: Fraction, sign: int, budget: int
) -> Logarithm | None:
    """The logarithm's operand is `constant + sign * value`. As a float, `1 + 1e-24` would lose its epsilon."""
    for step in filter(None, map(operation_at, present(value) if budget else ())):
        here = replace(so_far, path=(*so_far.path, step.value))
        if step.name in inner and step.library in (None, "torch"):
            excess = float(constant - (sign < 0))
            if 0 <= excess <= LARGEST_EPSILON * 1.001:
                return replace(here, inner=step, complement=sign < 0, epsilon=max(so_far.epsilon, excess))
        for state, operand, added, factor in _steps_back(here, step):
            if math.isfinite(added) and (
                found := _search(state, operand, inner, constant + sign * Fraction(added), sign * factor, budget - 1)
            ):
                return found
    return None


def _steps_back(so_far: Logarithm, step: Operation) -> Iterator[tuple[Logarithm, Value, float, int]]:
    if step.name in _TRANSPARENT:
        yield so_far, step.input, 0, 1
    elif step.name != "add" and (pooled := _averaged(step)):
        yield replace(so_far, is_pooled=True), pooled, 0, 1
    elif step.name == "neg":
        yield so_far, step.input, 0, -1
    elif step.name in ("add", "sub") and "alpha" not in step.operands:
        right_sign = 1 if step.name == "add" else -1
        if (right := epsilon_or_number(step["other"])) is not None:
            yield so_far, step.input, right_sign * right, 1
        elif (left := epsilon_or_number(step.input)) is not None:
            yield so_far, step["other"], left, right_sign
    elif step.name in known.CLAMPS:
        floor = epsilon_or_number(step["min"]) if step.get("min") else 0
        if floor is not None and floor <= LARGEST_EPSILON:
            yield replace(so_far, epsilon=max(floor, UNKNOWN_EPSILON)), step.input, 0, 1


def _averaged(step: Operation) -> Value | None:
    """What is averaged over an axis, or with a one-hot vector."""
    if step.name == "add":
        return next(
            (
                step[one]
                for one, other in (("input", "other"), ("other", "input"))
                if operation(strip(step[other], known.CASTS), "one_hot")
            ),
            None,
        )
    total = operation(step.input, "sum", "add") if step.name == "div" and kind(step["other"]) == "python" else None
    return (
        step.input
        if step.name == "mean"
        else (total.input if total.name == "sum" else _averaged(total))
        if total
        else None
    )


def epsilon_or_number(value: Value) -> float | None:
    """An epsilon whose size is set elsewhere is taken to be a usual one."""
    exact = number(value)
    return UNKNOWN_EPSILON if exact is None and is_named(value, names.EPSILON) else exact
