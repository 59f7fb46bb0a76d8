"""How a tensor was cut and reshaped, as far as that tells whether two tensors have one shape."""

from __future__ import annotations

from collections.abc import Hashable

from trainlint.graph.values import Items, Parameter, Value
from trainlint.library import operations as known
from trainlint.program.constants import constant
from trainlint.program.operations import Operation, chain_of, operation_at
from trainlint.program.origins import identity, origin
from trainlint.source.words import words

_KEEP_THE_SHAPE = known.COPIES | known.CASTS | known.COMPARISONS | words("invert logical_not isnan isfinite")
_THROUGH = _KEEP_THE_SHAPE | known.LAYOUT


def layout_steps(tensor: Value) -> list[Operation]:
    """The last one first. Taking a field of a batch is none of them."""
    steps = filter(None, map(operation_at, chain_of(tensor, _THROUGH)))
    return [step for step in steps if step.name in known.LAYOUT and not isinstance(constant(step.get("index")), str)]


def shaped_alike(one: Value, other: Value, by_custom: bool) -> bool:
    """Whether both took the same steps from one tensor or, `by_custom`, from two parameters or two of one size."""
    if [*map(_step_key, layout_steps(one))] != [*map(_step_key, layout_steps(other))]:
        return False
    first, second = (_before_layout(each) for each in (one, other))
    if identity(first) == identity(second):
        return True
    made = [operation_at(each) for each in (first, second)]
    sizes = [_sizes(each) for each in made if each and each.name in known.CONSTRUCTORS | {"randint"}]
    are_parameters = isinstance(first, Parameter) and isinstance(second, Parameter)
    return by_custom and (are_parameters or (len(sizes) == 2 and sizes[0] == sizes[1]))


def _before_layout(tensor: Value) -> Value:
    for step in chain_of(tensor, _THROUGH):
        found = operation_at(step)
        if found and isinstance(constant(found.get("index")), str):
            break
    return step


def _step_key(step: Operation) -> Hashable:
    settings = [*step.rest, *(value for name, value in step.operands.items() if name != "input")]
    if step.name in known.RESHAPES and [*map(constant, settings)] == (
        [] if step.name in ("flatten", "ravel") else [-1]
    ):
        return "flat" if step.name not in ("squeeze", "unsqueeze") else step.name
    return step.name, *map(identity, settings)


def _sizes(made: Operation) -> Hashable:
    last = origin(made.rest[-1]) if made.rest else None
    sizes = last.items if isinstance(last, Items) else made.rest
    return tuple(map(identity, sizes))
