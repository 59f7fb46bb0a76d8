"""A model is trained under fp16 autocast without loss scaling, so small gradients become 0.

fp16 flushes gradients below `3e-8` to 0, and training slows or stalls without any error. `autocast`
without a dtype means fp16 on CUDA. Use a `GradScaler`, or bf16, which needs none but takes an
Ampere GPU or later. accelerate, Fabric and DeepSpeed scale for you when their `backward` is called.

## Bad

```python
import torch

def train(model, optimizer, batches):
    for batch in batches:
        with torch.autocast("cuda"):
            loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
```

## Good

```python
import torch

def train(model, optimizer, batches):
    for batch in batches:
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    LOSSES,
    Call,
    Effect,
    File,
    LoopDeparts,
    Opaque,
    Precision,
    Report,
    Timeline,
    Value,
    autocast_dtype,
    called,
    excludes,
    ingredients,
    is_frozen,
    is_named,
    names,
    number,
    operation,
    operation_at,
    origin,
    project_mentions,
    records_gradients,
    resolve,
    rule,
    targets,
    words,
)

SET_THE_DEFAULT = words("set_autocast_dtype set_autocast_gpu_dtype")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge) if Precision.AMP_FP16 in file.precisions else iter(())


def _judge(timeline: Timeline) -> Iterator[Report]:
    if (
        not timeline.of("step")
        or not timeline.reach.calling("autocast")
        or project_mentions(timeline.scope.module, SET_THE_DEFAULT)
    ):
        return
    for backward in timeline.of("backward"):
        if backward.through or not backward.subject or _is_scaled_by_hand(backward.subject):
            continue
        parts = (
            each for each in ingredients(backward.subject) if isinstance(each, Call) and _is_learned(each, timeline)
        )
        regions = (region for part in parts for region in part.regions())
        for block in (resolve(region.head) for region in regions if region.kind == "with"):
            is_fp16 = (
                isinstance(block, Call) and called(block) == "torch.autocast" and autocast_dtype(block) == "float16"
            )
            if is_fp16 and not excludes(block, backward.value) and not _has_a_scaled_twin(timeline, backward):
                yield Report(
                    block,
                    "this trains in fp16 without loss scaling, so gradients below 3e-8 become 0; "
                    "use a GradScaler, or dtype=torch.bfloat16",
                    related=[(backward.value, "the loss is not scaled")],
                    claim=LoopDeparts(timeline, (backward, timeline.of("step")[0]), "underflow", kept=block),
                )


def _is_learned(step: Value, timeline: Timeline) -> bool:
    """Not the pass of a teacher or a frozen encoder, nor what only prepares its input."""
    if operation_at(step):
        return records_gradients(step) and getattr(operation_at(step), "name", "") in LOSSES
    if origin(step) is not step and any(each.function.owner is None for each in targets(step)):
        return False  # The steps inside the helper speak for it.
    return records_gradients(step) and not any(is_frozen(timeline, each.inputs[0]) for each in step.call_chain())


def _is_scaled_by_hand(loss: Value) -> bool:
    source, product = origin(loss), operation(loss, "mul")
    factors = product.operands.values() if product else ()
    is_from_a_manager = isinstance(source, Opaque)  # apex's `with scale_loss(...) as scaled`
    return is_from_a_manager or any((number(each) or 0) >= 64 or is_named(each, names.LOSS_SCALE) for each in factors)


def _has_a_scaled_twin(timeline: Timeline, backward: Effect) -> bool:
    """An option then chooses between the two, and is taken to go with the precision."""
    return any(each.through and each.excludes(backward) for each in timeline.of("backward"))
