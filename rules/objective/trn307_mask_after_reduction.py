"""A mask is applied to a loss that is already one number, so it masks nothing.

With the default reduction the loss is the mean over every position, padding included. Multiplying that
by a mask and dividing by the mask's sum gives the same number back. Pass `reduction="none"`.

## Bad

```python
import torch.nn.functional as F

def loss(logits, labels, mask):
    losses = F.cross_entropy(logits, labels)
    return (losses * mask).sum() / mask.sum().clamp(min=1)
```

## Good

```python
import torch.nn.functional as F

def loss(logits, labels, mask):
    losses = F.cross_entropy(logits, labels, reduction="none")
    return (losses * mask).sum() / mask.sum().clamp(min=1)
```
"""

from collections.abc import Iterator

from trainlint.analysis.algebra import plain
from trainlint.analysis.file import File
from trainlint.analysis.flow import downstream, uses
from trainlint.analysis.losses import LOSSES, is_reduced
from trainlint.analysis.masks import is_mask
from trainlint.analysis.operations import Operation, operation
from trainlint.analysis.origin import called
from trainlint.analysis.values import Call, outermost
from trainlint.claims import WrongGradient
from trainlint.findings import Fix
from trainlint.knowledge.operations import CASTS, RESHAPES
from trainlint.rewrite import Rewrite
from trainlint.rule import Report, rule


@rule("error")
def check(file: File) -> Iterator[Report]:
    for loss in filter(is_reduced, file.operations(*LOSSES)):
        for use in downstream(
            loss.value, lambda use: use.operation.name in CASTS | RESHAPES | {"div"} and use.operand == "input"
        ):
            product = use.operation
            mask = product.get("other" if use.operand == "input" else "input") if product.name == "mul" else None
            is_summed = any(later.name in ("sum", "mean") for later, _, _ in uses(product.value))
            if (
                mask
                and is_mask(mask)
                and is_summed
                and not operation(plain(mask), "any", "all")
                and "ignore_index" not in loss.operands
            ):
                yield Report(
                    outermost(product.value),
                    'the loss is already one number here, so this mask hides nothing; pass reduction="none"',
                    related=[(loss.value, "it is reduced here")],
                    fix=_fix(loss) if loss.value.scope is product.value.scope else None,
                    claim=WrongGradient(product.value, loss.input, mask),
                )


def _fix(loss: Operation) -> Fix | None:
    if (
        not (isinstance(loss.value, Call) and called(loss.value))
        or len(uses(loss.value)) > 1
        or len(loss.value.arguments) > 2
    ):
        return None
    rewrite = Rewrite(loss.value)
    rewrite.add_keyword(loss.value, "reduction", '"none"')
    return rewrite.fix('pass reduction="none"', safe=False)
