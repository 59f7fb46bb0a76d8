"""As much of a tensor's shape as tells a column from a vector."""

from __future__ import annotations

from trainlint.facts.batches import batch_source, sample_field
from trainlint.facts.layer_calls import layers_run_by
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Element, Items, Opaque, Operator, Parameter, Value, spelling
from trainlint.library import layers
from trainlint.library import operations as known
from trainlint.program.constants import constant, feasible
from trainlint.program.instances import contents, objects
from trainlint.program.operations import Operation, operation, operation_at, strip
from trainlint.program.origins import called, origin, resolve
from trainlint.source.words import words

Shape = tuple[object, ...]
"""A size is 1, `MANY` or `None` where it is not known. It may start with `...`, for any number of axes."""
MANY = "many"
_REDUCES = words("sum mean max min amax amin logsumexp norm")
_MAKE_ARRAYS = words("torch.FloatTensor torch.Tensor torch.autograd.Variable numpy.array numpy.asarray")
_SIZED = words("zeros ones rand randn empty")


def is_a_column(shape: Shape | None) -> bool:
    return shape in ((..., 1), (None, 1), (MANY, 1))


def is_a_vector(shape: Shape | None) -> bool:
    return shape in ((None,), (MANY,))


@query(unknown=lambda _: None)
def shape_of(value: Value) -> Shape | None:
    options = feasible(value, None)
    # An empty list is how one that is filled begins.
    found = {_shape(each) for each in options if not (isinstance(each, Items) and not each.items and options[1:])}
    return found.pop() if len(found) == 1 else None


def _shape(value: Value) -> Shape | None:
    if applied := layers_run_by(value):
        shaping = [(name, built) for name, built in applied if name not in layers.KEEP_THE_SHAPE]
        if not shaping and isinstance(value, Call) and value.arguments:
            return shape_of(value.arguments[0])
        name, built = shaping[-1] if shaping else ("", None)
        return (..., _size(built.argument(1, "out_features"))) if built and name == "Linear" else None
    if field := sample_field(value):
        sample = shape_of(field)
        return None if sample is None or ... in sample else (None, *sample)
    match value:
        case Element(index=int(index)) if loader := batch_source(value.whole):
            return _of_a_tensor_dataset(loader, index)
        case Attribute(name="values" | "data"):
            return (None,) if _is_a_series(value.base) else _values_of(value.base) or shape_of(value.base)
        case Call(function=Attribute(name="to_numpy", base=series)):
            return (None,) if _is_a_series(series) else None
        case Call(arguments=[data, *_]) if called(value) in _MAKE_ARRAYS:
            return shape_of(data)
        case Call() if called(value) == "builtins.float" or spelling(value) == "item":
            return ()
        case Opaque(parts=[_, Call(function=Attribute(name="append"))]) | Operator(name="comprehension"):
            return (None,) if {shape_of(each) for each in contents(value)} == {()} else None
    found = operation_at(value)
    return _of_operation(found) if found else None


def _of_a_tensor_dataset(loader: Call, index: int) -> Shape | None:
    data = objects(loader.argument(0, "dataset") or loader)
    is_plain = "collate_fn" not in loader.keywords and [*map(called, data)] == ["torch.utils.data.TensorDataset"]
    given = data[0].inputs[1:][index:] if is_plain else ()
    whole = shape_of(given[0]) if given else None
    return (None, *whole[1:]) if whole and whole[0] is not ... else whole


def _is_a_series(value: Value) -> bool:
    """Of what has `values` or `to_numpy`: a data frame's column."""
    column = operation(value, "getitem")
    return column is not None and isinstance(constant(column["index"]), str)


def _values_of(pair: Value) -> Shape | None:
    """`max` and `min` along an axis give values and indices."""
    found = operation_at(origin(pair))
    return _of_operation(found) if found and found.name in ("max", "min") else None


def _of_operation(found: Operation) -> Shape | None:
    name = found.name
    if name in _SIZED or name in ("view", "reshape"):
        sizes = found.rest[0].inputs if len(found.rest) == 1 and isinstance(found.rest[0], Items) else found.rest
        is_listed = len(sizes) > 1 or (sizes and isinstance(constant(sizes[0]), int))
        return tuple(map(_size, sizes)) if is_listed and found.complete else None
    if name in ("linspace", "arange", "ravel") or (name == "flatten" and len(found.operands) == 1):
        return (None,)
    if name in known.COPIES | known.CASTS | known.WRAPPERS:
        return shape_of(found.input)
    if name in known.ELEMENTWISE:
        return _broadcast([each for each in found.operands.values() if not isinstance(constant(each), int | float)])
    if name == "gather":
        added = operation(strip(found["index"], known.CASTS), "unsqueeze")
        return (
            (None, 1)
            if added and constant(found["dim"]) == 1 and constant(added["dim"]) in (1, -1)
            else shape_of(found["index"])
        )
    if name == "getitem":
        is_a_sample = isinstance(origin(found["index"]), Parameter) and _is_in_getitem(found.value)
        whole = shape_of(found.input) if is_a_sample else None
        return (
            whole[1:]
            if whole and whole[0] is not ...
            else _values_of(found.input)
            if constant(found["index"]) == 0
            else None
        )
    return _along_an_axis(found, shape_of(found.input), constant(found.get("dim")))


def _is_in_getitem(value: Value) -> bool:
    return value.scope.function is not None and value.scope.function.name == "__getitem__"


def _along_an_axis(found: Operation, shape: Shape | None, dim: object) -> Shape | None:
    if found.name == "unsqueeze":
        return (None, 1) if is_a_vector(shape) and dim in (1, -1) else None
    is_a_matrix = shape is not None and len(shape) == 2 and shape[0] is not ...
    if found.name == "squeeze":
        return (None,) if is_a_matrix and is_a_column(shape) and (dim in (1, -1) or not found.get("dim")) else None
    # What a model gives for each action or class has them along its second axis.
    is_an_output = isinstance(source := resolve(found.input), Call) and not operation_at(source)
    if found.name in _REDUCES and (
        (is_a_matrix and dim in (1, -1)) or (found.name == "max" and dim == 1 and is_an_output)
    ):
        keeps = constant(found.get("keepdim")) if "keepdim" in found.operands else False
        return (None, 1) if keeps is True else (None,) if keeps is False else None
    return None


def _broadcast(operands: list[Value]) -> Shape | None:
    """A vector counts as one beside what is not known: were that a column, the result would be as wrong."""
    shapes = [shape_of(each) for each in operands]
    if any(map(is_a_vector, shapes)) and all(is_a_vector(each) or not each for each in shapes):
        return (None,)
    return shapes[0] if shapes and (all(map(is_a_column, shapes)) or set(shapes) == {()}) else None


def _size(size: Value | None) -> object:
    number = constant(size)
    return None if not isinstance(number, int) or number < 0 else 1 if number == 1 else MANY
