"""`log(1 + exp(x))` overflows, where `softplus` does not.

`exp(x)` is infinite above 11.1 in fp16 and above 88.7 in fp32, although the result is just `x` there.
In the untaken branch of a `where`, it still turns the gradient NaN.

Above 20, `softplus` returns `x` itself. Only fp64 can tell, so there is no fix for a tensor that is known to be fp64.

## Bad

```python
import torch

def triplet_loss(margin):
    return torch.log(1 + torch.exp(-margin)).mean()
```

## Good

```python
import torch.nn.functional as F

def triplet_loss(margin):
    return F.softplus(-margin).mean()
```
"""

from collections.abc import Iterator
from functools import partial

from trainlint.api import (
    LOGS,
    File,
    Formula,
    Operation,
    Precision,
    Report,
    Unstable,
    dtype,
    in_where_branch,
    is_differentiated,
    is_selected,
    is_torch,
    log_operand,
    rule,
    substitute,
    unbounded_exp,
)

FORMULAS = [Formula(old, "torch.nn.functional.softplus(x)") for old in ("log(1 + exp(x))", "log1p(exp(x))")]


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.formulas(LOGS, partial(_judge, file), fed_by=["exp"])


def _judge(file: File, log: Operation) -> Report | None:
    offset, rest = log_operand(log)
    exp = unbounded_exp(rest[0][1]) if offset == 1 and len(rest) == 1 and rest[0][0] > 0 else None
    if (
        exp
        and is_torch(log)
        and not is_selected(exp.input)
        and (is_differentiated(log.value) or not in_where_branch(log.value, exp.input))
    ):
        # Above 20, softplus leaves out a term of 2e-9, which only fp64 can tell.
        is_double = dtype(exp.input, Precision.FP32) == "float64"
        return Report(
            log.value,
            "log(1 + exp(x)) is inf above x = 11.1 in fp16 and above 88.7 in fp32, with a NaN gradient even "
            "under a where; write softplus(x)",
            related=[(exp.value, "the exponential")],
            fix=None if is_double else substitute(log.value, FORMULAS),
            claim=Unstable(log.value, exp.input, "torch.nn.functional.softplus(x)"),
            precisions=file.may_overflow(exp),
        )
    return None
