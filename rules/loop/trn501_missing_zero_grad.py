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
    any_file_near,
    feeds,
    frameworks_behind,
    is_discarded,
    is_never_skipped,
    is_part_of,
    optimized_models,
    rule,
    same_object,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for step in timeline.of("step"):
        loop, passes = timeline.training_loop(step)
        if not (loop and step.subject) or any(framework.clears for framework in frameworks_behind(passes)):
            continue
        if any(
            _may_clear(zero, step, timeline) for zero in timeline.of("zero") if loop in zero.loops or zero.is_deferred
        ):
            continue
        if not (timeline.may_hide("zero_grad") or timeline.escapes(step.subject, timeline.of("call", within=loop))):
            yield Report(
                step.value,
                "nothing clears this optimizer's gradients, so each step applies the sum of all batches so far; "
                "call zero_grad()",
                related=[(passes[0].value, "gradients add up here")],
                fix=_fix(timeline, step, passes),
                claim=LoopDeparts(timeline, (passes[0], step), "stale"),
            )


def _may_clear(zero: Effect, step: Effect, timeline: Timeline) -> bool:
    """Unless it lies in another branch, or belongs to an optimizer that has a step of its own."""
    is_anothers = any(same_object(zero.subject, other.subject) for other in timeline.of("step"))
    mine, its = (list(optimized_models(each.subject)) if each.subject and is_anothers else [] for each in (step, zero))
    shares_weights = any(same_object(one, other) for one in mine for other in its)
    is_its_own = zero.subject and step.subject and is_part_of(zero.subject, step.subject)  # Or one that it wraps.
    return not zero.excludes(step) and bool(is_its_own or shares_weights or not is_anothers)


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
