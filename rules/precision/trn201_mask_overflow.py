"""A mask or fill constant such as `-1e9` does not fit the tensor's dtype in half precision.

fp16 ends at 65504. Depending on the spelling, a larger constant raises (`masked_fill`, `full_like`)
or silently becomes `-inf` (`where`, `x[mask] =`, a cast), and then softmax gives NaN for a row that
is masked entirely, as padding makes them. fp32's own minimum does not fit bf16 either.

Use the minimum of the dtype that will hold the value. An upcast of the tensor, or a branch on its
dtype, makes a large constant safe, and such code is not reported. The fix is unsafe because it also
changes the constant in fp32.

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

from trainlint.analysis.constants import literal_behind, number
from trainlint.analysis.dtypes import dtype_operand
from trainlint.analysis.file import File
from trainlint.analysis.flow import Use
from trainlint.analysis.masks import (
    FILL_OPERANDS,
    Fill,
    can_lose_a_row,
    can_take_the_limit,
    fill_of,
    is_upcast,
    overflow_path,
    path_to_softmax,
)
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import Attribute, Constant, Operator, Value, outermost, spelling
from trainlint.claims import Overflows
from trainlint.findings import Fix
from trainlint.knowledge.dtypes import FLOATS, SHORT_NAMES
from trainlint.knowledge.operations import FIXED_CASTS
from trainlint.rewrite import Rewrite
from trainlint.rule import Report, number_text, rule

TOO_LARGE = FLOATS["float16"].max + 1
LARGE_NUMBER = Trigger(
    *(rf"{digit}[eE](?<!\w\w..)\+?0*(?:[4-9]|[1-9]\d\d?)\b(?![.'\"/-])" for digit in "0159"),
    r"-(?<![\w/]-)[\d.]+[eE]\+?\d+\b",
    r"-(?<![\w/]-)\s?\(?[\d_]{5,}\b",
    r"\.0\b(?<=[\d_]{5}\.0)",
    r"\*\*(?<=[\d (]..)\s?(?:[5-9]|\d\d)\b",
    r"float\(\s*[\"']-?\d",
    r"finfo\(\s*\w+\.(?:float|float32|float64|double)\)",
)
NAMED_CONSTANT = Trigger(
    r"(?:where|masked_fill_?)\([\s\S]{0,200}?(?:[A-Z_]{3}|\.\w*(?:value|bias|inf|neg|fill)\w*),?\s*\)"
)
RAISES = ("masked_fill", "fill", "full", "full_like", "new_full")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    file = file.model_code
    literals = (value for value in file.values_near(LARGE_NUMBER) if _is_large_literal(value))
    candidates = chain(
        file.operations("masked_fill", "where", near=NAMED_CONSTANT),
        file.operations_near(LARGE_NUMBER, *FILL_OPERANDS),
        file.in_helpers(literals, lambda _: False, *FILL_OPERANDS),
    )
    for fill in filter(None, (fill_of(found, TOO_LARGE) for found in candidates)):
        paths = {precision: overflow_path(fill, precision) for precision in file.precisions}
        failing = {precision.activations: path for precision, path in paths.items() if path is not None}
        if not failing and not is_upcast(fill):
            continue
        path = next(iter(failing.values()), [])
        raises = fill.operation.name in RAISES and not path
        if failing and not raises and not can_lose_a_row(fill, path):
            continue
        outcome = "raises" if raises else "becomes infinite, so a fully masked row gives NaN"
        dtypes = " or ".join(SHORT_NAMES[name] for name in failing) or "fp16"
        yield Report(
            outermost(fill.operation.value),
            f"{number_text(max(fill.amounts(), key=abs))} does not fit {dtypes}, where it {outcome}; "
            "use torch.finfo(dtype).min of the tensor that holds it",
            related=[(literal_behind(fill.constant), "the constant"), (fill.operation.value, "the fill")]
            + [(use.operation.value, "it is narrowed here") for use in path[-1:]],
            fix=_fix(fill, path),
            claim=Overflows(fill, path_to_softmax(fill, path)),
            guarded=not failing,
        )


def _is_large_literal(value: Value) -> bool:
    return isinstance(value, Constant | Operator) and abs(number(value) or 0) >= TOO_LARGE


def _fix(fill: Fill, path: list[Use]) -> Fix | None:
    """The limit comes from the dtype at the end of the path, where that can be named at the fill."""
    last = path[-1].operation if path else fill.operation
    amount, at = number(fill.constant), fill.operation.value
    if amount is None or at.scope.caller or not can_take_the_limit(fill):
        return None
    rewrite = Rewrite(at)
    if last.name in FIXED_CASTS:
        dtype = rewrite.name(f"torch.{FIXED_CASTS[last.name]}")
    elif holder := dtype_operand(last) or (last.get("input") if path else fill.filled()):
        is_dtype = "type" in spelling(holder) or (isinstance(holder, Attribute) and "float" in holder.name)
        if not is_dtype and last.name == "mul":
            return None  # A mask may be boolean or integer, and `finfo` takes neither.
        dtype = rewrite.text(holder) if is_dtype else rewrite.text(holder, atom=True) + ".dtype"
    else:
        return None
    limit = f"{rewrite.name('torch.finfo')}({dtype}).{'min' if amount < 0 else 'max'}"
    rewrite.replace(fill.constant, limit)
    return rewrite.fix(f"use {limit}", safe=False)
