"""An epsilon that guards a division, a root or a logarithm is 0 in fp16.

fp16 rounds anything below `3e-8` to 0, so `1e-8` and the default of `F.normalize`, `1e-12`, guard nothing there.
Clamp to `1e-4` or more, which affects every smaller operand, in fp32 too. An upcast repairs only the value: at 0,
the gradient is one over the epsilon, which overflows on its way back into fp16. bf16 keeps such epsilons, and
`nn.LayerNorm` adds its own in fp32. Only model and loss code is reported.

The rule is opt-in: too many such operands are fp32 for reasons that lie elsewhere.

## Bad

```python
def unit(x):
    return x / (x.norm(dim=-1, keepdim=True) + 1e-8)
```

## Good

```python
def unit(x):
    return x / x.norm(dim=-1, keepdim=True).clamp(min=1e-4)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    LOGS,
    NORMALIZE_EPSILON,
    TINY_NUMBER,
    File,
    LosesPrecision,
    Operation,
    Report,
    Value,
    epsilons,
    is_differentiated,
    literal_behind,
    logarithm_of,
    number,
    number_text,
    operation,
    plain,
    root_operand,
    rule,
    squared,
    summed,
)

ROUNDS_TO_ZERO = 2.0**-25


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    if not any(precision.activations == "float16" for precision in file.precisions):
        return
    yield from _in_normalize(file)
    for guard in file.operations_using(["add", "clamp", "clamp_min"], [TINY_NUMBER]):
        for epsilon in epsilons(guard, below=ROUNDS_TO_ZERO):
            consumer = epsilon.consumer.operation
            precisions = file.may_be(["float16"], guard.value)
            if precisions and not _has_own_rule(consumer, epsilon.guarded) and is_differentiated(guard.value):
                yield Report(
                    guard.value,
                    f"{number_text(number(epsilon.constant) or 0)} is 0 in fp16, so it does not guard the "
                    f"{consumer.name} "
                    "there; use at least 1e-4",
                    related=[(literal_behind(epsilon.constant), "the epsilon")],
                    claim=LosesPrecision(consumer.value, epsilon.guarded),
                    precisions=precisions,
                )


def _in_normalize(file: File) -> Iterator[Report]:
    """It divides by the larger of the norm and its `eps`."""
    for found in file.operations("normalize"):
        epsilon = number(found["eps"]) if found.get("eps") else NORMALIZE_EPSILON
        precisions = file.may_be(["float16"], found.value) if epsilon and epsilon < ROUNDS_TO_ZERO else []
        if precisions and found.complete and is_differentiated(found.value):
            yield Report(
                found.value,
                "the epsilon of normalize is 0 in fp16, so a vector of zeros gives NaN there; pass eps=1e-4",
                claim=LosesPrecision(found.value, found.input),
                precisions=precisions,
            )


def _has_own_rule(consumer: Operation, guarded: Value) -> bool:
    of_squares = operation(plain(guarded), "mean") and squared(plain(summed(guarded) or guarded))
    is_root = any(root_operand(found) for found in filter(None, [operation(plain(guarded))]))
    return bool(of_squares) or is_root or (consumer.name in LOGS and bool(logarithm_of(consumer, "sigmoid", "softmax")))
