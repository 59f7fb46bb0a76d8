"""The logarithm of a sum or mean of unshifted exponentials overflows, where `logsumexp` does not.

`exp(x)` is infinite above 11.1 in fp16 and above 88.7 in fp32, and the sum is 0 where every term is
very negative. Code that subtracts the maximum first, or whose exponent is bounded, is not reported.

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

from trainlint.analysis.algebra import exponentials_in, is_torch, log_operand, summed
from trainlint.analysis.constants import constant
from trainlint.analysis.file import File
from trainlint.analysis.operations import Operation, operation
from trainlint.analysis.origin import origin, present
from trainlint.claims import LosesPrecision, Unstable
from trainlint.findings import Fix
from trainlint.rewrite import Rewrite
from trainlint.rule import Report, rule


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for log in filter(is_torch, file.operations("log")):
        offset, rest = log_operand(log)
        is_sum = len(rest) > 1 or any(
            summed(term) or len(present(term)) > 1 or operation(term, "setitem") for _, term in rest
        )
        exp = next((each for sign, term in rest if sign > 0 for each in exponentials_in(term)), None)
        if exp and is_sum:
            total = operation(rest[0][1], "sum", "mean") if len(rest) == 1 and not offset else None
            is_exact = total is not None and origin(total.input) is exp.value
            mean = " - math.log(x.shape[-1])" if total and total.name == "mean" else ""
            yield Report(
                log.value,
                "exp(x) is inf above x = 11.1 in fp16 and above 88.7 in fp32, and so is this logarithm of its sum; "
                "write logsumexp(x)",
                related=[(exp.value, "nothing shifts this exponent")],
                fix=_fix(log, total, exp) if total and is_exact and not mean else None,
                claim=Unstable(log.value, exp.input, f"x.logsumexp(-1, True){mean}")
                if is_exact
                else LosesPrecision(log.value, exp.input),
            )


def _fix(log: Operation, total: Operation, exp: Operation) -> Fix | None:
    if (
        "dim" not in total.operands
        or constant(total["dim"]) is None
        or "dtype" in total.operands
        or log.in_place
        or exp.in_place
    ):
        return None
    rewrite = Rewrite(log.value)
    options = "".join(f", {name}={rewrite.text(total[name])}" for name in ("dim", "keepdim") if name in total.operands)
    rewrite.wrap(log.value, exp.input, f"{rewrite.name('torch.logsumexp')}(", f"{options})")
    return rewrite.fix("use logsumexp", safe=True)
