"""Padding is masked with `-inf`, so softmax gives NaN for a row that is all padding.

One empty sequence, or left padding under a causal mask, is enough, in every precision. Fill with
`torch.finfo(scores.dtype).min`. Such a row then attends evenly to every position, so keep it out of the
loss. From torch 2.5, `scaled_dot_product_attention` gives zeros for it; in its boolean mask, `True` means
*keep*. A causal mask alone always leaves a position, and is not reported.

Multiplying a mask by `-inf` is worse: `0 * -inf` is NaN at every position that was to be kept.

The rule is opt-in: most pipelines never produce a row that is all padding.

## Bad

```python
def attend(scores, padding):
    return scores.masked_fill(padding, float("-inf")).softmax(-1)
```

## Good

```python
import torch

def attend(scores, padding):
    return scores.masked_fill(padding, torch.finfo(scores.dtype).min).softmax(-1)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    INFINITY,
    File,
    Overflows,
    Report,
    hides_padding,
    in_model_code,
    infinite_fill,
    is_mask,
    is_repaired,
    limit_fix,
    path_to_softmax,
    rule,
)


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    operations = file.operations_using(["masked_fill", "where", "mul", "setitem"], [INFINITY, "inf"])
    for fill in (each for each in map(infinite_fill, operations) if each and in_model_code(each.operation.value)):
        found, filled = fill.operation, fill.filled()
        if found.name == "mul":
            if filled and is_mask(filled):
                message = "0 * -inf is NaN, at every position that this mask keeps; use masked_fill"
                yield Report(found.value, message, claim=Overflows(fill, []), severity="error")
            continue
        condition = found.get("mask") or found.get("condition") or found["index"]
        path = path_to_softmax(fill, []) if hides_padding(condition) else []
        if path and not is_repaired(path[-1].operation.value):
            yield Report(
                found.value,
                "softmax gives NaN for a row in which this -inf hides every position; fill with torch.finfo(dtype).min",
                related=[(path[-1].operation.value, "the softmax")],
                fix=limit_fix(fill),
                claim=Overflows(fill, path),
            )
