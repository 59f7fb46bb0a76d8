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

from collections.abc import Iterator

from trainlint.api import (
    HALVES,
    NEAR_ONE,
    File,
    HalfStepFails,
    Operation,
    Precision,
    Report,
    Stalls,
    Value,
    called,
    carriers,
    dtype,
    fp16_cast_of,
    is_foreign,
    number,
    operation,
    optimized_models,
    rule,
    spelling,
    words,
)

HALF = words("half bfloat16 float16")
ADAMS = ("torch.optim.Adam", "torch.optim.AdamW")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    yield from _averages(file)
    if any(precision.activations == "float16" for precision in file.precisions):
        yield from _adams(file)


def _averages(file: File) -> Iterator[Report]:
    for update in (
        file.operations_using(["add", "lerp"], ["mul_", "lerp", "lerp_", NEAR_ONE])
        if file.mentions(HALF) and file.mentions([NEAR_ONE, "lerp", "lerp_"])
        else ()
    ):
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
    for call in file.calls("Adam", "AdamW"):
        if called(call) in ADAMS and "eps" not in call.keywords and not call.unpacked:
            for model in optimized_models(call):
                # A wrapper that is given the optimizer may keep fp32 copies.
                is_wrapped = any(
                    is_foreign(user) and user.inputs[0] is not holder
                    for holder in carriers(call)
                    for user in holder.users
                    if "Scheduler" not in spelling(user) and not spelling(user).endswith("LR")
                )
                if (cast := fp16_cast_of(model, call)) and not is_wrapped:
                    message = (
                        "Adam's epsilon is 0 in fp16, so fp16 parameters turn NaN; keep them in fp32 and use autocast"
                    )
                    yield Report(
                        call, message, related=[(cast, "the model is cast here")], claim=HalfStepFails(call, cast)
                    )
