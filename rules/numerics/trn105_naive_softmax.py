"""A softmax or a sigmoid is written out with an unshifted `exp`, and gives NaN for large inputs.

`exp(x)` is infinite above 11.1 in fp16 and above 88.7 in fp32. Then `exp(x) / exp(x).sum()` is NaN, and
so is the gradient of `1 / (1 + exp(-x))`. The library functions shift the exponent for you.

Where a mask multiplies the exponentials, fill the hidden scores with `torch.finfo(dtype).min` before the
softmax, and multiply by the mask after it, so that an empty row stays 0. Where they are summed by group,
subtract each group's maximum first.

## Bad

```python
import torch

def weights(scores):
    e = torch.exp(scores)
    return e / e.sum(dim=-1, keepdim=True)
```

## Good

```python
import torch

def weights(scores):
    return torch.softmax(scores, dim=-1)
```
"""

from collections.abc import Iterator
from functools import partial

from trainlint.api import (
    TRANSPOSES,
    Attribute,
    File,
    Formula,
    LosesPrecision,
    Operation,
    Report,
    Value,
    constant_and_rest,
    exponentials_in,
    ingredients,
    is_differentiated,
    is_selected,
    may_require_grad,
    operation,
    rule,
    substitute,
    summed,
    unbounded_exp,
)

FORMULAS = [
    Formula("exp(x) / sum(exp(x), axis, True)", "torch.softmax(x, dim=axis)"),
    Formula("1 / (1 + exp(-x))", "torch.sigmoid(x)"),
    Formula("1 / (1 + exp(x))", "torch.sigmoid(-x)"),
    Formula("exp(x) / (1 + exp(x))", "torch.sigmoid(x)"),
]


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.formulas(["div"], partial(_judge, file), fed_by=["exp"])


def _judge(file: File, division: Operation) -> Report | None:
    if isinstance(division["other"], Attribute):
        return None
    offset, rest = constant_and_rest(division["other"])
    below = next((each for sign, term in rest if sign > 0 for each in exponentials_in(term)), None)
    if below is None or is_selected(below.input) or _is_noise(below.input) or _is_a_matrix_total(division["other"]):
        return None
    above = next(exponentials_in(division.input), None)
    if offset == 1 and len(rest) == 1 and unbounded_exp(rest[0][1]):
        if above or is_differentiated(division.value):
            return _report(file, division, below, "sigmoid")
    elif (
        above and (len(rest) > 1 or summed(rest[0][1])) and constant_and_rest(summed(rest[0][1]) or below.value)[0] < 1
    ):
        return _report(file, division, above, "softmax")
    return None


def _is_a_matrix_total(divisor: Value) -> bool:
    """Sinkhorn's algorithm starts by scaling a whole matrix, which no softmax does."""
    total = operation(divisor, "sum")
    return total is not None and "dim" not in total.operands and operation(total.input, *TRANSPOSES) is not None


def _is_noise(exponent: Value) -> bool:
    """A log-normal draw stays far below the overflow."""
    is_drawn = any(operation(part, "randn", "randn_like") for part in ingredients(exponent, limit=12))
    return is_drawn and not may_require_grad(exponent)


def _report(file: File, division: Operation, exp: Operation, function: str) -> Report:
    return Report(
        division.value,
        f"exp(x) is inf above x = 11.1 in fp16 and above 88.7 in fp32, and 0 far below 0, where this {function} "
        f"or its gradient is NaN; write torch.{function}",
        related=[(exp.value, "nothing shifts this exponent")],
        fix=substitute(division.value, FORMULAS),
        claim=LosesPrecision(division.value, exp.input),
        precisions=file.may_overflow(exp),
    )
