"""`log(1 - exp(x))` or `log(1 - tanh(x)**2)` cancels to `-inf` for ordinary inputs.

`exp(x)` rounds to 1 near `x = 0`, which for a log-probability means a confident model. `tanh(x)`
rounds to 1 from 3.5 in bf16 and from 9.1 in fp32, which a squashed Gaussian policy reaches. Write
`logsigmoid(log(-expm1(x)) - x)` and `2 * (log(2) - x - softplus(-2 * x))`. A form with an epsilon is not reported.

The shorter `log(-expm1(x))` loses its value and its gradient for a very negative `x`. A log-probability can
also round to exactly 0, where no form helps, so clamp it below 0 as well.

## Bad

```python
import torch

def log_odds(logp):
    return logp - torch.log1p(-torch.exp(logp))
```

## Good

```python
import torch
import torch.nn.functional as F

def log_odds(logp):
    return logp - F.logsigmoid(torch.log(-torch.expm1(logp)) - logp)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    LOGS,
    File,
    Formula,
    Operation,
    Report,
    Unstable,
    in_where_branch,
    interval,
    is_selected,
    is_torch,
    log_operand,
    operation,
    rule,
    squared,
    substitute,
)

TANH_FORM = "2 * (math.log(2) - x - torch.nn.functional.softplus(-2 * x))"
STABLE_FORM = "torch.nn.functional.logsigmoid(torch.log(-torch.expm1(x)) - x)"
FORMULAS = [Formula(old, STABLE_FORM) for old in ("log(1 - exp(x))", "log1p(-exp(x))")]


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.formulas(LOGS, _judge, fed_by=["exp", "tanh"])


def _judge(log: Operation) -> Report | None:
    offset, rest = log_operand(log)
    if offset != 1 or len(rest) != 1 or rest[0][0] > 0 or not is_torch(log) or in_where_branch(log.value, rest[0][1]):
        return None
    term = rest[0][1]
    exp, tanh = operation(term, "exp"), operation(squared(term) or term, "tanh")
    if exp and interval(exp.input).high > -0.01 and not is_selected(exp.input):
        return Report(
            log.value,
            "exp(x) rounds to 1 near x = 0, so log(1 - exp(x)) is -inf there; write logsigmoid(log(-expm1(x)) - x)",
            fix=substitute(log.value, FORMULAS),
            claim=Unstable(log.value, exp.input, STABLE_FORM),
        )
    if tanh and squared(term) and not interval(tanh.input).within(-3, 3):
        return Report(
            log.value,
            "log(1 - tanh(x)**2) is -inf from |x| = 3.5 in bf16 and from 9.1 in fp32; "
            "write 2 * (log(2) - x - softplus(-2 * x))",
            claim=Unstable(log.value, tanh.input, TANH_FORM),
        )
    return None
