"""Puts the limit of a dtype in the place of a mask's constant, where nothing depends on that constant."""

from __future__ import annotations

import math
from collections.abc import Sequence

from trainlint.facts.consumers import Consumer, consumers
from trainlint.facts.dtypes import dtype_operand, kind, requested_dtype
from trainlint.facts.guards import ingredients
from trainlint.facts.masks import Fill, carries_fill, is_mask, lowest_fill, path_to_softmax
from trainlint.facts.neighbours import any_file_near
from trainlint.facts.scripting import may_be_scripted
from trainlint.findings.finding import Fix
from trainlint.findings.rewrite.certainty import in_every_call, may_hold_integers, may_not_be_a_tensor
from trainlint.findings.rewrite.edits import Rewrite
from trainlint.graph.values import Attribute, Value, spelling
from trainlint.index.survey import LARGE
from trainlint.library import operations as known
from trainlint.library.precision import Precision
from trainlint.program.constants import constant, constants, named_dtype, number, numbers
from trainlint.program.flow import Use
from trainlint.program.operations import Operation
from trainlint.program.origins import present
from trainlint.source.words import words

_IGNORE_THE_SIZE = known.LIKE_CONSTRUCTORS | words(
    "softmax sigmoid tanh exp relu clamp_min scaled_dot_product_attention size dim numel is is_not print len"
)
_REPAIRS = words("nan_to_num nan_to_num_ isnan")


def limit_fix(fill: Fill, path: Sequence[Use] = ()) -> Fix | None:
    """The limit is that of the dtype at the end of the path, where that can be named at the fill."""
    amount, at = number(fill.constant), fill.operation.value
    if amount is None or at.scope.caller:
        return None
    rewrite = Rewrite(at)
    dtype = _dtype_text(path[-1].operation if path else fill.operation, None if path else fill.filled(), rewrite)
    limit = f"{rewrite.name('torch.finfo')}({dtype}).{'min' if amount < 0 else 'max'}"
    rewrite.replace(fill.constant, limit)
    # People fill integer tensors with integers.
    rewrite.require(dtype and (type(constant(fill.constant)) is float or path or path_to_softmax(fill, [])))
    # The limit of fp64 does not fit a tensor that is built in fp32 and cast later.
    rewrite.require(not (path and at.scope.module.survey.words & {"double", "float64"}))
    fix = rewrite.fix(f"use {limit}")
    # TorchScript has no `finfo`.
    return fix if fix and not _size_matters(fill, path) and not may_be_scripted(at) else None


def _dtype_text(last: Operation, filled: Value | None, rewrite: Rewrite) -> str | None:
    if last.name in known.FIXED_CASTS:
        return rewrite.name(f"torch.{known.FIXED_CASTS[last.name]}")
    asked = dtype_operand(last)
    if asked and last.name != "type_as" and kind(asked) != "tensor":
        return rewrite.text(asked) if _is_a_dtype(asked) else None
    tensor = asked or filled or last.get("input")
    if tensor is None or last.name == "mul":  # A mask may be boolean or integer, and `finfo` takes neither.
        return None
    is_unfit = numbers(tensor) or may_not_be_a_tensor(tensor) or may_hold_integers(tensor)
    return None if is_unfit else rewrite.text(tensor, atom=True) + ".dtype"


def _is_a_dtype(value: Value) -> bool:
    if any(None in constants(context, None) for context in in_every_call(value)):
        return False
    return spelling(value).endswith("dtype") or all(map(named_dtype, present(value)))


def _size_matters(fill: Fill, path: Sequence[Use]) -> bool:
    """The limit is not equal to the old constant, and it overflows where it is scaled, summed or added to another."""
    at = fill.operation.value
    later = consumers(at, _carries)
    names = at.scope.module.survey
    # Filled scores travel through attributes and containers, and a test for them can stand anywhere in the file.
    if later is None or (names.compared & names.large_negatives) - {""}:
        return True
    if number(fill.constant) == -math.inf and any_file_near(at, lambda names: names.words & _REPAIRS):
        return True  # The NaN of a row that is all padding may be turned into zeros on purpose.
    if any(_narrows(each) and each.value.node not in (use.operation.value.node for use in path) for each in later):
        return True
    # What meets its softmax here is returned only to be used as the same mask again.
    is_spent = any(each.operation and each.operation.name == "softmax" for each in later)
    return any(not is_spent if each.is_lost else _depends_on_size(each) for each in later)


def _narrows(consumer: Consumer) -> bool:
    """The limit of fp32 is `-inf` in bf16, where -1e9 fits."""
    found = consumer.operation
    asked = requested_dtype(found, Precision.BF16) if found and found.input is consumer.takes else None
    return asked not in (None, "float32", "float64")


def _uses(consumer: Consumer) -> list[Use]:
    found = consumer.operation
    if found is None:
        return []
    names = [name for name, operand in found.operands.items() if operand is consumer.takes or name == "tensors"]
    return [Use(found, name, consumer.takes, None) for name in names]


def _carries(consumer: Consumer) -> bool:
    is_view = isinstance(consumer.value, Attribute) and consumer.value.name in known.VIEW_ATTRIBUTES
    return is_view or any(carries_fill(use) or use.operation.name == "log_softmax" for use in _uses(consumer))


def _depends_on_size(consumer: Consumer) -> bool:
    found = consumer.operation
    if found is None:
        return not (spelling(consumer.value) in _IGNORE_THE_SIZE | known.DESCRIBE_A_TENSOR or _carries(consumer))
    if found.name in ("add", "sub"):
        return _may_be_a_mask(found["other" if found.input is consumer.takes else "input"])
    only_describes = found.name in known.SAME_ELEMENTS and not _carries(consumer)  # `y.type_as(filled)`
    return not (found.name in _IGNORE_THE_SIZE or only_describes or _carries(consumer))


def _may_be_a_mask(addend: Value) -> bool:
    parts = ingredients(addend, limit=30)
    return is_mask(addend) or bool(lowest_fill(addend)) or any(abs(number(part) or 0) >= LARGE for part in parts)
