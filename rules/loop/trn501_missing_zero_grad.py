"""An optimizer steps in a loop and its gradients are never cleared.

`backward` adds to the gradients, so every step applies the sum of all batches so far. Any `zero_grad`
in the loop that can reach these parameters counts, the model's too. DeepSpeed clears them for you.

Under `accelerator.accumulate`, clear after the step. Clearing before the backward pass would drop all
micro-batches but the last.

## Bad

```python
def train(model, optimizer, batches):
    for batch in batches:
        model(batch).backward()
        optimizer.step()
```

## Good

```python
def train(model, optimizer, batches):
    for batch in batches:
        model(batch).backward()
        optimizer.step()
        optimizer.zero_grad()
```
"""

import re
from collections.abc import Iterator

from trainlint.api import (
    TRAINING,
    Effect,
    Element,
    File,
    Fix,
    LoopDeparts,
    Operator,
    Report,
    Rewrite,
    Timeline,
    Value,
    any_file_near,
    feeds,
    is_discarded,
    is_never_skipped,
    objects,
    origin,
    role,
    rule,
    same_object,
    spelling,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    for timeline in file.timelines(TRAINING):
        for step in timeline.of("step"):
            loop = step.loops[0] if step.loops else None
            passes = timeline.of("backward", within=loop) if loop else []
            if (
                not passes
                or not step.subject
                or any(_may_clear(zero, step) for zero in timeline.of("zero", within=loop))
            ):
                continue
            by_name = any(
                re.search(r"zero_g|reset|clear", spelling(each.value)) for each in timeline.of("call", within=loop)
            )
            by_others = "deepspeed" in file.module.document.text or timeline.escapes(step.subject, loop)
            if not (by_name or by_others or _is_built_in(step.subject, loop)):
                yield Report(
                    step.value,
                    "nothing clears this optimizer's gradients, so each step applies the sum of all batches so far; "
                    "call zero_grad()",
                    related=[(passes[0].value, "gradients add up here")],
                    fix=_fix(timeline, step, passes),
                    claim=LoopDeparts(timeline, (passes[0], step), "stale"),
                )


def _may_clear(zero: Effect, step: Effect) -> bool:
    is_another = zero.subject and role(zero.subject) == "optimizer" and not same_object(zero.subject, step.subject)
    return not is_another or any(
        isinstance(origin(each), Element | Operator) for each in (zero.subject, step.subject) if each
    )


def _is_built_in(optimizer: Value, loop: Value | None) -> bool:
    return any(region.head is loop for built in objects(optimizer) for region in built.regions())


def _fix(timeline: Timeline, step: Effect, passes: list[Effect]) -> Fix | None:
    optimizer = step.subject
    if optimizer is None or not is_discarded(step.value) or step.value.scope.caller:
        return None
    if passes[-1].index > timeline.of("step", within=step.loops[0])[0].index:
        return None  # The passes of a GAN leave gradients in each other's models.
    if any_file_near(step.value, lambda names: "step" in names.definitions and "zero_grad" not in names.definitions):
        return None  # The optimizer may be the project's own wrapper.
    return _after_the_step(timeline, step, optimizer) or _before_the_pass(timeline, step, optimizer, passes[0])


def _after_the_step(timeline: Timeline, step: Effect, optimizer: Value) -> Fix | None:
    """Where nothing else wants the gradients."""
    rewrite = Rewrite(step.value)
    rewrite.insert_after(step.value, f"{rewrite.text(optimizer)}.zero_grad()")
    rewrite.require(timeline.of("step") == [step] and not timeline.unseen_calls(step, None, within=step.loops[0]))
    rewrite.require(not any_file_near(step.value, lambda names: "grad" in names.words))
    return rewrite.fix("clear the gradients after the step")


def _before_the_pass(timeline: Timeline, step: Effect, optimizer: Value, first: Effect) -> Fix | None:
    """Where no gradient is there on purpose by then. accelerate accumulates without a sign in the loop."""
    if not is_never_skipped(step.value, first.value) or (first.through and not first.is_scaled):
        return None
    rewrite = Rewrite(first.value)
    rewrite.insert_before(first.value, f"{rewrite.text(optimizer)}.zero_grad()")
    rewrite.require(first.loops == step.loops and not timeline.reads_gradients(before=first))
    rewrite.require(all(feeds(each, first) for each in timeline.unseen_calls(None, first, within=step.loops[0])))
    return rewrite.fix("clear the gradients before the backward pass")
