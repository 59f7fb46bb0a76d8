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
    File,
    Overflows,
    Report,
    Trigger,
    hides_padding,
    infinite_fill,
    is_mask,
    is_repaired,
    limit_fix,
    path_to_softmax,
    rule,
)

INFINITY = Trigger(r"inf\b(?<=[-.\"']inf)", r"Inf\b(?<=[-.\"']Inf)") & Trigger(
    r"[sS]oftmax", r"\*[\s(-]*(?:float\(|\w+\.inf)", r"inf[\"')]*\s*\*", r"return[^\n]*masked_fill"
)


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    for fill in filter(
        None, map(infinite_fill, file.model_code.operations_near(INFINITY, "masked_fill", "where", "mul", "setitem"))
    ):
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
