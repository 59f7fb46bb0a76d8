"""A sigmoid feeds `BCELoss`: the loss saturates, and it raises under CUDA autocast.

Once the sigmoid rounds to 1, from 6.3 in bf16 and from 16.7 in fp32, a confidently wrong sample gets no
gradient. Give the logits to `binary_cross_entropy_with_logits` instead.

If you take the sigmoid out of the model for this, apply it wherever the outputs are read as probabilities.
A logit of `-inf` makes this loss NaN, so mask the losses, not the logits.

## Bad

```python
import torch.nn.functional as F

def loss(logits, target):
    return F.binary_cross_entropy(logits.sigmoid(), target)
```

## Good

```python
import torch.nn.functional as F

def loss(logits, target):
    return F.binary_cross_entropy_with_logits(logits, target)
```
"""

from collections.abc import Iterator

from trainlint.api import File, Formula, Operation, Report, Unstable, activation_of, records_gradients, rule, substitute

STABLE_FORM = "torch.nn.functional.binary_cross_entropy_with_logits(x, y, reduction='none')"
FORMULA = Formula(
    "binary_cross_entropy(sigmoid(x), ...)",
    "torch.nn.functional.binary_cross_entropy_with_logits(x, ...)",
    takes_infinities=False,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.losses(["binary_cross_entropy"], _judge)


def _judge(loss: Operation) -> Report | None:
    sigmoid = activation_of(loss.input, "sigmoid")
    if sigmoid is None or not records_gradients(loss.value):
        return None
    return Report(
        loss.value,
        "a sigmoid into BCE gives no gradient above x = 6.3 in bf16 or 16.7 in fp32, and raises under CUDA autocast; "
        "give the logits to binary_cross_entropy_with_logits",
        related=[(sigmoid.value, "the sigmoid")],
        fix=substitute(loss.value, [FORMULA]),
        claim=Unstable(loss.value, sigmoid.input, STABLE_FORM, loss["target"]),
    )
