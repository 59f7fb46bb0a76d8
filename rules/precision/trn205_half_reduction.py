"""A variance, an RMS or a norm is computed in fp16, where the squares overflow.

The square of 256 is already infinite in fp16. One such activation makes a hand-written RMSNorm return
zeros, silently. Written as `F.normalize(x) * sqrt(n)`, it gives NaN for a row of zeros. A gradient norm
that overflows makes clipping erase the gradients. Upcast first, or use `F.rms_norm`.

## Bad

```python
import torch

def rms_norm(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
```

## Good

```python
import torch

def rms_norm(x):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    CLAMPS,
    SAME_ELEMENTS,
    Attribute,
    Element,
    File,
    LosesPrecision,
    Operation,
    Report,
    Trigger,
    Value,
    api,
    called,
    conditions,
    downstream,
    in_model_code,
    interval,
    is_torch,
    number,
    operation,
    origin,
    plain,
    root_operand,
    rule,
    squared,
    strip,
    terms,
    words,
)

AVERAGES = Trigger(r"mean\(|var\(")
ROOTS = Trigger(r"\*\*\s*0?\.5", r"sqrt\(")
GRADIENTS = Trigger(r"\.grad\b")
SMALLEST_IN_FP16 = 2.0**-24
TO_A_TOTAL = SAME_ELEMENTS | CLAMPS | words("comprehension stack norm add sum pow square sqrt item")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for found, operand, result in chain(_mean_squares(file), _scaled_unit_vectors(file), _gradient_norms(file)):
        if _is_fallback(found.value):
            continue
        if file.may_be(["float16"], found.value) and interval(operand).magnitude().high >= 256:
            yield Report(
                found.value,
                "in fp16 this overflows for large inputs, or loses its epsilon for small ones; compute it in fp32",
                claim=LosesPrecision(result, operand),
            )


def _mean_squares(file: File) -> Iterator[tuple[Operation, Value, Value]]:
    """`x / sqrt(mean(x ** 2) + eps)`, which normalises."""
    for root in filter(is_torch, file.model_code.operations("sqrt", "rsqrt", near=AVERAGES)):
        parts = [plain(term) for _, term in terms(root.input)]
        mean = next(filter(None, (operation(part, "mean", "var") for part in parts)), None)
        square = mean and (mean if mean.name == "var" else operation(mean.input))
        operand = mean and (mean.input if mean.name == "var" else squared(mean.input))
        scaling = (use.operation for use in downstream(root.value, lambda use: use.operation.name in SAME_ELEMENTS))
        normalised = next((each for each in scaling if each.name == ("mul" if root.name == "rsqrt" else "div")), None)
        if square and operand and len(parts) > 1 and normalised and in_model_code(root.value):
            yield square, operand, normalised.value


def _scaled_unit_vectors(file: File) -> Iterator[tuple[Operation, Value, Value]]:
    """`F.normalize(x) * sqrt(n)`, which is the same normalisation."""
    if not ROOTS.occurs_in(file.module.document.text):
        return
    for found in filter(is_torch, file.model_code.operations("normalize")):
        if (number(found.get("eps")) or 0) < SMALLEST_IN_FP16:
            later = downstream(found.value, lambda use: use.operation.name in SAME_ELEMENTS | {"mul"})
            scales = (each for use in later if use.operation.name == "mul" for each in use.operation.operands.values())
            if any((scale := operation(each)) and root_operand(scale) for each in scales):
                yield found, found.input, found.value


def _gradient_norms(file: File) -> Iterator[tuple[Operation, Value, Value]]:
    """The norm of a gradient, where something is divided by it, as clipping does."""
    for found in file.operations("norm", near=GRADIENTS):
        if ("p" not in found.operands or number(found["p"]) == 2) and _is_gradient(found.input):
            later = downstream(found.value, lambda use: use.operation.name in TO_A_TOTAL)
            if any(use.operation.name == "div" and use.operand == "other" for use in later):
                yield found, found.input, found.value


def _is_gradient(value: Value, depth: int = 0) -> bool:
    """`p.grad`, or one of a list of those."""
    source = strip(value, SAME_ELEMENTS | {"comprehension"})
    if isinstance(source, Element) and depth < 4:
        return _is_gradient(source.whole, depth + 1)
    return isinstance(source, Attribute) and source.name == "grad"


def _is_fallback(value: Value) -> bool:
    """Whether the line is only for a torch too old to have some function."""
    tests = (origin(head) for kind, head in conditions(value) if kind == "else")
    asked = (test.inputs[1] for test in tests if called(test) == "builtins.hasattr" and test.inputs[1:])
    return any((api(each) or "").partition(".")[0] == "torch" for each in asked)
