"""A variance, an RMS or a norm is computed in fp16, where the squares overflow.

The square of 256 is already infinite in fp16. One such activation makes a hand-written RMSNorm return
zeros, silently, and a gradient norm infinite. Upcast before squaring, or use `F.rms_norm`.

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
    return x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6).to(x.dtype)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.analysis.algebra import is_torch, plain, squared, terms
from trainlint.analysis.constants import number
from trainlint.analysis.file import File
from trainlint.analysis.flow import downstream
from trainlint.analysis.gradients import in_model_code
from trainlint.analysis.intervals import interval
from trainlint.analysis.operations import Operation, operation
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import Value
from trainlint.claims import LosesPrecision
from trainlint.knowledge.operations import SAME_ELEMENTS
from trainlint.rule import Report, rule

AVERAGES = Trigger(r"mean\(|var\(")
IN_RMS_CLASS = Trigger(r"class \w*(?:RMS|Rms)")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for found, operand, result in chain(_mean_squares(file), _norms(file)):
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


def _norms(file: File) -> Iterator[tuple[Operation, Value, Value]]:
    """A gradient norm, or a normalisation layer made of `F.normalize`."""
    if Trigger(r"\.grad\b").occurs_in(file.module.document.text):
        for found in file.operations_near(Trigger(r"def \w*clip_grad"), "norm"):
            function = found.value.scope.function
            if function and "clip_grad" in function.name and (number(found.get("p")) == 2 or "p" not in found.operands):
                yield from [] if operation(found.input, "stack") else [(found, found.input, found.value)]
    for found in file.operations("normalize") if IN_RMS_CLASS.occurs_in(file.module.document.text) else ():
        owner = found.value.scope.function.owner if found.value.scope.function else None
        if owner and "rms" in owner.name.lower() and is_torch(found) and (number(found.get("eps")) or 0) < 1e-7:
            yield found, found.input, found.value
