"""A logarithm is differentiated, and nothing keeps its operand from 0.

At 0 the value is `-inf` and the gradient infinite, and `p * log(p)` is NaN. The operand is often
positive for reasons that the code does not show, which is why this rule is opt-in. Forms with a rule
of their own are left to that rule.

Clamp the operand to a number that its dtype can hold. `torch.xlogy` repairs the value at 0, but not the gradient.

## Bad

```python
import torch

def divergence(p, q):
    return (p * torch.log(p / q)).sum()
```

## Good

```python
import torch

def divergence(p, q):
    floor = torch.finfo(p.dtype).tiny
    return (p * (p.clamp(min=floor).log() - q.clamp(min=floor).log())).sum()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    Report,
    Singular,
    exponentials_in,
    in_where_branch,
    is_tested,
    logarithm_of,
    may_require_grad,
    operation,
    plain,
    records_gradients,
    rule,
    singular_operand,
    squared,
    terms,
)


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    for log in file.operations("log"):
        operand = singular_operand(log)
        if not operand or logarithm_of(log, "sigmoid", "softmax") or in_where_branch(log.value, operand):
            continue
        has_own_rule = any(exponentials_in(operand)) or any(
            operation(squared(term) or plain(term), "exp", "tanh") for _, term in terms(operand)
        )
        if (
            not has_own_rule
            and records_gradients(log.value)
            and may_require_grad(operand)
            and not is_tested(operand, log.value)
        ):
            yield Report(
                log.value,
                "this logarithm is -inf, with an infinite gradient, where its operand is 0; clamp the operand",
                claim=Singular(log.value, (operand,)),
            )
