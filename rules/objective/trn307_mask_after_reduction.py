"""A mask is applied to a loss that is already one number, so it masks nothing.

With the default reduction the loss is the mean over every position, padding included. Multiplying that
by a mask and dividing by the mask's sum gives the same number back. Pass `reduction="none"`.

The losses then have the shape of the labels, so flatten or cut the mask as you do the labels.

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

from trainlint.api import (
    CASTS,
    LOSSES,
    RESHAPES,
    TOKEN_LOSSES,
    UNKNOWN,
    Call,
    File,
    Fix,
    Operation,
    Report,
    Rewrite,
    Value,
    WrongGradient,
    carriers,
    constant,
    consumers,
    downstream,
    has_unseen_callers,
    in_every_call,
    is_mask,
    is_reduced,
    is_returned,
    number,
    operation,
    outermost,
    plain,
    rule,
    shaped_alike,
    uses,
    written_operation,
)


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
                and number(mask) is None
                and is_summed
                and not operation(plain(mask), "any", "all")
                and "ignore_index" not in loss.operands
            ):
                yield Report(
                    outermost(product.value),
                    'the loss is already one number here, so this mask hides nothing; pass reduction="none"',
                    related=[(loss.value, "it is reduced here")],
                    fix=_fix(loss, product, mask),
                    claim=WrongGradient(product.value, loss.input, mask),
                )


def _fix(loss: Operation, product: Operation, mask: Value) -> Fix | None:
    """The losses get the target's shape, so the mask must have it, and nothing else may read them."""
    call, readers = loss.value, consumers(loss.value)
    if not (isinstance(call, Call) and written_operation(call) and readers and product.value.scope is call.scope):
        return None
    rewrite = Rewrite(call)
    rewrite.add_keyword(call, "reduction", '"none"')
    rewrite.require([each.value for each in readers] == [product.value] and not product.in_place)
    rewrite.require(not any(map(is_returned, carriers(call))) and "size_average" not in loss.operands)
    rewrite.require(len(call.arguments) <= 2 and constant(loss.get("reduction")) in (UNKNOWN, "mean"))
    function = call.scope.function
    is_per_label = loss.name in TOKEN_LOSSES and not (function and has_unseen_callers(function))
    pairs = zip(in_every_call(loss["target"]), in_every_call(mask), strict=True)
    rewrite.require(all(shaped_alike(*pair, by_custom=is_per_label) for pair in pairs))
    return rewrite.fix('pass reduction="none"')
