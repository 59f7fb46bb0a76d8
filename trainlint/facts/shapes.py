"""As much of a tensor's shape as tells a column from a vector."""

from __future__ import annotations

from trainlint.facts.batches import batch_source
from trainlint.facts.layer_calls import layers_run_by
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Element, Items, Operator, Value, spelling
from trainlint.library import layers
from trainlint.library import operations as known
from trainlint.program.constants import constant, feasible
from trainlint.program.instances import objects
from trainlint.program.operations import Operation, operation_at
from trainlint.program.origins import called, origin
from trainlint.source.words import words

Shape = tuple[object, ...]
"""A size is 1, `MANY` or `None` where it is not known. It may start with `...`, for any number of axes."""
MANY = "many"
_REDUCES = words("sum mean max min amax amin logsumexp norm")
_SIZED = words("zeros ones rand randn empty")


def is_a_column(shape: Shape | None) -> bool:
    return shape in ((..., 1), (None, 1), (MANY, 1))


def is_a_vector(shape: Shape | None) -> bool:
    return shape in ((None,), (MANY,))


@query(unknown=lambda _: None)
def shape_of(value: Value) -> Shape | None:
    found = {_shape(each) for each in feasible(value, None)}
    return found.pop() if len(found) == 1 else None


def _shape(value: Value) -> Shape | None:
    if applied := layers_run_by(value):
        shaping = [(name, built) for name, built in applied if name not in layers.KEEP_THE_SHAPE]
        if not shaping and isinstance(value, Call) and value.arguments:
            return shape_of(value.arguments[0])
        name, built = shaping[-1] if shaping else ("", None)
        return (..., _size(built.argument(1, "out_features"))) if built and name == "Linear" else None
    if isinstance(value, Element) and isinstance(value.index, int) and (loader := batch_source(value.whole)):
        data = objects(loader.argument(0, "dataset") or loader)
        is_plain = "collate_fn" not in loader.keywords and [*map(called, data)] == ["torch.utils.data.TensorDataset"]
        given = data[0].inputs[1:][value.index :] if is_plain else ()
        whole = shape_of(given[0]) if given else None
        return (None, *whole[1:]) if whole and whole[0] is not ... else whole
    if isinstance(value, Attribute) and value.name in ("values", "data"):
        return (None,) if _is_a_series(value.base) else _values_of(value.base) or shape_of(value.base)
    if isinstance(value, Call) and isinstance(value.function, Attribute) and spelling(value) == "to_numpy":
        return (None,) if _is_a_series(value.function.base) else None
    if (
        isinstance(value, Call)
        and value.arguments
        and called(value) in ("torch.FloatTensor", "torch.Tensor", "numpy.array")
    ):
        return shape_of(value.arguments[0])
    found = operation_at(value)
    return _of_operation(found) if found else None


def _is_a_series(value: Value) -> bool:
    column = origin(value)
    is_keyed = (
        isinstance(column, Operator) and column.name == "getitem" and isinstance(constant(column.operands[1]), str)
    )
    return is_keyed and (called(origin(column.inputs[0])) or "").startswith("pandas.")


def _values_of(pair: Value) -> Shape | None:
    """`max` and `min` along an axis give values and indices."""
    found = operation_at(origin(pair))
    return _of_operation(found) if found and found.name in ("max", "min") else None


def _of_operation(found: Operation) -> Shape | None:
    name, sizes = (
        found.name,
        found.rest[0].inputs if len(found.rest) == 1 and isinstance(found.rest[0], Items) else found.rest,
    )
    if name in _SIZED or name in ("view", "reshape"):
        is_listed = len(sizes) > 1 or (sizes and isinstance(constant(sizes[0]), int))
        return tuple(map(_size, sizes)) if is_listed and found.complete else None
    if name in ("linspace", "arange", "ravel") or (name == "flatten" and len(found.operands) == 1):
        return (None,)
    if name in known.COPIES | known.CASTS | known.WRAPPERS:
        return shape_of(found.input)
    if name in known.ELEMENTWISE:
        return _broadcast([each for each in found.operands.values() if not isinstance(constant(each), int | float)])
    if name == "gather":
        return shape_of(found["index"])
    if name == "getitem":
        return _values_of(found.input) if constant(found["index"]) == 0 else None
    shape, dim = shape_of(found.input), constant(found.get("dim"))
    is_last = dim == -1 or (dim == 1 and shape is not None and (len(shape) == 2 or shape[0] is ...))
    if name == "unsqueeze":
        return (*shape, 1) if is_a_vector(shape) and shape and dim in (1, -1) else None
    if name == "squeeze":
        return (
            (None,)
            if is_a_column(shape) and shape and shape[0] is not ... and (is_last or "dim" not in found.operands)
            else None
        )
    if name in _REDUCES and is_last and shape:
        keeps = constant(found.get("keepdim")) if "keepdim" in found.operands else False
        is_a_matrix = (dim == 1 and len(shape) == 2) or (shape[0] is not ... and len(shape) == 2)
        return (shape[0], 1) if keeps is True else (None,) if keeps is False and is_a_matrix else None
    return None


def _broadcast(operands: list[Value]) -> Shape | None:
    """Where one operand is not known, nor is the result."""
    shapes = [shape_of(each) for each in operands]
    if all(map(is_a_vector, shapes)) or all(map(is_a_column, shapes)):
        return shapes[0] if shapes else None
    return None


def _size(size: Value | None) -> object:
    number = constant(size)
    return None if not isinstance(number, int) or number < 0 else 1 if number == 1 else MANY
