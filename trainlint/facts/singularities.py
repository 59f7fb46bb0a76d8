"""Operations whose derivative is not finite everywhere, and the epsilons that are meant to guard them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.algebra import is_torch, plain, root_operand, summed
from trainlint.facts.guards import ingredients, is_selected
from trainlint.facts.intervals import interval
from trainlint.graph.values import Call, Element, Value, spelling
from trainlint.library import operations as known
from trainlint.program.constants import number
from trainlint.program.flow import Use, downstream
from trainlint.program.operations import Operation, operation


def singular_operand(found: Operation) -> Value | None:
    """The operand, where it can reach a point at which the operation's derivative is infinite or NaN."""
    if not is_torch(found):
        return None
    operand = found["other"] if found.name == "div" else found.input
    if number(operand) is not None or is_selected(plain(operand)):
        return None
    reach = interval(operand)
    if found.row.singular == "one":
        return operand if reach.low <= -1 or reach.high >= 1 else None
    if found.row.singular == "zero":
        return operand if reach.low <= 0 <= reach.high and not _has_offset(operand) else None
    return (
        operand
        if (root_operand(found) or found.name == "rsqrt") and reach.low <= 0 and not _has_offset(operand)
        else None
    )


def _has_offset(value: Value) -> bool:
    """Something unknown that is added or clamped to is taken for a guard."""
    found = operation(plain(value), "add", "maximum", "max", *known.CLAMPS)
    has_unknown_floor = found is not None and "min" in found.operands and number(found["min"]) is None
    return has_unknown_floor or (found is not None and interval(value).low != 0)


@dataclass(frozen=True)
class Epsilon:
    guard: Operation
    """The addition or the clamp."""
    constant: Value
    guarded: Value
    consumer: Use
    """The logarithm, root or division that the guard is there for."""


def epsilons(found: Operation, below: float) -> Iterator[Epsilon]:
    pairs = [("input", "other"), ("other", "input")] if found.name == "add" else [("input", "min")]
    for guarded, constant in ((found[one], found[other]) for one, other in pairs):
        if 0 < (number(constant) or 0) < below and is_torch(found) and number(guarded) is None:
            later = downstream(found.value, lambda use: use.operation.name in known.LAYOUT | known.COPIES)
            consumer = next(filter(_needs_a_guard, later), None)
            # Most divisors that get an epsilon are far from 0 anyway. A norm, or the maximum of a row, is not.
            is_likely = consumer and (consumer.operation.name != "div" or _is_a_size(guarded))
            if consumer and is_likely and can_be_zero(guarded):
                yield Epsilon(found, constant, guarded, consumer)


def _is_a_size(value: Value) -> bool:
    source = plain(value)
    return bool(
        operation(source.whole, "max") if isinstance(source, Element) else operation(source, "norm", "abs", "amax")
    )


def _needs_a_guard(use: Use) -> bool:
    found = use.operation
    if found.name == "div":
        return use.operand == "other"
    return (
        use.operand == "input"
        and is_torch(found)
        and (found.name in ("log", "log2", "rsqrt") or bool(root_operand(found)))
    )


def can_be_zero(value: Value) -> bool:
    """A sum of exponentials or of probabilities holds a large term."""
    total = summed(value)
    if total is not None and any(
        spelling(part) in ("exp", "softmax", "sigmoid") and isinstance(part, Call)
        for part in ingredients(total, limit=12)
    ):
        return False
    reach = interval(value)
    return reach.low <= 0 <= reach.high
