"""Which parts of a mask can be computed without guessing at the user's data."""

from __future__ import annotations

import operator
import re

from trainlint.api import (
    UNKNOWN,
    Attribute,
    Element,
    Items,
    Operation,
    Operator,
    Parameter,
    Precision,
    Value,
    constant,
    dtype,
    is_mask,
    kind,
    known,
    number,
    operation,
    operation_at,
    origin,
    present,
    spelling,
    strip,
    words,
)

MAX_DEPTH = 20
LOGICAL = words("invert logical_not logical_and logical_or")
UNIFORM = words("zeros ones full new_zeros new_ones new_full zeros_like ones_like full_like")
JOINS = words("cat stack")
CARVE = JOINS | words("tril triu setitem pad where masked_fill cumsum")
_REARRANGE = (known.LAYOUT - words("rearrange gather index_select masked_select")) | JOINS | {"tril", "triu"}
_MAKE_PATTERNS = _REARRANGE | known.ELEMENTWISE | known.COPIES | known.CASTS | words("setitem cumsum buffer")
_TENSOR_OPERANDS = words("input other condition mask value data tensors exponent end")
_POSITIONS = re.compile(r"(?:^|_)(?:ids?|idxs?|index|indices|tokens?)$", re.IGNORECASE)
_MASKED_VALUES = re.compile(r"^(?!.*mask$).*(?:masked|padded|logit|score)", re.IGNORECASE)
_ONE_POSITION = re.compile(r"(?:^|_)(?:id|idx|index|token)$", re.IGNORECASE)


def measured(value: Value) -> Value | None:
    """`x`, where the value is `x.shape`, `x.size()` or a part of those."""
    source = origin(value)
    if isinstance(source, Element) or (isinstance(source, Operator) and source.name == "getitem"):
        source = origin(source.inputs[0])
    if isinstance(source, Attribute) and source.name == "shape":
        return source.base
    size = operation(source, "size")
    return size.input if size else None


def is_pairwise(found: Operation) -> bool:
    """`torch.max(a, b)`, as opposed to `torch.max(a, dim)`."""
    other = found.get("dim") if found.name in ("max", "min") else None
    return other is not None and number(other) is None and "dim" not in spelling(other)


def is_setting(value: Value) -> bool:
    """A number that the model is built with, or a size: it cannot depend on what a batch holds."""
    source = origin(value)
    if isinstance(source, Parameter):
        is_fixed = source.scope.function is not None and source.scope.function.name == "__init__"
    else:
        is_fixed = isinstance(source, Attribute) and spelling(source.base).endswith(("config", "cfg", "args"))
    return measured(source) is not None or (is_fixed and kind(source) != "tensor")


def is_pattern(value: Value, is_carved: bool = False, depth: int = 0) -> bool:
    """Whether sizes and settings decide every element, as they do in a causal mask or a window.

    A uniform tensor counts only where a pattern is carved from it. On its own it is waiting to be filled.
    """
    options = present(value)
    if len(options) != 1 or depth > MAX_DEPTH:
        return False
    if constant(value) is not UNKNOWN:
        return is_carved or kind(value) != "tensor"
    found = operation_at(options[0])
    if is_setting(options[0]) or (found and found.name in ("arange", "eye") and found.library == "torch"):
        return True
    if not found or found.library == "numpy" or found.name not in _MAKE_PATTERNS or not _has_plain_index(found):
        return False
    parts = (each for operand in tensor_operands(found).values() for each in listed(operand))
    return all(is_pattern(each, is_carved or found.name in CARVE, depth + 1) for each in parts)


def flag_operands(found: Operation) -> dict[str, Value]:
    """The masks that the operation makes a mask of. If those can be any pattern, the result misses none of its own."""
    operands = tensor_operands(found)
    masks = {name: each for name, each in operands.items() if constant(each) is UNKNOWN or kind(each) != "python"}
    if found.name in known.COMPARISONS:
        keeps_flags = tells_flags_apart(found) and is_mask(found.input)
    elif found.name == "sub":
        keeps_flags = number(found.input) == 1
    elif found.name in ("mul", "masked_fill", "setitem", "pad"):
        keeps_flags = all(is_mask(each) or is_pattern(each, found.name in CARVE) for each in masks.values()) and all(
            constant(each) in (0, 1) for name, each in operands.items() if name not in masks
        )
    else:
        keeps_flags = found.name in _REARRANGE | LOGICAL | known.COPIES | known.CASTS
    return masks if keeps_flags and found.library != "numpy" and _has_plain_index(found) else {}


def holds_flags(value: Value, depth: int = 0) -> bool:
    """Stricter than `is_mask`, which `scores.triu()`, `1 - p` and `masked_logits` pass as well."""
    if is_pattern(value, is_carved=True):
        return depth > 0 or is_mask(value)
    source = strip(value, known.SAME_ELEMENTS)
    if not is_mask(value) or depth > MAX_DEPTH:
        return False
    last = operation_at(source)
    if last is None:
        return not _MASKED_VALUES.search(spelling(source))
    if last.name in known.BOOLEAN_RESULTS | LOGICAL | {"one_hot"}:
        return True
    parts = [each for operand in flag_operands(last).values() for each in listed(operand)]
    return bool(parts) and all(holds_flags(each, depth + 1) for each in parts)


def tells_flags_apart(comparison: Operation) -> bool:
    """Whether it gives different answers for 0 and 1."""
    compare, bound = getattr(operator, comparison.name), constant(comparison["other"])
    return isinstance(bound, int | float) and compare(0, bound) != compare(1, bound)


def tensor_operands(found: Operation) -> dict[str, Value]:
    """Those whose elements bear on the result's."""
    names = {"input"} if found.name in known.SAME_ELEMENTS else _TENSOR_OPERANDS
    return {name: each for name, each in found.operands.items() if name in names}


def listed(value: Value) -> list[Value]:
    """The items of a list or a tuple, or else the value alone."""
    source = origin(value)
    return source.items if isinstance(source, Items) else [value]


def is_plain_index(part: Value, writes: bool = False) -> bool:
    """A constant or a slice. An unknown bound may leave a write with nothing or with everything."""
    source = origin(part)
    if isinstance(source, Operator) and source.name == "slice":
        return not writes or all(constant(bound) is not UNKNOWN for bound in source.operands)
    return constant(part) is None or constant(part) is ... or (type(constant(part)) is int and kind(part) == "python")


def is_mask_index(part: Value) -> bool:
    """`padding` selects by flags, and `pad_id` by position, although both are named like a mask."""
    return is_mask(part) and kind(part) != "python" and not is_named_for_positions(part)


def is_named_for_positions(value: Value) -> bool:
    return bool(_POSITIONS.search(spelling(value))) and dtype(value, Precision.FP32) != "bool"


def holds_positions(part: Value) -> bool:
    """Whether a part of an index is neither a constant, nor a slice, nor a mask."""
    return not (is_plain_index(part) or is_mask_index(part))


def is_one_position(part: Value) -> bool:
    is_given = kind(part) is None and isinstance(origin(part), Parameter | Attribute)
    is_number = kind(part) == "python" and not isinstance(origin(part), Items) and not operation(part, "comprehension")
    return is_number or (is_given and bool(_ONE_POSITION.search(spelling(part))))


def selector(found: Operation) -> Value | None:
    """The mask of `x[mask]` or of `x.masked_select(mask)`."""
    if found.name == "getitem":
        return found["index"] if is_mask_index(found["index"]) else None
    return found.get("mask") if found.name == "masked_select" else None


def index_parts(found: Operation) -> list[Value]:
    return listed(found["index"]) if found.name in ("getitem", "setitem") else []


def _has_plain_index(found: Operation) -> bool:
    return all(is_plain_index(part, found.name == "setitem") for part in index_parts(found))
