"""Writes an operation from the table as a step, and says what each of its operands has to be."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from trainlint.api import (
    FLOATS,
    Call,
    Constant,
    Items,
    Operation,
    Operator,
    Value,
    called,
    constant,
    constants,
    contents,
    dtype_operand,
    fill_of,
    kind,
    known,
    number,
    operation,
    origin,
    spelling,
    strip,
    terms,
    words,
)

from . import unknowns
from .program import Kind, literal
from .spelling import IRRELEVANT, written
from .wants import WANTS, Want

if TYPE_CHECKING:
    from .slicer import Slicer

_LOGICAL = words("invert logical_not logical_and logical_or xor")
_FILLS = words("masked_fill setitem")
_GUARDS = known.CLAMPS | _FILLS | words("nan_to_num maximum minimum hardtanh")
_RAISING_FILLS = words("masked_fill fill full full_like new_full")
_SUMS = words("sum cumsum norm logsumexp prod")
_NOT_RUN = words("empty empty_like new_empty randint randperm rand rand_like randn randn_like parameter finfo iinfo")


def can_run(slicer: Slicer, found: Operation) -> bool:
    if found.name == "getitem":
        is_a_key = isinstance(constants(found["index"], None)[0], str)
        if list(contents(found.input)) and not isinstance(slicer.way.source(found.input), Items):
            return False
        is_a_setting = unknowns.is_a_number(slicer.way.source(found.input))
        return not is_a_key and (not is_a_setting or slicer.gives_parts(found.input))
    if (called(found.value) or "").startswith("einops."):
        return found.name in known.LAYOUT
    if found.name in _NOT_RUN or found.name not in known.OPERATIONS or found.library == "numpy":
        return False
    if found.name == "setitem" and isinstance(strip(found.input, {"setitem"}), Items):
        return False
    if found.name == "from_numpy" and not operation(found.input, "numpy"):
        return False
    if found.name == "add" and slicer.above_a_mark and _has_a_learned_term(slicer, found):
        return False
    if found.name in unknowns.UNIFORM and unknowns.may_be_filled_unseen(found.value):
        return False
    if found.name == "buffer" and operation(found.input, *unknowns.UNIFORM):
        return False  # Statistics start so.
    if found.name in ("cat", "stack"):
        return isinstance(slicer.way.source(found["tensors"]), Items | Operator)
    return found.complete or "*" in known.OPERANDS[found.name]


def _has_a_learned_term(slicer: Slicer, total: Operation) -> bool:
    """Such a sum can be anything, whatever its other terms are."""
    parts = (strip(term, known.LAYOUT | {"dropout"}) for _, term in terms(total.value))
    return any(
        isinstance(each, Call) and not operation(each, "parameter") and unknowns.is_learned(each) for each in parts
    )


def step(slicer: Slicer, found: Operation, given: Mapping[str, str], want: Want = "tensor") -> str:
    """Runs the operation, with the given code for some of its operands."""
    name, cast_to = found.name, dtype_operand(found)
    is_a_move = name in ("to", "type") and cast_to is None
    if (
        is_a_move
        or name in known.COPIES - {"detach"}
        or name in ("buffer", "parameter")
        or (called(found.value) or "").startswith("einops.")
        or "dropout" in name
    ):
        return _passed_on(slicer, found, given.get("input") or given.get("data") or slicer.code(found.input))
    if name in ("size", "dim", "numel"):
        axis = slicer.code(found["dim"], "axis") if "dim" in found.operands else ""
        return slicer.let(found.value, f"{slicer.for_its_shape(found.input)}.{name}({axis})", "measure")
    if slicer.tames_fills and name in _RAISING_FILLS and (fill := fill_of(found, FLOATS["float16"].max + 1)):
        key = next(key for key, each in found.operands.items() if each is fill.constant)
        given = {key: literal(math.copysign(1e4, fill.amounts()[0])), **given}
    operands = {
        key: given.get(key) or _operand(slicer, found, key, each, want)
        for key, each in found.operands.items()
        if key not in IRRELEVANT
    }
    rest = [slicer.code(cast_to, "dtype")] if cast_to in found.rest and cast_to else _rest(slicer, found)
    variable = slicer.let(found.value, written(found, operands, rest), *_kind(found, operands))
    if name in ("softmax", "sum", "mean"):
        slicer.program.steps[variable].axes = operands.get("dim", "-1" if name == "softmax" else "None")
    return variable


def _passed_on(slicer: Slicer, found: Operation, tensor: str) -> str:
    if found.name in ("buffer", "parameter"):
        held = slicer.program.input("dtype", "dtype", "the model's dtype", dtypes=unknowns.dtypes_of(found.value))
        return slicer.let(found.value, f"{tensor}.to({held})", "cast", tensor)
    if (called(found.value) or "").startswith("einops."):
        return slicer.let(found.value, tensor, "dropout", tensor)
    return slicer.let(found.value, tensor, "dropout", tensor) if "dropout" in found.name else tensor


def _operand(slicer: Slicer, found: Operation, key: str, operand: Value, want: Want) -> str:
    name = found.name
    if key == "index" and name in ("getitem", "setitem"):
        return index(slicer, operand)
    if (key == "input" and name in known.LIKE_CONSTRUCTORS) or (key == "other" and name in known.LAYOUT):
        return slicer.for_its_dtype(operand) if key == "input" else slicer.for_its_shape(operand)
    if key == "other" and name == "type_as":
        return slicer.for_its_dtype(operand)
    if want == "index" and name in words("add sub mul floordiv mod tensor as_tensor") and key != "dtype":
        return slicer.code(operand, want)
    if name == "add" and slicer.tames_fills and not slicer.above_a_mark and not operation(operand):
        return slicer.code(operand, "term")
    if name in _LOGICAL or name == "bool":
        return slicer.code(operand, "condition")
    if key == "target" and name in known.TOKEN_LOSSES:
        return slicer.code(operand, "classes")
    if key == "input" and want in ("classes", "index") and name in known.SAME_ELEMENTS | _FILLS:
        return slicer.code(operand, want)
    if isinstance(found.value, Operator) or found.library == "python":
        if name == "neg" and want == "limit":
            return slicer.code(operand, want)
        if want in ("size", "length", "axis") or name == "getitem":
            return slicer.code(operand, want if want in ("size", "length", "axis", "classes", "index") else "tensor")
        if key != "input" or name != "setitem":
            return slicer.code(operand, "factor" if name in ("mul", "div", "pow", "neg") or found.library else "bound")
    if key == "dim" and name in ("max", "min") and number(operand) is None and "dim" not in spelling(operand):
        return slicer.code(operand, "bound")
    if name == "where" and key != "condition":
        return slicer.code(operand, "bound")
    return slicer.code(operand, WANTS.get(key, "factor" if name in ("mul", "div", "pow") else "any"))


def _rest(slicer: Slicer, found: Operation) -> list[str]:
    if found.name in known.CASTS:
        return []
    want: Want = "tensor" if found.name in known.PRODUCTS else "axis" if found.name in known.TRANSPOSES else "size"
    want = "length" if found.name == "arange" and "positions" in slicer.roles.values() else want
    want = "any" if found.name in ("linspace", "scatter_add", "index_add") else want
    unpacked = found.value.unpacked if isinstance(found.value, Call) else []
    stars = {each.value: each.star for each in getattr(found.value.node, "args", ())}
    given = [each for each in (*found.rest, *unpacked) if stars.get(each.node) != "**"]
    return [stars.get(each.node, "") + slicer.code(each, want) for each in given]


def index(slicer: Slicer, part: Value) -> str:
    source = slicer.way.source(part, enters=False)
    if isinstance(source, Items | Constant) or operation(source, "slice"):
        return slicer.code(part, "index")
    is_a_mask = unknowns.holds_flags(part) or unknowns.holds_flags(strip(part, known.SAME_ELEMENTS))
    return slicer.code(part, "condition" if is_a_mask and kind(part) != "python" else "index")


def _kind(found: Operation, operands: Mapping[str, str]) -> tuple[Kind, str | None]:
    """With what the step gives when it is left out."""
    name, tensor = found.name, operands.get("input") or operands.get("data")
    if name in words("detach item numpy tensor from_numpy") and number(found.input) is None:
        return "cut", tensor
    if name in known.CASTS:
        return "cast", tensor
    if name in known.LAYOUT and name not in ("chunk", "split", "unbind") and kind(found.value) != "python":
        return "layout", tensor
    if name in _GUARDS:
        return "guard", tensor
    if name in ("add", "where") or (
        name in ("max", "min") and "dim" in operands and type(constant(found["dim"])) is not int
    ):
        sides = [key for key in ("input", "other", "dim") if key in operands and not _is_fixed(found[key])]
        if len(sides) == 1:
            return "guard", operands[sides[0]]
    return (
        "test"
        if name in known.COMPARISONS
        else "product"
        if name in known.PRODUCTS
        else "sum"
        if name in _SUMS
        else "",
        None,
    )


def _is_fixed(value: Value) -> bool:
    return number(value) is not None or unknowns.is_a_number(origin(value))
