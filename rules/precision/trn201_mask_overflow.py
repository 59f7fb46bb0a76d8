"""A mask or fill constant such as `-1e9` does not fit the tensor's dtype in half precision.

fp16 ends at 65504. Depending on the spelling, a larger constant raises (`masked_fill`, `full_like`)
or silently becomes `-inf` (`where`, `x[mask] =`, a cast), and then softmax gives NaN for a row that
is masked entirely, as padding makes them. fp32's own minimum does not fit bf16 either.

Use the minimum of the dtype that will hold the value. It overflows if it is scaled, or added to another
mask or to a score below -16, so combine masks as booleans and fill the scores once, after scaling. Use `-1e4`
where the filled values go on into an entropy or a loss with soft targets, and under TorchScript or `torch.fx`,
which cannot run `finfo`. An upcast of the tensor, or a branch on its dtype, makes a large constant safe, and
such code is not reported.

The fix is unsafe because it also changes the constant in fp32. It replaces only a literal, and only where
nothing is seen to compare, scale or sum the filled values, and the project scripts no module.

## Bad

```python
def attend(scores, padding):
    return scores.masked_fill(padding, -1e9).softmax(dim=-1)
```

## Good

```python
import torch

def attend(scores, padding):
    return scores.masked_fill(padding, torch.finfo(scores.dtype).min).softmax(dim=-1)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    FILL_OPERANDS,
    FLOATS,
    LARGE_NUMBER,
    SHORT_NAMES,
    Constant,
    File,
    Operator,
    Overflows,
    Report,
    Value,
    can_lose_a_row,
    fill_of,
    in_model_code,
    is_upcast,
    limit_fix,
    literal_behind,
    number,
    number_text,
    outermost,
    overflow_path,
    path_to_softmax,
    rule,
    spellings,
    uses,
)

TOO_LARGE = FLOATS["float16"].max + 1
RAISES = ("masked_fill", "fill", "full", "full_like", "new_full")


@rule("warning", in_every_precision=True)
def check(file: File) -> Iterator[Report]:
    literals = (value for value in file.values_using([LARGE_NUMBER]) if _is_large_literal(value))
    in_helpers = (found for literal in literals for found, _, _ in uses(literal) if found.value.scope.caller)
    candidates = chain(
        file.operations_using(
            ["masked_fill", "where"],
            file.imported_large_numbers() if file.mentions(spellings("masked_fill", "where")) else [],
            spellings("masked_fill", "where"),
        ),
        file.operations_using(list(FILL_OPERANDS), [LARGE_NUMBER]),
        file.operations_using(list(FILL_OPERANDS), ["finfo"], ["float32", "float64", "float", "double"]),
        in_helpers,
    )
    for fill in filter(None, (fill_of(found, TOO_LARGE) for found in candidates)):
        if not in_model_code(fill.operation.value):
            continue
        paths = {precision: overflow_path(fill, precision) for precision in file.precisions}
        failing = {precision.activations: path for precision, path in paths.items() if path is not None}
        if not failing and not is_upcast(fill):
            continue
        path = next(iter(failing.values()), [])
        raises = fill.operation.name in RAISES and not path
        if failing and not raises and not can_lose_a_row(fill, path):
            continue
        outcome = "raises" if raises else "becomes infinite, so a fully masked row gives NaN"
        amount = max(fill.amounts(), key=abs)
        dtypes = " or ".join(SHORT_NAMES[name] for name in failing) or "fp16"
        yield Report(
            outermost(fill.operation.value),
            f"{number_text(amount)} does not fit {dtypes}, where it {outcome}; "
            f"use torch.finfo(dtype).{'min' if amount < 0 else 'max'} of the tensor that holds it",
            related=[(literal_behind(fill.constant), "the constant"), (fill.operation.value, "the fill")]
            + [(use.operation.value, "it is narrowed here") for use in path[-1:]],
            fix=limit_fix(fill, path),
            claim=Overflows(fill, path_to_softmax(fill, path)),
            guarded=not failing,
            precisions=[each for each, path in paths.items() if path is not None] or None,
        )


def _is_large_literal(value: Value) -> bool:
    return isinstance(value, Constant | Operator) and abs(number(value) or 0) >= TOO_LARGE
