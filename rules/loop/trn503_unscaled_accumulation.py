"""The losses of accumulated micro-batches are summed instead of averaged.

The gradient grows with the number of micro-batches, which changes the effective learning rate under
SGD, and what clipping does under any optimizer. Divide each loss by that number. accelerate and
DeepSpeed do so in their `backward`, and a loss that is weighted in any way is not reported.

If you tuned the learning rate or the clipping limit on the summed gradients, tune it again.

## Bad

```python
def train(model, optimizer, batches, accumulation_steps):
    for step, batch in enumerate(batches):
        model(batch).backward()
        if (step + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()
```

## Good

```python
def train(model, optimizer, batches, accumulation_steps):
    for step, batch in enumerate(batches):
        (model(batch) / accumulation_steps).backward()
        if (step + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()
```
"""

import re
from collections.abc import Iterator

from trainlint.api import (
    TRAINING,
    Call,
    Effect,
    File,
    LoopDeparts,
    Opaque,
    Report,
    Value,
    called,
    constant,
    ingredients,
    names,
    objects,
    operation,
    operation_at,
    plain,
    present,
    rule,
    source_of,
    spelling,
    terms,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for timeline in file.timelines(TRAINING):
        rescales = any(
            re.search(r"scale_grad|div_|multiply_grads|mul_", spelling(each.value)) for each in timeline.of("call")
        )
        for backward in timeline.of("backward") if not rescales else ():
            averages = backward.through and not backward.is_scaled and "fabric" not in spelling(backward.through)
            for step in timeline.of("step") if not averages else ():
                count = _micro_batches(backward, step)
                if (
                    count
                    and constant(count) != 1
                    and backward.subject
                    and not (_is_weighted(backward.subject, count) or _is_in_the_rate(step, count))
                ):
                    yield Report(
                        backward.value,
                        f"the gradients of `{source_of(count)}` micro-batches are summed, not averaged; divide the "
                        "loss by that",
                        related=[(step.value, "they are applied here")],
                        claim=LoopDeparts(timeline, (backward, step), "average"),
                    )
                    break


def _micro_batches(backward: Effect, step: Effect) -> Value | None:
    if step.index < backward.index or not backward.loops:
        return None
    if backward.loops[0] in step.loops:
        period = step.period() if not backward.period() else None
        count = period[1] if period else None
    else:
        head = backward.loops[0]
        count = head.argument(0) if isinstance(head, Call) and called(head) == "builtins.range" else None
    return count if count and names.ACCUMULATION.search(spelling(count)) else None


def _is_in_the_rate(step: Effect, count: Value) -> bool:
    built = (each for each in (objects(step.subject) if step.subject else ()) if isinstance(each, Call))
    rates = filter(None, (operation(each.argument(1, "lr") or each, "div") for each in built))
    return any(spelling(rate["other"]) == spelling(count) for rate in rates)


def _is_weighted(loss: Value, count: Value) -> bool:
    options = [each for option in present(plain(loss)) for _, each in terms(option)]
    parts = list(ingredients(loss, limit=12))
    mentions_count = any(spelling(part) == spelling(count) for part in parts)
    is_sum = any(constant(found.get("reduction")) == "sum" for found in map(operation_at, options) if found)
    is_unseen = any(isinstance(option, Opaque) for option in options)
    is_counted = any("num_items_in_batch" in getattr(part, "keywords", ()) for part in parts)
    return (
        is_unseen
        or is_counted
        or mentions_count
        or is_sum
        or any(operation(option, "div", "mul", "sum") for option in options)
    )
