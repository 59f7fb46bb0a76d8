"""A value's dtype in each precision, and whether it is a tensor at all."""

from __future__ import annotations

from collections.abc import Iterable

from trainlint.facts.autocast import autocasts
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Constant, Element, Items, Operator, Parameter, Value, spelling
from trainlint.library import layers, names
from trainlint.library import operations as known
from trainlint.library.dtypes import FLOATS, HALVES
from trainlint.library.precision import Precision
from trainlint.program.callers import in_callers, passed_by_base
from trainlint.program.constants import feasible, named_dtype
from trainlint.program.instances import instance, objects
from trainlint.program.naming import is_named
from trainlint.program.operations import Operation, chain_of, operation, operation_at, strip
from trainlint.program.origins import annotation, api, called, origin, present, resolve

PYTHON_FLOAT, PYTHON_INT = "float", "int"
_WEAKEST_FIRST = (PYTHON_INT, "bool", "uint8", "int8", "int16", "int32", "int64", PYTHON_FLOAT, *FLOATS)


def dtype(value: Value, precision: Precision) -> str:
    """A tensor of unknown origin is taken for an activation. Of several paths, the narrowest counts."""
    return _dtype(value, precision) or precision.activations


@query(unknown=lambda _: None)
def _dtype(value: Value, precision: Precision) -> str | None:
    """`None` on the back edge of a loop, which then adds nothing to the other paths."""
    options = feasible(value, precision)
    found = {_dtype(option, precision) for option in options} if options != [value] else {_own_dtype(value, precision)}
    return _narrowest(found)


def _narrowest(found: set[str | None]) -> str | None:
    ordered = [name for name in _WEAKEST_FIRST if name in found]
    return next((name for name in ordered if name in FLOATS), ordered[-1] if ordered else None)


def _own_dtype(value: Value, precision: Precision) -> str | None:
    if found := operation_at(value):
        return _result(found, precision)
    match value:
        case Constant():
            return None if value.value is None else PYTHON_FLOAT if isinstance(value.value, float) else PYTHON_INT
        case Attribute(name="data" | "T" | "mT" | "values"):
            return _dtype(value.base, precision)
        case Attribute(name="weight" | "bias"):
            return precision.weights
        case Element() if kind(value.whole) != "python" or operation(value.whole, "comprehension"):
            return _dtype(value.whole, precision)
        case Items(items=[_, *_]):
            return promote(dtype(item, precision) for item in value.items)
        case Call() if built := named_dtype(value.function):  # `torch.FloatTensor(...)`
            return built if not (called(value) or "").startswith("builtins") else spelling(value)
        case Call(arguments=[_, *_]) if (called(value) or "").rpartition(".")[0] == "torch":
            tensors = [each for each in value.arguments if kind(each) == "tensor"] or value.arguments[:1]
            return promote(dtype(each, precision) for each in tensors)
        case Call(arguments=[given]) if not autocasts(value, precision) and _is_cast_for_a_layer(given, value):
            return "float32"
        case Parameter() if kind(value) != "python" and (passed := in_callers(value) or [*passed_by_base(value)]):
            return _narrowest({_as_passed(each, precision) for each in passed})
    return PYTHON_FLOAT if kind(value) == "python" else precision.activations


def _as_passed(argument: Value, precision: Precision) -> str | None:
    """A function that other files use may be used with anything, unless they cast for it on purpose."""
    caller = argument.scope.caller
    is_foreign = caller is not None and caller.scope.module is not argument.scope.module
    steps = (operation_at(each) for each in chain_of(argument, known.SAME_ELEMENTS))
    is_cast = any(
        step and (step.name in known.CONSTRUCTORS or (step.name in known.CASTS and requested_dtype(step, precision)))
        for step in steps
    )
    found = _dtype(argument, precision)
    return precision.activations if is_foreign and found == "float32" and not is_cast else found


def _is_cast_for_a_layer(given: Value, call: Call) -> bool:
    """A layer takes only the dtype of its weights, so one that is given fp32 on purpose is kept in fp32."""
    cast = operation(given, *known.CASTS)
    is_upcast = cast is not None and requested_dtype(cast, Precision.FP16) == "float32"
    return is_upcast and all(
        (called(each) or "").rpartition(".")[2] in layers.WITH_WEIGHTS for each in objects(call.function)
    )


def _result(found: Operation, precision: Precision) -> str | None:
    name, row = found.name, found.row
    if found.library == "python" or row.dtype == "python":
        return PYTHON_INT if name in ("size", "dim", "numel") else PYTHON_FLOAT
    if asked := requested_dtype(found, precision):
        return asked
    if row.dtype in ("bool", "int64", "default"):
        return "float32" if row.dtype == "default" else row.dtype
    if found.in_place or row.dtype == "like":
        return _dtype(found.input, precision)
    operands = _tensor_operands(found)
    # A tensor without dimensions yields to one that has them, as a Python number does.
    operands = [operand for operand in operands if len(operands) < 2 or not is_scalar_tensor(operand)] or operands
    promoted = promote(each for operand in operands if (each := _dtype(operand, precision)))
    if name in known.WRAPPERS or name == "arange" or (name == "where" and promoted in (PYTHON_FLOAT, PYTHON_INT)):
        promoted = {PYTHON_FLOAT: "float32", PYTHON_INT: "int64"}.get(promoted or "", promoted)
        return precision.weights if name in ("parameter", "buffer") and promoted in FLOATS else promoted
    if promoted in (PYTHON_FLOAT, PYTHON_INT, None):
        return PYTHON_FLOAT if name == "div" else promoted
    if autocasts(found.value, precision) and promoted != "float64":
        if row.autocast == "lowers":
            return precision.activations
        if promoted in HALVES and _is_lifted(found, precision):
            return "float32"
    return promoted if promoted in FLOATS or row.dtype == "promoted" else "float32"


def is_scalar_tensor(value: Value) -> bool:
    made = operation(strip(value, known.COPIES | known.CASTS | {"sqrt", "rsqrt", "buffer"}), "tensor")
    return (
        made is not None
        and isinstance(origin(made.input), Constant | Attribute | Operator)
        and kind(made.input) in ("python", None)
    )


def _is_lifted(found: Operation, precision: Precision) -> bool:
    is_reciprocal = found.name == "div" and dtype(found.input, precision) in (PYTHON_FLOAT, PYTHON_INT)
    return is_reciprocal or found.row.autocast in ("lifts", "lifts_unless_told", "ends_lifted")


def _tensor_operands(found: Operation) -> list[Value]:
    if found.name in ("einsum", "arange"):
        return found.rest[1:] if found.name == "einsum" else found.rest
    tensors = ("input", "other", "exponent", "end", "tensors", "data", "query")
    operands = [found.operands[name] for name in tensors if name in found.operands]
    return operands[:1] if found.name in known.SAME_ELEMENTS else operands


def promote(dtypes: Iterable[str]) -> str | None:
    """torch's type promotion, in which a Python number yields to any tensor of its category."""
    found = set(dtypes)
    widest = max(found, key=_WEAKEST_FIRST.index, default=None)
    if widest == PYTHON_FLOAT and found - {PYTHON_FLOAT, PYTHON_INT}:
        return "float32"
    return "float32" if widest == "bfloat16" and "float16" in found else widest


def dtype_operand(found: Operation) -> Value | None:
    """The operand that says which dtype to produce: a dtype, or a tensor to match."""
    if "dtype" in found.operands:
        return found["dtype"]
    if found.name == "type_as":
        return found["other"]
    if found.name in ("to", "type"):
        return next((operand for operand in found.rest if not _is_device(operand)), None)
    return None


def requested_dtype(found: Operation, precision: Precision) -> str | None:
    if found.name in known.FIXED_CASTS:
        return known.FIXED_CASTS[found.name]
    operand = dtype_operand(found)
    if operand is None:
        return None
    options = {dtype_meant(option, precision) for option in feasible(operand, precision)}
    return next((name for name in (*FLOATS, *_WEAKEST_FIRST) if name in options), None)


def dtype_meant(value: Value, precision: Precision) -> str | None:
    if named := named_dtype(value):
        return named
    if isinstance(value, Constant):
        return None
    if isinstance(value, Attribute) and value.name == "dtype":
        is_model = (
            instance(value.base) or is_named(value.base, names.MODEL) or called(resolve(value.base)) == "builtins.next"
        )
        return precision.weights if is_model else dtype(value.base, precision)
    return "float32" if called(value) == "torch.get_default_dtype" else dtype(value, precision)


def _is_device(value: Value) -> bool:
    """Of an argument to `.to(...)`. One that says nothing either way is far more often a device."""
    source = origin(value)
    if is_named(value, names.DEVICE) or is_named(source, names.DEVICE) or isinstance(source, Constant):
        return True
    is_a_type = is_named(value, names.DTYPE) or is_named(source, names.DTYPE)
    return not (is_a_type or any(map(named_dtype, present(source))) or kind(source) == "tensor")


@query(unknown=lambda _: None)
def kind(value: Value) -> str | None:
    """`tensor`, `numpy` or `python`, where the way in which the value was made shows it."""
    options = present(value)
    if options != [value]:
        return _strongest(kind(option) for option in options)
    if found := operation_at(value):
        return _kind_of_result(found)
    match value:
        case Constant() | Items():
            return "python"
        case Parameter():
            written = " ".join(annotation(value))
            if written in ("float", "int", "bool", "str") or (value.default and kind(value.default) == "python"):
                return "python"
            return (
                None
                if " " in written
                else "tensor"
                if written.endswith("Tensor")
                else "numpy"
                if written.endswith("ndarray")
                else None
            )
        case Attribute(name="shape" | "ndim"):
            return "python"
        case Attribute(name="min" | "max" | "eps" | "tiny") if operation(value.base, "finfo", "iinfo"):
            return "python"
        case Attribute(name="data" | "T" | "mT" | "values" | "grad"):
            return kind(value.base)
        case Element():
            whole = origin(value.whole)
            holds_numbers = spelling(whole) in ("range", "shape", "size")
            return kind(whole) if holds_numbers or kind(whole) != "python" else None
        case Call() if any((called(built) or "").startswith("torch.nn.") for built in present(value.function)):
            return "tensor"
    name = called(value) or api(value) or ""
    if name.rpartition(".")[2] in ("min", "max", "sum", "next", "getattr", "load"):
        return None
    return {"torch": "tensor", "numpy": "numpy", "math": "python", "builtins": "python"}.get(name.partition(".")[0])


def _kind_of_result(found: Operation) -> str | None:
    if found.row.dtype == "python" or found.name == "comprehension":
        return "python"
    if found.name == "numpy":
        return "numpy"
    if found.library:
        return "tensor" if found.library == "torch" else found.library
    if isinstance(found.value, Call):
        is_shared_with_numpy = found.name in known.NUMPY_METHODS and not found.in_place
        return kind(found.input) if is_shared_with_numpy else "tensor"
    if found.name in ("getitem", "setitem"):
        whole = origin(found.input)
        return kind(whole) if kind(whole) != "python" or spelling(whole) in ("shape", "size") else None
    kinds = [kind(operand) for operand in found.operands.values()]
    return _strongest(kinds)


def _strongest(kinds: Iterable[str | None]) -> str | None:
    found = set(kinds)
    return next((each for each in ("tensor", "numpy", None, "python") if each in found), None)


def overflows(number: float, dtype_name: str) -> bool:
    """Whether a finite number lies outside the dtype's range."""
    return dtype_name in FLOATS and FLOATS[dtype_name].max < abs(number) < float("inf")


def may_be_integer(value: Value) -> bool:
    """`exp` and `sigmoid` take integers, and most of the functions that replace them do not."""
    return dtype(value, Precision.FP32) not in FLOATS
