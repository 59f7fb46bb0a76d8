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
from itertools import chain, islice

from trainlint.api import (
    BACKWARDS,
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
    names,
    number,
    operation,
    operation_at,
    outermost,
    plain,
    rule,
    shaped_alike,
    strip,
    uses,
    with_more_context,
    written_operation,
)

KEEP_A_NUMBER = CASTS | RESHAPES | {"div"}


@rule("error")
def check(file: File) -> Iterator[Report]:
    for loss, product, mask in chain(_products_of_losses(file), _products_before_backward(file)):
        is_summed = any(later.name in ("sum", "mean") for later, _, _ in uses(product.value))
        is_per_position = is_mask(mask) and number(mask) is None and not operation(plain(mask), "any", "all")
        if is_per_position and is_summed and "ignore_index" not in loss.operands:
            yield Report(
                outermost(product.value, 0 if loss.value.scope.module is file.module else product.value.scope.depth),
                'the loss is already one number here, so this mask hides nothing; pass reduction="none"',
                related=[(loss.value, "it is reduced here")],
                fix=_fix(loss, product, mask),
                claim=WrongGradient(product.value, loss.input, mask),
            )


def _products_of_losses(file: File) -> Iterator[tuple[Operation, Operation, Value]]:
    for loss in filter(is_reduced, file.operations(*LOSSES)):
        for use in downstream(loss.value, lambda use: use.operation.name in KEEP_A_NUMBER and use.operand == "input"):
            if use.operation.name == "mul":
                yield loss, use.operation, use.operation["other" if use.operand == "input" else "input"]


def _products_before_backward(file: File) -> Iterator[tuple[Operation, Operation, Value]]:
    """For a loss that a model in another file returns."""
    for written in file.operations_using(["mul"], BACKWARDS, file.words_like(names.MASK)):
        for one, other in (("input", "other"), ("other", "input")):
            views = map(operation_at, islice(with_more_context(written.value), 8)) if is_mask(written[other]) else ()
            for product in filter(None, views):
                loss = operation(strip(product[one], KEEP_A_NUMBER), *LOSSES)
                if loss and is_reduced(loss) and loss.value.scope.module is not file.module:
                    yield loss, product, product[other]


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
