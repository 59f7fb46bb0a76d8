"""Gradients are clipped after every micro-batch, while they are still a partial sum.

Each clip shrinks what the earlier micro-batches added, so the step follows mostly the last one. Clip once, just before
the step. accelerate's `clip_grad_norm_` does not check for that itself: put it under `if accelerator.sync_gradients`.

## Bad

```python
import torch

def train(model, optimizer, batches):
    for index, batch in enumerate(batches):
        (model(batch) / 8).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        if (index + 1) % 8 == 0:
            optimizer.step()
            optimizer.zero_grad()
```

## Good

```python
import torch

def train(model, optimizer, batches):
    for index, batch in enumerate(batches):
        (model(batch) / 8).backward()
        if (index + 1) % 8 == 0:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    Effect,
    File,
    Fix,
    LoopDeparts,
    Report,
    Rewrite,
    Timeline,
    Value,
    accelerated_accumulation,
    constant,
    is_once_a_step,
    rule,
)

MESSAGE = "this clips a partial sum of gradients, so the last micro-batch outweighs the others; "


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for clip in (each for each in timeline.of("clip") if each.loops):
        passes = [each for each in timeline.of("backward", within=clip.loops[0]) if each.index < clip.index]
        backward = next((each for each in reversed(passes) if not each.excludes(clip)), None)
        step = timeline.step_after(backward) if backward else None
        if not (backward and step) or step.index < clip.index or is_once_a_step(clip, backward, step):
            continue
        related, claim = [(step.value, "the step")], LoopDeparts(timeline, (backward, clip, step), "gradients")
        count = timeline.micro_batches(backward, step)
        if count and constant(count) != 1 and not timeline.reads_gradients(clip, step):
            yield Report(clip.value, MESSAGE + "clip just before the step", related, claim=claim)
        elif found := accelerated_accumulation(backward):
            cure = "clip only if accelerator.sync_gradients"
            yield Report(clip.value, MESSAGE + cure, related, _guarded(clip, found.accelerator), claim)


def _guarded(clip: Effect, accelerator: Value) -> Fix | None:
    rewrite = Rewrite(clip.value)
    rewrite.guard(clip.value, f"{rewrite.text(clip.through or accelerator, atom=True)}.sync_gradients")
    return rewrite.fix("Clip only when the gradients are complete")
