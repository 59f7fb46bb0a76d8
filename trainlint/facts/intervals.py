"""The range of a value, in exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from trainlint.graph.memory import query
from trainlint.graph.values import Element, Parameter, Value, spelling
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.program.callers import in_callers
from trainlint.program.constants import number
from trainlint.program.naming import is_named
from trainlint.program.operations import Operation, chain_of, operation, operation_at, strip
from trainlint.program.origins import identity, origin, present
from trainlint.source.words import words

INF = math.inf


class Interval(NamedTuple):
    low: float = -INF
    high: float = INF

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def plus(self, other: Interval) -> Interval:
        low, high = self.low + other.low, self.high + other.high
        return Interval(-INF if math.isnan(low) else low, INF if math.isnan(high) else high)

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0.0 for a in self for b in other]
        return Interval(min(corners), max(corners))

    def reciprocal(self) -> Interval:
        if self.low < 0 < self.high or self.high == 0:
            return ANY
        return Interval(1 / self.high, 1 / self.low if self.low else INF)

    def magnitude(self) -> Interval:
        return Interval(max(self.low, -self.high, 0.0), max(-self.low, self.high))

    def union(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def map(self, rising: Callable[[float], float]) -> Interval:
        return Interval(rising(self.low), rising(self.high))


ANY, UNIT, SIGNED_UNIT, NON_NEGATIVE = Interval(), Interval(0, 1), Interval(-1, 1), Interval(0, INF)


def _exp(x: float) -> float:
    return math.exp(x) if x < 700 else INF


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -INF


_RISING: dict[str, Callable[[float], float]] = {
    "exp": _exp,
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "sqrt": lambda x: math.sqrt(max(x, 0)),
    "tanh": math.tanh,
    "atan": math.atan,
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "relu": lambda x: max(x, 0),
    "softplus": lambda x: max(x, 0) + math.log1p(_exp(-abs(x))),
}
_SAME_RANGE = known.SAME_ELEMENTS - {"bool"} | known.WRAPPERS - {"parameter"} | words("mean amax amin item pos")


@query(unknown=lambda _: ANY)
def interval(value: Value) -> Interval:
    """A parameter is taken at its numeric default, or else at what the project's callers pass."""
    options = present(strip(value, _SAME_RANGE))
    if options != [value]:
        return _of_any(options)
    if (exact := number(value)) is not None:
        return Interval(exact, exact)
    if computed := operation_at(value):
        return _result(computed)
    if spelling(value) in ("pdist", "cdist"):
        return NON_NEGATIVE
    if is_named(value, names.LOG_PROBABILITY):
        return -NON_NEGATIVE
    passed = _of_any(in_callers(value)) if isinstance(value, Parameter) else ANY
    return NON_NEGATIVE if passed == ANY and is_named(value, names.LOSS_VALUE) else passed


def _of_any(values: list[Value]) -> Interval:
    return reduce(Interval.union, [interval(each) for each in values] or [ANY])


def _result(found: Operation) -> Interval:
    name = found.name
    if name in ("sum", "mean") and operation(found.input, "kl_div"):
        return NON_NEGATIVE  # Its terms can be negative, but a divergence cannot.
    if found.row.range:
        return Interval(*found.row.range)
    if name in ("arange", "linspace") and (ends := [number(each) for each in found.rest[:2]]) and None not in ends:
        bounds = [each or 0 for each in ends] + [0] * (len(ends) == 1)
        return Interval(min(bounds), max(bounds))
    if name in ("matmul", "mm", "bmm", "linear", "einsum"):
        factors = found.rest[1:] if name == "einsum" else [found.input, found.get("other") or found["weight"]]
        return SIGNED_UNIT if all(map(is_unit_vector, factors)) and not found.get("bias") else ANY
    if name == "div" and _is_a_cosine(found):
        return SIGNED_UNIT
    x = interval(found.input)
    if name in _RISING:
        return x.map(_RISING[name])
    match name:
        case "neg":
            return -x
        case "abs":
            return x.magnitude()
        case "square":
            return x.magnitude().times(x.magnitude())
        case "sub" if is_maximum(found["other"]):
            return -NON_NEGATIVE
        case "add" | "sub" | "div" | "where" | "masked_fill" | "setitem" if x == ANY:
            return ANY  # Whatever the other operand, which may be costly to follow.
        case "add" | "sub":
            other = interval(found["other"])
            return x.plus(other if name == "add" else -other)
        case "mul":
            same = identity(found.input) == identity(found["other"])
            return x.magnitude().times(x.magnitude()) if same else x.times(interval(found["other"]))
        case "div":
            return x.times(interval(found["other"]).reciprocal())
        case "reciprocal":
            return x.reciprocal()
        case "pow":
            return _power(x, number(found["exponent"]))
        case "sum" | "cumsum":
            return _sum(found, x)
        case "where" | "masked_fill" | "setitem":
            return x.union(interval(found.get("other") or found["value"]))
        case "tril" | "triu" | "dropout":
            return x.union(Interval(0, 0))
    return _bounded(found, x)


def _is_a_cosine(ratio: Operation) -> bool:
    """A product of two tensors, over the product of their norms."""
    norms = [operation(each, "norm") for each in _multiplied(ratio["other"])]
    if len(norms) != 2 or not all(norms):
        return False
    measured = {identity(strip(each.input, known.SAME_ELEMENTS)) for each in norms if each}
    return measured == set(map(identity, _multiplied(ratio.input)))


def _multiplied(value: Value) -> list[Value]:
    product = operation(strip(value, known.SAME_ELEMENTS | {"sum"}), "mul", "matmul", "mm", "bmm", "einsum")
    given = [] if not product else product.rest[1:] if product.name == "einsum" else [product.input, product["other"]]
    return [strip(each, known.SAME_ELEMENTS) for each in given]


def is_maximum(value: Value) -> bool:
    """What is subtracted from scores to shift them."""
    steps = [value, *chain_of(value, known.SAME_ELEMENTS)]
    last = steps[-1].whole if isinstance(steps[-1], Element) else getattr(steps[-1], "base", steps[-1])
    return any(is_named(step, names.MAXIMUM) for step in (*steps, last))


def _bounded(found: Operation, x: Interval) -> Interval:
    floor, ceiling = found.get("min"), found.get("max")
    if found.name in ("max", "min", "maximum", "minimum"):
        other = found.get("other") or found.get("dim")
        if other is None or (found.get("dim") and isinstance(number(other), int)):
            return x
        floor, ceiling = (other, None) if found.name.startswith("max") else (None, other)
    elif found.name == "hardtanh":
        low, high = (interval(found[name]) if found.get(name) else SIGNED_UNIT for name in ("min_val", "max_val"))
        return Interval(low.low, high.high)
    elif found.name not in known.CLAMPS:
        return ANY
    for bound, pick in ((floor, max), (ceiling, min)):
        if bound and present(bound):
            x = Interval(*map(pick, x, interval(bound)))
    return x


def _power(x: Interval, exponent: float | None) -> Interval:
    if exponent is None or exponent <= 0:
        return NON_NEGATIVE if x.low >= 0 else ANY
    base = x.magnitude() if exponent % 2 == 0 else Interval(max(x.low, 0), max(x.high, 0)) if exponent % 1 else x
    return base.map(lambda end: _exp(exponent * _log(end))) if base.low >= 0 else ANY


def _sum(found: Operation, x: Interval) -> Interval:
    terms = operation(found.input, "mul")
    if terms and is_unit_vector(terms.input) and is_unit_vector(terms["other"]):
        return SIGNED_UNIT
    return Interval(x.low if x.low >= 0 else -INF, x.high if x.high <= 0 else INF)


def is_unit_vector(value: Value) -> bool:
    source = operation(strip(value, known.SAME_ELEMENTS))
    if source and source.name == "div":
        length = operation(strip(source["other"], known.SAME_ELEMENTS | known.CLAMPS | {"add"}), "norm")
        return length is not None and origin(length.input) is origin(source.input)
    return source is not None and source.name == "normalize"
