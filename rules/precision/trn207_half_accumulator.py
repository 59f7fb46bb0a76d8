"""A moving average or Adam's state is kept in half precision, where small updates round away.

With a decay of 0.999, a bf16 average of weights never moves at all. Adam on fp16 parameters divides by
an epsilon that is 0, and gives NaN at once. Keep such state in fp32, and use autocast for speed. The
rule needs to see the cast: it does not assume that a model is in half.

Make the average a copy: `.float()` returns an fp32 weight itself, and the update would then overwrite it.

## Bad

```python
import torch

class Average:
    def __init__(self, weight):
        self.mean = weight.detach().bfloat16()

    def update(self, weight):
        self.mean.mul_(0.999).add_(weight, alpha=0.001)
```

## Good

```python
import torch

class Average:
    def __init__(self, weight):
        self.mean = weight.detach().to(torch.float32, copy=True)

    def update(self, weight):
        self.mean.mul_(0.999).add_(weight.detach(), alpha=0.001)
```
"""

import re
from collections.abc import Iterator

from trainlint.api import (
    HALVES,
    File,
    HalfStepFails,
    Operation,
    Precision,
    Report,
    Stalls,
    Trigger,
    Value,
    called,
    dtype,
    fp16_cast_of,
    number,
    operation,
    optimized_models,
    rule,
)

HALF = Trigger(r"\.(?:half|bfloat16)\(\)", r"dtype=torch\.b?float16", r"\.to\(torch\.b?float16")
ADAMS = ("torch.optim.Adam", "torch.optim.AdamW")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    if not HALF.occurs_in(file.module.document.text):
        return
    yield from _averages(file)
    if any(precision.activations == "float16" for precision in file.precisions):
        yield from _adams(file)


def _averages(file: File) -> Iterator[Report]:
    for update in file.operations_near(Trigger(r"mul_\(|lerp_?\(|decay|momentum"), "add", "lerp"):
        for scaled in (
            (operation(update[name], "mul") for name in ("input", "other")) if update.name == "add" else [update]
        ):
            state = scaled and _decayed(scaled)
            # What is half even in an fp32 run was cast on purpose.
            if state and dtype(state, Precision.FP32) in HALVES and dtype(update.value, Precision.FP32) in HALVES:
                message = "this average is kept in half precision, where its small updates round away; keep it in fp32"
                yield Report(update.value, message, claim=Stalls(update.value, state))
                break


def _decayed(step: Operation) -> Value | None:
    if step.name == "lerp":
        return step.input if 0 < (number(step["weight"]) or 0) <= 0.005 else None
    pairs = ((step.input, step["other"]), (step["other"], step.input))
    return next((state for state, decay in pairs if 0.995 <= (number(decay) or 0) < 1), None)


def _adams(file: File) -> Iterator[Report]:
    for call in Trigger.functions("Adam", "AdamW").calls(file.module):
        if called(call) in ADAMS and "eps" not in call.keywords and not call.unpacked:
            for model in optimized_models(call):
                if (cast := fp16_cast_of(model, call)) and not re.search(
                    r"FP16_?Optimizer|deepspeed|apex", file.module.document.text
                ):
                    message = (
                        "Adam's epsilon is 0 in fp16, so fp16 parameters turn NaN; keep them in fp32 and use autocast"
                    )
                    yield Report(
                        call, message, related=[(cast, "the model is cast here")], claim=HalfStepFails(call, cast)
                    )
