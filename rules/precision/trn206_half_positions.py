"""Positions or rotary angles are computed in half precision, where neighbours collide.

bf16 cannot tell 257 from 256, nor fp16 2049 from 2048, so a long context gets equal embeddings for
different positions. It happens where `arange` takes the model's dtype, and where autocast lowers the
matrix product of positions and frequencies. Compute the angles in fp32, and cast the sines.

Keep the frequencies in fp32 as well: a buffer that was cast with the model has lost its digits already.

## Bad

```python
import torch

def angles(length, inv_freq):
    t = torch.arange(length, dtype=inv_freq.dtype)
    return torch.outer(t, inv_freq).sin()
```

## Good

```python
import torch

def angles(length, inv_freq):
    t = torch.arange(length, dtype=torch.float32)
    return torch.outer(t, inv_freq.float()).sin().to(inv_freq.dtype)
```
"""

from collections.abc import Hashable, Iterator

from trainlint.api import (
    HALVES,
    PRODUCTS,
    SAME_ELEMENTS,
    Collides,
    File,
    Operation,
    Precision,
    Report,
    Value,
    downstream,
    dtype,
    dtype_operand,
    identity,
    in_callers,
    ingredients,
    interval,
    is_named,
    names,
    operation,
    operations_among,
    plain,
    rule,
    runs_only_at_set_up,
    terms,
    words,
)

EXACT_IN_BF16 = 256
TO_ANGLES = SAME_ELEMENTS | words("mul div add sub outer einsum matmul cat stack comprehension meshgrid")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    if file.module.is_test:
        return
    for found in operations_among(
        file.values_of_helpers("sin", "cos", "polar"), ["arange", "matmul", "einsum", "to", "type_as"]
    ):
        positions = _positions(found)
        contexts = (
            in_callers(found.value) if positions and not getattr(found.value.scope.function, "owner", True) else []
        )
        precisions = (
            [each for value in contexts or [found.value] for each in file.may_be(HALVES, value)] if positions else []
        )
        if positions and precisions and _becomes_an_angle(found.value) and not runs_only_at_set_up(found.value):
            yield Report(
                found.value,
                "positions collide here in half precision, from 257 in bf16 and from 2049 in fp16; compute the angles "
                "in fp32" + " with autocast off" * (found.name in PRODUCTS),
                claim=Collides(found.value, positions),
                precisions=precisions,
            )


def _positions(found: Operation) -> Value | None:
    if found.name == "arange":
        return found.value if "dtype" in found.operands and _counts_positions(found) else None
    if found.name in PRODUCTS:
        operands = found.rest[1:] or [found.input, found["other"]]
        is_outer = found.name == "matmul" and all(dtype(each, Precision.BF16) == "float32" for each in operands)
        return next((each for each in operands if is_outer and _holds_positions(each)), None)
    counted = operation(found.input, "arange")
    return (
        found.input
        if counted and dtype_operand(found) and "dtype" not in counted.operands and _counts_positions(counted)
        else None
    )


def _holds_positions(value: Value) -> bool:
    source = plain(value)
    return bool(operation(source, "arange") or is_named(source, names.POSITIONS))


def _counts_positions(arange: Operation) -> bool:
    """Not the indices of channels, from which the frequencies are made."""
    end = arange.rest[min(1, len(arange.rest) - 1)] if arange.rest else arange["end"]
    is_channels = any(is_named(part, names.CHANNELS) for part in ingredients(end, limit=5))
    return (
        len(arange.rest) < 3
        and not (is_channels or _is_a_side_of_a_grid(arange, end))
        and interval(end).high > EXACT_IN_BF16
    )


def _is_a_side_of_a_grid(arange: Operation, end: Value) -> bool:
    """The rows and columns of an image's features are counted alike, and are seldom that many."""
    others = (
        each for each in operations_among(arange.value.scope.values, ["arange"]) if each.value is not arange.value
    )
    alike = (
        each
        for each in others
        if len(each.rest) == len(arange.rest) > 0 and each.value.place.region == arange.value.place.region
    )
    return any(
        identity(each["dtype"]) == identity(arange["dtype"]) and _size(each.rest[-1]) != _size(end) for each in alike
    )


def _size(end: Value) -> list[Hashable]:
    return [identity(term) for _, term in terms(end)]


def _becomes_an_angle(value: Value) -> bool:
    return any(
        use.operation.name in ("sin", "cos") for use in downstream(value, lambda use: use.operation.name in TO_ANGLES)
    )
