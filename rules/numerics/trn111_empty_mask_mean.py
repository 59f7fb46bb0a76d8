"""A masked mean divides by a count that can be 0, so one empty sample makes the loss NaN.

A completion that is truncated away, a node without edges or a speaker who is silent has an empty mask,
and `0 / 0` poisons every weight. Clamp the count to 1 or, for weights that can sum to less, to a small
number. An attention mask is not reported, as every sequence has a token, and neither is a count that a
branch or an assertion tests.

The rule is opt-in: many pipelines filter empty samples out, far from the loss.

## Bad

```python
def masked_mean(losses, mask):
    return (losses * mask).sum() / mask.sum()
```

## Good

```python
def masked_mean(losses, mask):
    return (losses * mask).sum() / mask.sum().clamp(min=1)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    BOOLEAN_RESULTS,
    DIVISION,
    File,
    Report,
    Rewrite,
    Singular,
    Value,
    destinations,
    factors,
    in_every_call,
    ingredients,
    interval,
    is_differentiated,
    is_mask,
    is_named,
    is_repaired,
    is_tested,
    is_torch,
    may_not_be_a_tensor,
    names,
    operation,
    plain,
    present,
    rule,
    same_tensor,
    source_of,
    spelling,
    words,
)

WHOLE_NUMBERS = BOOLEAN_RESULTS | words("invert logical_and logical_or one_hot ones ones_like zeros zeros_like")


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    for division in file.operations_using(["div"], [DIVISION, "div"], ["sum"]):
        count = operation(plain(division["other"]), "sum")
        if not count or not is_torch(count) or not _can_be_empty(count.input):
            continue
        weighted = list(factors(division.input))
        if len(weighted) < 2 or not any(same_tensor(factor, count.input) for factor in weighted):
            continue
        if (
            is_tested(plain(count.input), division.value)
            or is_repaired(division.value)
            or not is_differentiated(division.value)
        ):
            continue
        if any(map(names.STATISTIC.search, destinations(division.value))):
            continue
        rewrite = Rewrite(division.value)
        rewrite.wrap(division["other"], "", ".clamp(min=1)", atom=True)
        rewrite.require(is_mask(count.input) and not may_not_be_a_tensor(count.input))
        rewrite.require(not any(map(_may_be_fractional, in_every_call(count.input))))
        yield Report(
            division.value,
            f"this is 0 / 0 where `{source_of(count.input)}` is empty, and the NaN reaches every weight; clamp the "
            "count",
            fix=rewrite.fix("clamp the count to 1"),
            claim=Singular(division.value, (division.input, division["other"])),
        )


def _can_be_empty(weights: Value) -> bool:
    parts = list(ingredients(weights, limit=12))
    is_positive = any(
        spelling(part) in ("softmax", "exp", "sigmoid", "softplus", "ones", "ones_like") for part in parts
    )
    return (
        not is_positive
        and interval(weights).low <= 0
        and not any(is_named(part, names.NEVER_EMPTY_MASK) for part in parts)
    )


def _may_be_fractional(weights: Value) -> bool:
    """Such weights can sum to less than 1 without being empty."""
    made = (operation(plain(option)) for option in present(plain(weights)))
    return any(each and each.name not in WHOLE_NUMBERS for each in made)
