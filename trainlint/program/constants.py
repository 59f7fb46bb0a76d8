"""Constants, and the branches that they and the precision decide."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Constant, Items, Operator, Parameter, Region, Value, given_name
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.library.dtypes import DTYPES, FLOATS
from trainlint.library.precision import Precision
from trainlint.program.naming import is_named
from trainlint.program.operations import Operation, operation, operation_at, strip
from trainlint.program.options import option_values
from trainlint.program.origins import alternatives, api, called, origin, resolve

UNKNOWN: Any = object()

_FOLDS: dict[str, Callable[..., object]] = {
    "neg": operator.neg,
    "pos": operator.pos,
    "abs": abs,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": operator.floordiv,
    "pow": lambda base, exponent: (
        base**exponent if abs(exponent) <= 64 and abs(base) < 1e30 else math.pow(base, exponent)
    ),
    "lshift": lambda base, bits: base << bits if bits <= 64 else UNKNOWN,
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
}
_BUILTINS: dict[str, Callable[..., object]] = {"builtins.float": float, "builtins.int": int}
_NAMED = {
    f"{package}.{name}": number
    for package in ("math", "numpy", "torch")
    for name, number in (("inf", math.inf), ("pi", math.pi), ("e", math.e))
}
_FILLED = {"zeros": 0.0, "zeros_like": 0.0, "new_zeros": 0.0, "ones": 1.0, "ones_like": 1.0, "new_ones": 1.0}


def constant(value: Value | None) -> Any:
    """The Python value, if there can be no other; else `UNKNOWN`."""
    options = constants(value, None) if value else ()
    return options[0] if len(options) == 1 else UNKNOWN


def number(value: Value | None, precision: Precision | None = None) -> float | None:
    """The one number that the value is known to take. A parameter's default counts."""
    options = numbers(value, precision) if value else []
    return options[0] if len(options) == 1 else None


def numbers(value: Value, precision: Precision | None = None) -> list[float]:
    return [
        option
        for option in constants(value, precision)
        if type(option) is float or (type(option) is int and abs(option) < 1e308)
    ]


@query(unknown=lambda _: (UNKNOWN,))
def constants(value: Value, precision: Precision | None) -> tuple[Any, ...]:
    """What the value can be, with `UNKNOWN` standing for the rest. A tensor of one repeated number counts."""
    found = [each for option in feasible(value, precision) for each in _constants_of(option, precision)]
    return tuple({(type(each), each): each for each in found}.values()) if len(found) <= 16 else (UNKNOWN,)


def _constants_of(value: Value, precision: Precision | None) -> tuple[Any, ...]:
    match value:
        case Constant():
            return (value.value,)
        case Parameter(default=Value() as default):
            return (*constants(default, precision), UNKNOWN)
        case Attribute(name="min" | "max" | "eps" | "tiny") if info := operation(value.base, "finfo"):
            limits = FLOATS.get(named_dtype(info["dtype"]) or "")
            return (UNKNOWN if not limits else -limits.max if value.name == "min" else getattr(limits, value.name),)
        case Call(arguments=[only]) if convert := _BUILTINS.get(called(value) or ""):
            return _fold(convert, [only], precision, (int, float, str))
    if (options := option_values(value)) is not None:
        return (*options, UNKNOWN)
    if found := operation_at(value):
        return _constants_of_operation(found, precision)
    return (_NAMED.get(api(value) or "", UNKNOWN),)


def _constants_of_operation(found: Operation, precision: Precision | None) -> tuple[Any, ...]:
    if found.name in _FOLDS:
        return _fold(_FOLDS[found.name], list(found.operands.values()), precision, (int, float))
    if found.name in ("full", "full_like", "new_full"):
        return constants(found["value"], precision)
    if found.name in _FILLED:
        return (_FILLED[found.name],)
    if found.name in known.WRAPPERS - {"parameter"} or found.name == "new_tensor":
        data = origin(found["data"])
        return constants(data.items[0] if isinstance(data, Items) and len(data.items) == 1 else data, precision)
    if found.name in known.COPIES | known.CASTS or found.name in ("expand", "expand_as"):
        return tuple(each if type(each) in (int, float) else UNKNOWN for each in constants(found.input, precision))
    return (UNKNOWN,)


def _fold(
    compute: Callable[..., object],
    operands: list[Value],
    precision: Precision | None,
    types: tuple[type, ...],
) -> tuple[Any, ...]:
    options = []
    for operand in reversed(operands):  # The right one is more often a literal, and so is cheaper.
        options.append(constants(operand, precision))
        if options[-1] == (UNKNOWN,):
            return (UNKNOWN,)
    results = []
    for arguments in product(*reversed(options)):
        try:
            result = compute(*arguments) if all(type(argument) in types for argument in arguments) else UNKNOWN
            results.append(result if isinstance(result, int | float) and not math.isnan(result) else UNKNOWN)
        except (ArithmeticError, ValueError, TypeError):
            results.append(UNKNOWN)
    return tuple(results)


def named_dtype(value: Value) -> str | None:
    """The dtype that `torch.float16` and the like name."""
    package, _, name = (api(origin(value)) or "").rpartition(".")
    return DTYPES.get(name) if package in ("torch", "torch.cuda", "numpy", "builtins") else None


def feasible(value: Value, precision: Precision | None) -> list[Value]:
    """The alternatives whose branches can be taken in that precision."""
    return alternatives(value, lambda region: may_enter(region, precision))


def may_enter(region: Region, precision: Precision | None) -> bool:
    return region.kind not in ("if", "else") or truth(region.head, precision) in (None, region.kind == "if")


def reachable(value: Value, precision: Precision | None = None) -> bool:
    return all(may_enter(region, precision) for region in value.regions())


@query(unknown=lambda _: None)
def truth(condition: Value, precision: Precision | None) -> bool | None:
    test = origin(condition)
    if any(map(_may_be_overridden, (test, *test.inputs) if isinstance(test, Operator) else [test])):
        return None
    match test:
        case Constant():
            return bool(test.value)
        case Operator(name="not", operands=[inner]):
            return None if (result := truth(inner, precision)) is None else not result
        case Operator(name="and" | "or"):
            results = {truth(operand, precision) for operand in test.operands}
            decisive = test.name == "or"
            return decisive if decisive in results else None if None in results else not decisive
        case Operator(name="eq" | "is" | "in" | "ne" | "is_not" | "not_in", operands=[left, right]):
            equal = _equal(left, right, precision)
            return None if equal is None else equal == (test.name in ("eq", "is", "in"))
        case Operator(name="lt" | "le" | "gt" | "ge", operands=[left, Constant(value=int(bound))]):
            if isinstance(found := origin(left), Constant) and isinstance(found.value, int | float):
                return bool(getattr(operator, test.name)(found.value, bound))
    if precision and is_named(condition, names.UPCAST_FLAG):
        return True  # Code that offers an upcast has seen the problem.
    if precision and is_named(condition, names.HALF_FLAG) and not isinstance(test, Call):
        return precision.activations == "float16"
    return None


def _may_be_overridden(value: Value) -> bool:
    """A script that runs a file of settings with `exec` may give any of its variables another value."""
    found = resolve(value)
    is_a_setting = isinstance(found, Constant) and not found.scope.function and bool(given_name(found))
    return is_a_setting and any(site.path == "exec" for site in found.scope.module.running.calls.get("exec", ()))


def _equal(left: Value, right: Value, precision: Precision | None) -> bool | None:
    """For a collection on the right, whether it holds the left."""
    left, right = origin(left), origin(right)
    candidates = [origin(item) for item in right.items] if isinstance(right, Items) and not right.keys else [right]
    if isinstance(left, Constant) and all(isinstance(candidate, Constant) for candidate in candidates):
        values = [candidate.value for candidate in candidates if isinstance(candidate, Constant)]
        is_substring_test = isinstance(right, Constant) and isinstance(right.value, str) and left.value != right.value
        return None if is_substring_test and str(left.value) in str(values[0]) else left.value in values
    if named_dtype(left) and not named_dtype(right):
        left, candidates = right, [left]
    dtypes = [named_dtype(candidate) for candidate in candidates]
    if dtypes and all(dtype in FLOATS for dtype in dtypes):
        # Someone who tests a dtype is testing for the precision of the run.
        actual = named_dtype(left) or (precision and precision.activations)
        return actual in dtypes if actual else None
    return None


def literal_behind(value: Value, precision: Precision | None = None) -> Value:
    """Where a constant is written."""
    for option in feasible(value, precision):
        inner = strip(option, known.COPIES | known.CASTS | known.WRAPPERS)
        if isinstance(inner, Parameter) and inner.default:
            return literal_behind(inner.default, precision)
        if numbers(inner, precision):
            return inner
    return value
