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

import re
from collections.abc import Iterator

from trainlint.api import (
    TRAINING,
    Call,
    File,
    LoopDeparts,
    Precision,
    Report,
    autocast_dtype,
    called,
    ingredients,
    resolve,
    rule,
)

SCALES = re.compile(r"[sS]caler|scale_loss|loss_scale|set_autocast_\w*dtype")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    text = file.module.document.text
    if Precision.AMP_FP16 not in file.precisions or "autocast" not in text or SCALES.search(text):
        return
    for timeline in file.timelines(TRAINING):
        for backward in timeline.of("backward"):
            if backward.through or not backward.subject or not timeline.of("step"):
                continue
            blocks = (
                resolve(region.head)
                for part in ingredients(backward.subject)
                for region in part.regions()
                if region.kind == "with"
            )
            for block in blocks:
                if isinstance(block, Call) and called(block) == "torch.autocast" and autocast_dtype(block) == "float16":
                    yield Report(
                        block,
                        "this trains in fp16 without loss scaling, so gradients below 3e-8 become 0; "
                        "use a GradScaler, or dtype=torch.bfloat16",
                        related=[(backward.value, "the loss is not scaled")],
                        claim=LoopDeparts(timeline, (backward, timeline.of("step")[0]), "underflow", kept=block),
                    )
