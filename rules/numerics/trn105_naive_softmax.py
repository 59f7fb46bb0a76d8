"""A softmax or a sigmoid is written out with an unshifted `exp`, and gives NaN for large inputs.

`exp(x)` is infinite above 11.1 in fp16 and above 88.7 in fp32. Then `exp(x) / exp(x).sum()` is NaN, and
so is the gradient of `1 / (1 + exp(-x))`. The library functions shift the exponent for you.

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

from trainlint.analysis.algebra import constant_and_rest, exponentials_in, summed, unbounded_exp
from trainlint.analysis.constants import constant, number
from trainlint.analysis.dtypes import may_be_integer
from trainlint.analysis.file import File
from trainlint.analysis.gradients import is_differentiated
from trainlint.analysis.guards import ingredients, is_selected
from trainlint.analysis.operations import Operation, operation, operation_at
from trainlint.analysis.origin import origin
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import Attribute, spelling
from trainlint.claims import LosesPrecision
from trainlint.findings import Fix
from trainlint.rewrite import Rewrite
from trainlint.rule import Report, rule

EXP_AND_DIVISION = Trigger.functions("exp") & Trigger(
    r"/=?\s*\(", r"/=?\s*[\w.]*(?:exp|sum|den|scatter|segment|norm|total|[zZ]\b)", r"div_?\("
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for division in file.operations_near(EXP_AND_DIVISION, "div"):
        if isinstance(division["other"], Attribute) or not any(
            spelling(part) == "exp" for part in ingredients(division["other"], limit=30)
        ):
            continue
        offset, rest = constant_and_rest(division["other"])
        above = next(exponentials_in(division.input), None)
        below = next((each for sign, term in rest if sign > 0 for each in exponentials_in(term)), None)
        if below is None or is_selected(below.input):
            continue
        if offset == 1 and len(rest) == 1 and unbounded_exp(rest[0][1]):
            if above or is_differentiated(division.value):
                yield _report(division, below, "sigmoid", _sigmoid_fix(division, below))
        elif above and (len(rest) > 1 or summed(rest[0][1])):
            yield _report(division, above, "softmax", _softmax_fix(division, above))


def _report(division: Operation, exp: Operation, function: str, fix: Fix | None) -> Report:
    return Report(
        division.value,
        f"exp(x) is inf above x = 11.1 in fp16 and above 88.7 in fp32, and 0 far below 0, where this {function} "
        f"or its gradient is NaN; write torch.{function}",
        related=[(exp.value, "nothing shifts this exponent")],
        fix=fix,
        claim=LosesPrecision(division.value, exp.input),
    )


def _sigmoid_fix(division: Operation, exp: Operation) -> Fix | None:
    negated = operation_at(exp.input)
    if number(division.input) != 1 or not negated or negated.name != "neg" or division.in_place or exp.in_place:
        return None
    rewrite = Rewrite(division.value)
    rewrite.wrap(division.value, negated.input, f"{rewrite.name('torch.sigmoid')}(", ")")
    return rewrite.fix("use sigmoid", safe=True)


def _softmax_fix(division: Operation, exp: Operation) -> Fix | None:
    total = operation(division["other"], "sum")
    if not total or "dim" not in total.operands or constant(total.get("keepdim")) is not True or division.in_place:
        return None
    if (
        not (origin(division.input) is exp.value is origin(total.input))
        or exp.in_place
        or number(total["dim"]) is None
        or may_be_integer(exp.input)
    ):
        return None
    rewrite = Rewrite(division.value)
    rewrite.wrap(division.value, exp.input, f"{rewrite.name('torch.softmax')}(", f", dim={rewrite.text(total['dim'])})")
    return rewrite.fix("use softmax", safe=True)
