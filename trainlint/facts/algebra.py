"""The shapes that formulas take, however they are written."""

from __future__ import annotations

import math
from collections.abc import Iterator

from trainlint.facts.dtypes import kind
from trainlint.facts.intervals import interval, is_maximum, is_unit_vector
from trainlint.graph.values import Call, Value, spelling
from trainlint.library import operations as known
from trainlint.library import packages
from trainlint.program.constants import number
from trainlint.program.imports import packages_used
from trainlint.program.operations import Operation, operation, operation_at, strip
from trainlint.program.origins import identity, origin, present, resolve

EXP_OVERFLOWS_HALF, EXP_OVERFLOWS_SINGLE = 11.0, 88.0
_KEEP_VALUES = known.SAME_ELEMENTS - {"detach"}


def plain(value: Value) -> Value:
    """Past casts, copies and reshapes."""
    return strip(value, _KEEP_VALUES)


def same_tensor(one: Value, other: Value) -> bool:
    return identity(plain(one)) == identity(plain(other))


def is_torch(found: Operation) -> bool:
    """A method or an operator of an unknown object counts, unless its file knows only another library."""
    if found.library or kind(found.value):
        return kind(found.value) == "tensor"
    used = packages_used(found.value.scope.module)
    if "torch" not in used:
        return used.isdisjoint({"numpy", *packages.OTHER_FRAMEWORKS})
    return "numpy" not in used or "axis" not in getattr(found.value, "keywords", ())


def terms(value: Value, sign: int = 1, depth: int = 0) -> Iterator[tuple[int, Value]]:
    """The summands with their signs."""
    found = operation(value, "add", "sub", "neg") if depth < 8 else None
    if found is None:
        yield sign, origin(value)
    elif found.name == "neg":
        yield from terms(found.input, -sign, depth + 1)
    else:
        yield from terms(found.input, sign, depth + 1)
        yield from terms(found["other"], sign if found.name == "add" else -sign, depth + 1)


def constant_and_rest(value: Value) -> tuple[float, list[tuple[int, Value]]]:
    """The sum of the constant summands, and the other summands."""
    parts = [(sign, term, number(term)) for sign, term in terms(value)]
    rest = [(sign, term) for sign, term, exact in parts if exact is None]
    return sum(sign * exact for sign, _, exact in parts if exact is not None), rest


def log_operand(log: Operation) -> tuple[float, list[tuple[int, Value]]]:
    constant, rest = constant_and_rest(log.input)
    return constant + (log.name == "log1p"), rest


def squared(value: Value) -> Value | None:
    """`x`, where the value is `x ** 2`, `x.square()` or `x * x`."""
    found = operation(value, "square", "pow", "mul")
    if found is None:
        return None
    is_square = number(found["exponent"]) == 2 if found.name == "pow" else found.name == "square"
    return (
        found.input
        if is_square or (found.name == "mul" and identity(found.input) == identity(found["other"]))
        else None
    )


def root_operand(found: Operation) -> Value | None:
    """`x`, where the operation is `sqrt(x)` or a power of `x` between 0 and 1."""
    is_root = found.name == "sqrt" or (found.name == "pow" and 0 < (number(found["exponent"]) or 0) < 1)
    return found.input if is_root else None


def summed(value: Value) -> Value | None:
    """`x`, where the value is a sum or a mean of `x`, by a scatter too."""
    written = resolve(value)
    while (step := operation_at(written)) and step.name in _KEEP_VALUES:
        written = resolve(step.input)
    if isinstance(written, Call) and spelling(written).startswith(("scatter", "segment")) and not operation_at(written):
        return written.argument(0)
    found = operation(plain(value), "sum", "mean")
    return found.input if found else None


def unbounded_exp(value: Value) -> Operation | None:
    """The exponential, where nothing keeps it within fp16's range."""
    found = operation(plain(value), "exp")
    if not found or not is_torch(found) or interval(found.input).high <= EXP_OVERFLOWS_HALF:
        return None
    # A shifted or a masked exponent, times a scale that is taken to be positive.
    parts = list(factors(found.input))
    is_tamed = any(
        operation(part, *known.COMPARISONS) or (operation(part, "sub") and interval(part).high <= 0) for part in parts
    )
    _, *later = terms(found.input)
    is_shifted = any(sign < 0 and is_maximum(term) for sign, term in later)
    return None if is_tamed or is_shifted else found


def overflows_only_in_fp16(exp: Operation) -> bool:
    """Its exponent is bounded, or is a cosine over a temperature. bf16 has the range of fp32."""
    scaled = operation(plain(exp.input), "div")
    is_a_cosine = scaled and (interval(scaled.input).within(-1, 1) or any(map(is_unit_vector, factors(scaled.input))))
    high = interval(exp.input).high
    return high <= EXP_OVERFLOWS_SINGLE or bool(is_a_cosine and high == math.inf)


def exponentials_in(value: Value, depth: int = 0) -> Iterator[Operation]:
    """The unbounded exponentials among the value's summands, masked or summed up."""
    for option in present(plain(value)) if depth < 6 else ():
        if found := unbounded_exp(option):
            yield found
        elif inner := summed(option):
            yield from exponentials_in(inner, depth + 1)
        elif step := operation(option, "add", "mul", "setitem", "masked_fill"):
            for operand in (step.input, step.get("other")):
                yield from exponentials_in(operand, depth + 1) if operand else ()


def factors(value: Value, depth: int = 0) -> Iterator[Value]:
    """The value's factors, through sums over an axis and matrix products."""
    source = plain(value)
    found = operation(source, "mul", "matmul", "bmm", "sum", "neg") if depth < 6 else None
    if found is None:
        yield source
        return
    for operand in filter(None, (found.input, found.get("other"))):
        yield from factors(operand, depth + 1)
