"""Large constants that mask scores, followed to the dtype that has to hold them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from trainlint.facts.algebra import is_torch
from trainlint.facts.dtypes import dtype, dtype_operand, kind, overflows, requested_dtype
from trainlint.facts.guards import ingredients
from trainlint.facts.intervals import UNIT, interval
from trainlint.graph.values import Attribute, Items, Parameter, Value
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.library.precision import Precision
from trainlint.program.constants import numbers, reachable
from trainlint.program.flow import Use, downstream, uses
from trainlint.program.naming import is_named
from trainlint.program.operations import Operation, chain_of, operation, operation_at, strip
from trainlint.program.origins import identity, origin, present
from trainlint.source.words import words

FILL_OPERANDS = {
    "masked_fill": ("value",),
    "fill": ("value",),
    "full": ("value",),
    "full_like": ("value",),
    "new_full": ("value",),
    "setitem": ("value",),
    "where": ("input", "other"),
    "mul": ("input", "other"),
}
_CARRY_A_FILL = known.SAME_ELEMENTS | words("add sub cat stack tril triu buffer parameter setitem masked_fill where")


@dataclass(eq=False)
class Fill:
    """An operation that writes a constant into some positions of a tensor."""

    operation: Operation
    constant: Value

    def amounts(self, precision: Precision | None = None) -> list[float]:
        return [each for each in numbers(self.constant, precision) if math.isfinite(each)]

    def filled(self) -> Value | None:
        """The tensor that lends the result its dtype."""
        operands = (self.operation.get(name) for name in ("input", "other"))
        return next((each for each in operands if each and each is not self.constant and not numbers(each)), None)


def infinite_fill(found: Operation) -> Fill | None:
    operands = (found.get(name) for name in FILL_OPERANDS.get(found.name, ()))
    constant = next((each for each in operands if each and numbers(each) == [-math.inf]), None)
    return Fill(found, constant) if constant and found.library in (None, "torch") else None


def lowest_fill(value: Value, depth: int = 0) -> Value | None:
    """The `finfo(...).min` in an additive mask: one that holds that, zeros, and nothing else."""
    for option in present(strip(value, known.SAME_ELEMENTS | {"tril", "triu"})) if depth < 6 else ():
        if isinstance(option, Attribute) and option.name == "min" and operation(option.base, "finfo"):
            return option
        step = operation_at(option)
        if step and step.name in known.SAME_ELEMENTS and (found := lowest_fill(option, depth + 1)):
            return found
        if step is None or step.name not in (*FILL_OPERANDS, "cat", "tensor"):
            continue
        parts = [origin(step[name]) for name in ("input", "other", "value", "data", "tensors") if name in step.operands]
        parts = [item for part in parts for item in (part.items if isinstance(part, Items) else [part])]
        lowest = {part: lowest_fill(part, depth + 1) for part in parts}
        is_like = step.name in ("full_like", "new_full")
        if is_like or all(lowest[part] or numbers(part) == [0] or is_mask(part) for part in parts):
            if found := next(filter(None, lowest.values()), None):
                return found
    return None


def hides_padding(condition: Value) -> bool:
    """Whether the mask marks padding, which can fill a row, rather than a pattern in time, which cannot."""
    parts = list(ingredients(condition, limit=25))
    is_pattern = any(is_named(part, names.TIME_PATTERN) for part in parts)
    is_given = (isinstance(origin(part), Parameter) and is_named(part, names.PADDING_MASK) for part in parts)
    return not is_pattern and any(is_given)


def fill_of(found: Operation, at_least: float) -> Fill | None:
    """The fill, if the operation is one and its constant reaches that magnitude."""
    for name in FILL_OPERANDS.get(found.name, ()):
        constant = found.get(name)
        amounts = [each for each in numbers(constant) if at_least <= abs(each) < math.inf] if constant else []
        if constant and amounts and found.library in (None, "torch"):
            fill = Fill(found, constant)
            return fill if _masks_a_tensor(fill, min(amounts)) else None
    return None


def _masks_a_tensor(fill: Fill, amount: float) -> bool:
    found, filled = fill.operation, fill.filled()
    if amount > 0 and isinstance(amount, int) and found.name != "mul":
        return False  # A sentinel among indices.
    if found.name == "mul":
        subtracted = any(use.name == "sub" and operand == "other" for use, operand, _ in uses(found.value))
        return filled is not None and (amount < 0 or subtracted) and is_mask(filled) and is_torch(found)
    return found.name == "masked_fill" or _is_tensor(found.value)


def _is_tensor(value: Value) -> bool:
    made = kind(value)
    if made:
        return made == "tensor"
    later = downstream(value, lambda use: use.operation.name in _CARRY_A_FILL)
    return any(kind(use.operation.value) == "tensor" and use.operation.name not in known.WRAPPERS for use in later)


def is_mask(value: Value) -> bool:
    """Whether the value holds only zeros and ones, by its making or by its name."""
    steps = [value, *chain_of(value, known.SAME_ELEMENTS)]
    last = operation_at(steps[-1])
    if last and last.name == "sub" and numbers(last.input) == [1]:
        return True
    if last and last.name in (
        "invert",
        "logical_and",
        "logical_or",
        "tril",
        "triu",
        "one_hot",
        *known.BOOLEAN_RESULTS,
    ):
        return True
    is_binary = bool(numbers(value)) and set(numbers(value)) <= {0, 1}
    return any(is_named(step, names.MASK) for step in steps) or (is_binary and interval(value).within(*UNIT))


def carries_fill(use: Use) -> bool:
    """Whether the operation's result still holds the constant."""
    name = use.operation.name
    if name == "mul":
        other = use.operation["other" if use.operand == "input" else "input"]
        return is_mask(other)
    if name in ("add", "sub", "where", "setitem", "cat", "stack"):
        return use.operand in ("input", "other", "value", "tensors")
    return name in _CARRY_A_FILL and use.operand in ("input", "data")


def overflow_path(fill: Fill, precision: Precision) -> list[Use] | None:
    """The steps from the fill to the first tensor too narrow for it: none where that is the filled one."""
    start = fill.operation.value
    amount = max(fill.amounts(precision), key=abs, default=0)
    if not overflows(amount, precision.activations) or not reachable(start, precision):
        return None
    if overflows(amount, dtype(start, precision)):
        return []
    for use in downstream(start, lambda use: carries_fill(use) and reachable(use.operation.value, precision)):
        result = use.operation.value
        if carries_fill(use) and _narrows(use) and reachable(result, precision):
            if overflows(amount, dtype(result, precision)):
                return use.path()
    return None


def _narrows(use: Use) -> bool:
    """Whether the result's dtype owes nothing to this operand."""
    found = use.operation
    if found.name in known.CASTS:
        return found.name in known.FIXED_CASTS or dtype_operand(found) is not None
    return found.name in ("buffer", "parameter") or (found.in_place and use.operand != "input")


def path_to_softmax(fill: Fill, start: list[Use]) -> list[Use]:
    """The path, extended to the softmax that reads it where there is one."""
    last = start[-1].operation.value if start else fill.operation.value
    later = downstream(
        last, lambda use: carries_fill(use) or (use.operation.name in ("mul", "div") and use.operand == "input")
    )
    paths = [use.path() for use in later if use.operation.name in ("softmax", "log_softmax") and use.operand == "input"]
    # Where an optional step adds another mask, the longer way is the one on which a row can be lost.
    return [*start, *max(paths, key=len, default=[])]


def is_upcast(fill: Fill) -> bool:
    """Whether the filled tensor was cast to fp32 on purpose."""
    filled = fill.filled()
    steps = map(operation_at, chain_of(filled, known.SAME_ELEMENTS)) if filled and fill.operation.name != "mul" else ()
    casts = (requested_dtype(step, Precision.FP16) for step in steps if step and step.name in known.CASTS)
    return next(filter(None, casts), None) == "float32"


def can_lose_a_row(fill: Fill, path: list[Use]) -> bool:
    """A silent `-inf` harms only a softmax, and not where the scores themselves pick what is hidden, as in top-k."""
    found, filled = fill.operation, fill.filled()
    test = operation(found.get("condition") or found["index"], *known.COMPARISONS)
    if test and filled and any(identity(side) == identity(filled) for side in test.operands.values()):
        return False
    is_additive = found.name == "mul" or filled is None or bool(path)  # It may well meet its softmax elsewhere.
    return is_additive or bool(path_to_softmax(fill, path))
