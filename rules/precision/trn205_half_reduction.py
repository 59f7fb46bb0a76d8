"""A root mean square is computed in fp16, where the squares overflow.

The square of 256 is already infinite in fp16. One such activation makes a hand-written RMSNorm or LayerNorm return
zeros, silently. Upcast first, or use `F.rms_norm`. `var` and `norm` add their squares in fp32, and are not reported.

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

from trainlint.api import (
    SAME_ELEMENTS,
    File,
    LosesPrecision,
    Operation,
    Parameter,
    Precision,
    Report,
    downstream,
    dtype,
    in_callers,
    in_model_code,
    interval,
    is_torch,
    operation,
    origin,
    plain,
    present,
    rule,
    squared,
    terms,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    roots = file.operations_using(["sqrt", "rsqrt"], ["sqrt", "rsqrt"], ["mean"])
    return filter(None, (_judge(root, file) for root in roots))


def _judge(root: Operation, file: File) -> Report | None:
    """`x / sqrt(mean(x ** 2) + eps)`, which normalises."""
    parts = [plain(term) for _, term in terms(root.input)]
    mean = next(filter(None, (operation(part, "mean") for part in parts)), None)
    square, operand = mean and operation(mean.input), mean and squared(mean.input)
    if not (square and operand and len(parts) > 1 and is_torch(root)):
        return None
    scaling = (use.operation for use in downstream(root.value, lambda use: use.operation.name in SAME_ELEMENTS))
    normalised = next((each for each in scaling if each.name == ("mul" if root.name == "rsqrt" else "div")), None)
    precisions = file.may_be(["float16"], square.value) if normalised else []
    if not (normalised and precisions and in_model_code(root.value)) or interval(operand).magnitude().high < 256:
        return None
    given = in_callers(operand) if isinstance(origin(operand), Parameter) else []
    if given and not any(file.may_be(["float16"], each) for each in given):
        return None
    if any(dtype(each, Precision.FP16) == "float32" for each in present(operand)):
        return None  # Code that offers an upcast has seen the problem.
    return Report(
        square.value,
        "in fp16 this overflows for large inputs, or loses its epsilon for small ones; compute it in fp32",
        claim=LosesPrecision(normalised.value, operand),
        precisions=precisions,
    )
