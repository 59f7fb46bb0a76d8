"""A loss is given the wrong kind of input: probabilities for logits, or logits for log-probabilities.

`cross_entropy` applies its own softmax, and `binary_cross_entropy_with_logits` its own sigmoid. Applied
twice, the loss cannot approach 0 and the gradients shrink. `nll_loss` applies none, so on raw logits it
falls without bound. `log_softmax` before `cross_entropy` is harmless, and is not reported.

If you take the activation out of the model for this, apply it wherever the outputs are read as probabilities.
Logits of `-inf` can make the loss NaN: fill masked ones with `-1e4`.

## Bad

```python
import torch.nn.functional as F

def loss(logits, target):
    return F.cross_entropy(logits.softmax(-1), target)
```

## Good

```python
import torch.nn.functional as F

def loss(logits, target):
    return F.cross_entropy(logits, target)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    Formula,
    Operation,
    Report,
    WrongLoss,
    activation_of,
    is_raw_output,
    is_reduced,
    operation,
    plain,
    rule,
    substitute,
)

APPLIED_TWICE = {"cross_entropy": "softmax", "binary_cross_entropy_with_logits": "sigmoid", "nll_loss": "softmax"}
CORRECT = "torch.nn.functional.{}(x, y, reduction='none')"
FORMULAS = [
    Formula(old, "x", safe=False, takes_infinities=False) for old in ("softmax(x, dim)", "softmax(x)", "sigmoid(x)")
]


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.losses(list(APPLIED_TWICE), _judge)


def _judge(loss: Operation) -> Report | None:
    activation = activation_of(loss.input, APPLIED_TWICE[loss.name])
    correct = CORRECT.format("cross_entropy" if loss.name == "nll_loss" else loss.name)
    if loss.name == "nll_loss" and activation and not is_reduced(loss):
        return None  # It picks each label's probability.
    if loss.name == "nll_loss" and (activation or is_raw_output(loss.input)):
        return Report(
            loss.value,
            f"nll_loss needs log-probabilities but is given {'probabilities' if activation else 'raw logits'}; "
            "use log_softmax, or cross_entropy on the logits",
            related=[(plain(loss.input), "its input")],
            claim=WrongLoss(loss.value, activation.input if activation else loss.input, correct, loss["target"]),
        )
    if activation is None:
        return _mixed_probabilities(loss) if loss.name == "cross_entropy" else None
    return Report(
        loss.value,
        f"{loss.name} applies {activation.name} itself, so it is applied twice and the loss cannot approach 0; pass "
        "the logits",
        related=[(activation.value, f"the first {activation.name}")],
        fix=substitute(loss.input, FORMULAS, "pass the logits"),
        claim=WrongLoss(loss.value, activation.input, correct, loss["target"]),
    )


def _mixed_probabilities(loss: Operation) -> Report | None:
    """A softmax that weighs one-hot rows gives probabilities again."""
    product = operation(plain(loss.input), "bmm", "matmul", "mm")
    weights = (
        activation_of(product.input, "softmax") if product and operation(plain(product["other"]), "one_hot") else None
    )
    message = (
        "cross_entropy applies softmax itself, and these are probabilities already; give their logarithm to nll_loss"
    )
    return Report(loss.value, message, related=[(weights.value, "the first softmax")]) if weights else None
