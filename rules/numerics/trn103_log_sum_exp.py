"""The logarithm of a sum or mean of unshifted exponentials overflows, where `logsumexp` does not.

`exp(x)` is infinite above 11.1 in fp16 and above 88.7 in fp32, and the sum is 0 where every term is
very negative. Code that subtracts the maximum first, or whose exponent is bounded, is not reported.

For a mean of `n` terms, subtract `log(n)` from the result.

## Bad

```python
import torch

def partition(scores):
    return torch.log(torch.exp(scores).sum(dim=-1))
```

## Good

```python
import torch

def partition(scores):
    return torch.logsumexp(scores, dim=-1)
```
"""

from collections.abc import Iterator
from functools import partial

from trainlint.api import (
    File,
    Formula,
    LosesPrecision,
    Operation,
    Report,
    Unstable,
    exponentials_in,
    is_torch,
    log_operand,
    operation,
    origin,
    present,
    rule,
    substitute,
    summed,
)

FORMULAS = [
    Formula("log(sum(exp(x), axes))", "torch.logsumexp(x, dim=axes)"),
    Formula("log(sum(exp(x), axes, flag))", "torch.logsumexp(x, dim=axes, keepdim=flag)"),
]


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.formulas(["log"], partial(_judge, file), fed_by=["exp"])


def _judge(file: File, log: Operation) -> Report | None:
    offset, rest = log_operand(log)
    is_sum = len(rest) > 1 or any(
        summed(term)
        or any(summed(each) or operation(each, "add") for each in present(term))
        or operation(term, "setitem")
        for _, term in rest
    )
    exp = next((each for sign, term in rest if sign > 0 and is_sum for each in exponentials_in(term)), None)
    if exp and is_torch(log):
        total = operation(rest[0][1], "sum", "mean") if len(rest) == 1 and not offset else None
        is_exact = total is not None and origin(total.input) is exp.value
        mean = " - math.log(x.shape[-1])" if total and total.name == "mean" else ""
        return Report(
            log.value,
            "exp(x) is inf above x = 11.1 in fp16 and above 88.7 in fp32, and so is this logarithm of its sum; "
            f"write logsumexp(x){' - log(n)' * bool(mean)}",
            related=[(exp.value, "nothing shifts this exponent")],
            fix=substitute(log.value, FORMULAS),
            claim=Unstable(log.value, exp.input, f"x.logsumexp(-1, True){mean}")
            if is_exact
            else LosesPrecision(log.value, exp.input),
            precisions=file.may_overflow(exp),
        )
    return None
