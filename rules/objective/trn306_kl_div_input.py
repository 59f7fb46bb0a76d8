"""`kl_div` is given probabilities as its input, where it expects log-probabilities.

The result is silently something else, often negative. Only the target is a probability.

## Bad

```python
import torch.nn.functional as F

def distil(student, teacher):
    return F.kl_div(student.softmax(-1), teacher.softmax(-1), reduction="batchmean")
```

## Good

```python
import torch.nn.functional as F

def distil(student, teacher):
    return F.kl_div(student.log_softmax(-1), teacher.softmax(-1), reduction="batchmean")
```
"""

from collections.abc import Iterator

from trainlint.api import (
    SAME_ELEMENTS,
    File,
    Operation,
    Parameter,
    Report,
    WrongLoss,
    activation_of,
    in_callers,
    is_named,
    names,
    rule,
    strip,
)

CORRECT = "torch.nn.functional.kl_div(x.log(), y, reduction='none')"


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.losses(["kl_div"], _judge)


def _judge(loss: Operation) -> Report | None:
    source = strip(loss.input, SAME_ELEMENTS | {"mean"})
    is_seen = activation_of(source, "softmax", "sigmoid") is not None
    is_told = isinstance(source, Parameter) and is_named(source, names.PROBABILITY) and not in_callers(source)
    if not (is_seen or is_told):
        return None
    return Report(
        loss.value,
        "kl_div expects log-probabilities as its input, and gives a wrong loss for probabilities; "
        "compute them with log_softmax or logsigmoid",
        related=[(source, "probabilities")],
        claim=WrongLoss(loss.value, loss.input, CORRECT, loss["target"]),
        severity="error" if is_seen else "warning",
    )
