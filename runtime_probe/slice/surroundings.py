"""What stands around a flagged value: the tests that guard it, and the later steps that may repair it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import libcst as cst

from trainlint.api import Call, Operation, Operator, Use, Value, called, is_mask, kind, known, operation_at, uses, words

from .operations import step
from .program import Step
from .slicer import Slicer

MAX_STEPS_TO_A_REPAIR = 6
_REPAIRS = known.CLAMPS | words("nan_to_num where masked_fill setitem masked_select maximum minimum")
_LOOKS_ONLY = words("isnan isfinite size dim numel") | known.COMPARISONS | known.LIKE_CONSTRUCTORS


def repairs_after(value: Value) -> list[Use]:
    """The way to the last step that bounds the value or drops a part of it, as far as that is its only way."""
    path: list[Use] = []
    for _ in range(MAX_STEPS_TO_A_REPAIR):
        later = [Use(*each, None) for each in uses(value) if each[0].name not in _LOOKS_ONLY]
        if len(later) != 1 or later[0].operation.name not in known.ELEMENTWISE | known.SAME_ELEMENTS | _REPAIRS:
            break
        if later[0].operation.name == "setitem" and later[0].operand != "input":
            break
        path.append(later[0])
        value = later[0].operation.value
    while path and not _may_repair(path[-1].operation):
        path.pop()
    return path


def _may_repair(found: Operation) -> bool:
    return found.name in _REPAIRS or (found.name == "getitem" and is_mask(found["index"]))


def follow(slicer: Slicer, variable: str, path: Sequence[Use]) -> str:
    """Runs the steps on the way of a value, which the variable holds."""
    for use in path:
        found = operation_at(slicer.way.here(use.operation.value)) or use.operation
        slicer.way.reach(found.value)
        slicer.give(use.value, variable)
        variable = step(slicer, found, {} if use.operand in ("tensors", "rest") else {use.operand: variable})
        slicer.give(found.value, variable)
    return variable


def guard(slicer: Slicer, flagged: Value) -> str | None:
    """A variable that is true for the inputs that pass the branches and assertions before the flagged value."""
    tests = [(region.head, region.kind == "if") for region in slicer.way.regions]
    tests += [(each, True) for each in _assertions(slicer.way.here(flagged))]
    codes = [code for test, holds in tests if (code := _test(slicer, test, holds))]
    return slicer.program.let("passes", Step(" & ".join(codes))) if codes else None


def _assertions(value: Value) -> Iterator[Value]:
    for site in value.call_chain():
        for each in site.scope.values[: site.order]:
            statement = each.place.statement
            if isinstance(statement, cst.Assert) and statement.test is each.node:
                yield each


def _test(slicer: Slicer, test: Value, holds: bool) -> str | None:
    """`None` where it says nothing of the slice's elements."""
    found = slicer.way.source(test, enters=False)
    if isinstance(found, Operator) and found.name == "not":
        return _test(slicer, found.operands[0], not holds)
    if isinstance(found, Operator) and found.name in ("and", "or"):
        parts = [_test(slicer, each, holds) for each in found.operands]
        if (found.name == "and") == holds:
            return " & ".join(filter(None, parts)) or None
        return f"({' | '.join(map(str, parts))})" if all(parts) else None
    if not _reads_elements(slicer, found):
        return None
    return f"{'~' * (not holds)}torch.as_tensor({slicer.code(test, 'any')}).bool().all()"


def _reads_elements(slicer: Slicer, value: Value, depth: int = 0) -> bool:
    source = slicer.way.source(value, enters=False)
    variable = slicer.variable(source) or ""
    if variable in slicer.program.steps or variable in slicer.program.inputs:
        step, given = slicer.program.steps.get(variable), slicer.program.inputs.get(variable, {})
        is_a_number = (step and step.kind == "measure") or given.get("role") in ("size", "setting", "dtype")
        return not is_a_number and kind(source) != "python"
    found = operation_at(source)
    if depth > 6 or (found and found.name in ("is", "is_not", "size", "dim", "numel")):
        return False
    if found:
        return any(_reads_elements(slicer, each, depth + 1) for each in found.operands.values())
    is_a_function = isinstance(source, Call) and called(source) not in (
        "builtins.len",
        "builtins.isinstance",
        "builtins.hasattr",
        "torch.is_tensor",
    )
    return is_a_function and any(_reads_elements(slicer, each, depth + 1) for each in source.inputs[1:])
