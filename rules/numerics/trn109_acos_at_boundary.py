"""`acos` or `asin` is differentiated where its operand can reach ±1, so the gradient is infinite.

A cosine similarity is exactly 1 for equal vectors, and rounding takes it past 1, where the value is NaN
as well. Clamping to [-1, 1] cures only the value. A margin of `1e-7` works in fp32, but is rounded away
in half precision: upcast first, and then clamp.

## Bad

```python
import torch

def angle(cosine):
    return torch.acos(cosine.clamp(-1, 1))
```

## Good

```python
import torch

def angle(cosine):
    return torch.acos(cosine.float().clamp(-1 + 1e-6, 1 - 1e-6))
```
"""

from collections.abc import Iterator

from trainlint.api import (
    ANY,
    CLAMPS,
    FLOATS,
    File,
    Report,
    Singular,
    Value,
    interval,
    is_differentiated,
    is_selected,
    is_torch,
    operation,
    plain,
    rule,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for found in filter(is_torch, file.operations("acos", "asin")):
        operand = found.input
        if is_selected(plain(operand)) or _has_unknown_bound(operand) or not is_differentiated(found.value):
            continue
        margin = 1 - interval(operand).magnitude().high
        too_coarse = [name for name, info in FLOATS.items() if margin <= info.eps / 4]
        if precisions := file.may_be(too_coarse, operand):
            cause = "its margin is rounded away in half precision" if margin > 0 else "the operand can reach 1"
            yield Report(
                found.value,
                f"the gradient of {found.name} is infinite at ±1, and {cause}; upcast, and clamp to ±(1 - 1e-6)",
                claim=Singular(found.value, (operand,)),
                precisions=precisions,
            )


def _has_unknown_bound(operand: Value) -> bool:
    return operation(plain(operand), *CLAMPS) is not None and interval(operand) == ANY
