"""A loss compares a prediction of shape (N, 1) with a target of shape (N,), and so each prediction with every target.

The two are broadcast to (N, N), and a regression then learns only the mean of its targets. torch's losses warn once,
and a subtraction says nothing. Use `squeeze(-1)` on the column.

Both shapes must follow from the code. A column that is made on the spot for a subtraction, as in `a[:, None] - b`, is
taken to be meant.

## Bad

```python
import torch.nn.functional as F
from torch import nn

head = nn.Linear(64, 1)

def loss(features, targets):
    return F.mse_loss(head(features), targets.view(-1))
```

## Good

```python
import torch.nn.functional as F
from torch import nn

head = nn.Linear(64, 1)

def loss(features, targets):
    return F.mse_loss(head(features).squeeze(-1), targets.view(-1))
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    Operation,
    Report,
    ShowsInARun,
    Value,
    downstream,
    is_a_column,
    is_a_vector,
    operation,
    rule,
    shape_of,
    timelines_of,
)

LOSSES = ("mse_loss", "l1_loss", "smooth_l1_loss")


@rule("error")
def check(file: File) -> Iterator[Report]:
    yield from file.losses(LOSSES, lambda loss: _crossed(loss, loss.input, loss["target"]))
    for difference in file.operations_using(["sub"], ["backward"]) if timelines_of(file.module) else ():
        if _is_a_distance(difference) and not any(map(_is_made_a_column, difference.operands.values())):
            yield from filter(None, [_crossed(difference, difference.input, difference["other"])])


def _crossed(loss: Operation, one: Value, other: Value) -> Report | None:
    for column, vector in ((one, other), (other, one)):
        if is_a_vector(shape_of(vector)) and is_a_column(shape_of(column)):
            return Report(
                loss.value,
                "shapes (N, 1) and (N,) are broadcast, so each prediction is compared with every target; "
                "squeeze(-1) the column",
                related=[(column, "this has the shape (N, 1)"), (vector, "this has the shape (N,)")],
                claim=ShowsInARun("broadcast"),
            )
    return None


def _is_a_distance(difference: Operation) -> bool:
    later = downstream(difference.value, lambda use: use.operation.name in ("pow", "square", "abs"))
    return any(use.before and use.operation.name in ("mean", "sum") and not use.operation.get("dim") for use in later)


def _is_made_a_column(operand: Value) -> bool:
    return operation(operand, "unsqueeze", "view", "reshape") is not None and is_a_column(shape_of(operand))
