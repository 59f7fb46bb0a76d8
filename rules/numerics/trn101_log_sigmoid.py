"""`log(sigmoid(x))` or `log(1 - sigmoid(x))` becomes infinite where `logsigmoid` does not.

The sigmoid rounds to 0 or 1 long before its logarithm is large, and a pairwise loss gets there as
soon as the model is confident. Autocast does not help, since it leaves the sigmoid in half. An
epsilon hides the infinity in fp32, but the loss goes flat and the worst samples get no gradient.

| Expression | fp32 | bf16 | fp16 |
|---|---|---|---|
| `log(sigmoid(x))` fails below | -89 | -89 | -11 |
| `log(1 - sigmoid(x))` fails above | 16.6 | 6.2 | 8.3 |

The fix is safe, unless it drops an epsilon. An operand that is bounded tightly enough is not reported.

## Bad

```python
import torch

def reward_loss(chosen, rejected):
    return -torch.log(torch.sigmoid(chosen - rejected)).mean()
```

## Good

```python
import torch.nn.functional as F

def reward_loss(chosen, rejected):
    return -F.logsigmoid(chosen - rejected).mean()
```
"""

import math
from collections.abc import Iterator

from trainlint.api import (
    LOGS,
    File,
    Formula,
    Operation,
    Precision,
    Report,
    Unstable,
    dtype,
    interval,
    logarithm_formulas,
    logarithm_of,
    records_gradients,
    rule,
    substitute,
)

MESSAGES = {
    False: "log(sigmoid(x)) loses its gradient below x = -11 in fp16, and is -inf below -89 even in fp32; "
    "write logsigmoid(x)",
    True: "log(1 - sigmoid(x)) is -inf above x = 6.2 in bf16, and above 16.6 even in fp32; write logsigmoid(-x)",
}
WITH_EPSILON = "{} with an epsilon goes flat, so the worst samples get no gradient; write {}"
SAFE_UP_TO = {
    False: {"float16": 11, "bfloat16": 87, "float32": 87, "float64": 700},
    True: {"float16": 7, "bfloat16": 5, "float32": 15, "float64": 35},
}
FORMULAS = [
    *logarithm_formulas("sigmoid(x)", "torch.nn.functional.logsigmoid(x)"),
    *logarithm_formulas("1 - sigmoid(x)", "torch.nn.functional.logsigmoid(-x)"),
    Formula("log1p(-sigmoid(x))", "torch.nn.functional.logsigmoid(-x)"),
]


@rule("warning", in_every_precision=True)
def check(file: File) -> Iterator[Report]:
    return file.formulas(LOGS, _judge, fed_by=["sigmoid"])


def _judge(log: Operation) -> Report | None:
    found = logarithm_of(log, "sigmoid")
    # An epsilon does its job where only the value is wanted.
    if not found or found.is_pooled or (found.epsilon and not records_gradients(log.value)):
        return None
    x, flipped = found.inner.input, found.complement
    message = MESSAGES[flipped]
    if found.epsilon:
        forms = ("log(1 - sigmoid(x))", "logsigmoid(-x)") if flipped else ("log(sigmoid(x))", "logsigmoid(x)")
        message = WITH_EPSILON.format(*forms)
    reach = interval(x).high if flipped else -interval(x).low
    limit = min(SAFE_UP_TO[flipped].get(dtype(x, precision), 0) for precision in Precision)
    return Report(
        found.site,
        message,
        related=[(found.inner.value, "the sigmoid"), (log.value, "the logarithm")],
        fix=substitute(found.site, FORMULAS),
        claim=Unstable(log.value, x, f"torch.nn.functional.logsigmoid({'-' * flipped}x)", path=found.path),
        guarded=reach <= limit and found.epsilon < math.exp(-max(reach, 0)) / 10,
    )
