"""A root is differentiated where its operand can be 0, which makes the gradient NaN.

The slope of `sqrt` is infinite at 0. A sum of squares is 0 for equal points or a flat image, and a
variance for a constant input. An epsilon outside the root does not help, nor does `clamp(min=0)`. Put
it inside, or use `torch.linalg.vector_norm`, whose gradient at 0 is 0.

The rule is opt-in: too many such roots are taken of inputs that need no gradient.

## Bad

```python
import torch

def distance(a, b):
    return torch.sqrt(((a - b) ** 2).sum(-1))
```

## Good

```python
import torch

def distance(a, b):
    return torch.linalg.vector_norm(a - b, dim=-1)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    CLAMPS,
    HALF_POWER,
    Choice,
    File,
    Report,
    Singular,
    Value,
    constant_and_rest,
    in_where_branch,
    interval,
    is_differentiated,
    is_named,
    is_tested,
    names,
    operation,
    plain,
    present,
    root_operand,
    rule,
    singular_operand,
    squared,
    summed,
)


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    for root in chain(file.operations("sqrt"), file.operations_using(["pow"], [HALF_POWER, "pow"])):
        operand = root_operand(root) and singular_operand(root)
        if not operand or not _vanishes(operand) or in_where_branch(root.value, operand):
            continue
        if is_differentiated(root.value) and not is_tested(operand, root.value):
            yield Report(
                root.value,
                "the gradient of this root is NaN where its operand is 0; add an epsilon inside it, or use vector_norm",
                claim=Singular(root.value, (operand,)),
            )


def _vanishes(operand: Value, depth: int = 0) -> bool:
    """By its making: a variance, a sum of squares, `1 - cos**2`, or a clamp at 0."""
    source = plain(operand)
    share = operation(source, "div")
    if depth < 3 and (share or isinstance(source, Choice)):
        if any(_vanishes(each, depth + 1) for each in ([share.input] if share else present(source))):
            return True
    offset, rest = constant_and_rest(source)
    if offset == 1 and len(rest) == 1 and rest[0][0] < 0 and (base := squared(rest[0][1])):
        return interval(base).magnitude().high >= 1
    if operation(source, "var", "mse_loss", "relu", "abs", *CLAMPS):
        return interval(source).low == 0
    if is_named(operand, names.VARIANCE) and not operation(source, "add", "exp", "softplus"):
        return True
    return offset == 0 and all(sign > 0 and squared(plain(summed(term) or term)) for sign, term in rest)
