"""Two masks filled with `finfo.min` are added, which overflows to `-inf` in every dtype.

A position that both hide, such as padding in the future, becomes `-inf`, and a row of those gives NaN
in softmax. Combine the masks as booleans, and fill once. In fp16, one such mask also overflows on a score
below -16, so where you can, fill the scores themselves instead of adding to them.

## Bad

```python
import torch

def combine(future, padding, dtype):
    low = torch.finfo(dtype).min
    return torch.where(future, low, 0.0).to(dtype) + torch.where(padding, low, 0.0).to(dtype)
```

## Good

```python
import torch

def combine(future, padding, dtype):
    hidden = future | padding
    return torch.zeros_like(hidden, dtype=dtype).masked_fill(hidden, torch.finfo(dtype).min)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CLAMPS,
    File,
    Report,
    Singular,
    Value,
    downstream,
    ingredients,
    lowest_fill,
    operations_among,
    rule,
    spelling,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for total in operations_among(file.values_leading_to("finfo"), ["add"]):
        first = lowest_fill(total.input)
        second = first and lowest_fill(total["other"])
        if (
            first
            and second
            and not all(map(_is_triangle, (total.input, total["other"])))
            and not any(
                use.operation.name in (*CLAMPS, "max", "maximum") for use in downstream(total.value, lambda _: False)
            )
        ):
            yield Report(
                total.value,
                "both masks hold finfo.min, and their sum is -inf where they overlap; combine them as booleans and "
                "fill once",
                related=[(first, "one minimum"), (second, "the other")],
                claim=Singular(total.value, (total.input, total["other"])),
            )


def _is_triangle(mask: Value) -> bool:
    """Two of those make a band, and do not overlap."""
    return any(spelling(part).startswith(("tril", "triu")) for part in ingredients(mask, limit=10))
