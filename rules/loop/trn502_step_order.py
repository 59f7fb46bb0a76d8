"""The calls of a training step come in an order that loses gradients or skips a learning rate.

The order is `backward`, clip, `step`, scheduler, `zero_grad`. The rule reports gradients that are
cleared before the step, or on every micro-batch of an accumulation; clipping before `backward` or after
the step; an optimizer that never steps; and a scheduler that steps first, and so skips its first rate.

## Bad

```python
def train(model, optimizer, batches):
    for batch in batches:
        model(batch).backward()
        optimizer.zero_grad()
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

from trainlint.api import Effect, File, LoopDeparts, Report, Timeline, is_discarded, role, rule, same_object, spelling


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    if timeline.of("backward"):
        yield from _never_stepped(timeline)
        yield from _scheduler_first(timeline)
        for step in timeline.of("step"):
            passes = [each for each in timeline.of("backward") if each.index < step.index and not each.excludes(step)]
            if passes:
                yield from _lost_gradients(timeline, step, passes[-1])
                yield from _idle_clips(timeline, step, passes)


def _lost_gradients(timeline: Timeline, step: Effect, last: Effect) -> Iterator[Report]:
    accumulates = timeline.accumulation(last, step) is not None
    for zero in timeline.of("zero"):
        if not (_clears_for(zero, step, timeline) and zero.implied_by(step) and zero.loops[:1] == step.loops[:1]):
            continue
        claim = LoopDeparts(timeline, (last, zero, step), "gradients")
        if last.index < zero.index < step.index:
            yield Report(
                zero.value, "this clears the gradients before the step has used them; clear them after it", claim=claim
            )
        elif accumulates and not zero.period() and zero.implied_by(last):
            message = (
                "this clears the gradients on every micro-batch, so the step sees only the last; clear them after "
                "the step"
            )
            yield Report(zero.value, message, [(step.value, "the step")], claim=claim)


def _idle_clips(timeline: Timeline, step: Effect, passes: list[Effect]) -> Iterator[Report]:
    last = passes[-1]
    clips = [each for each in timeline.of("clip") if each.loops[:1] == last.loops[:1] and not each.excludes(step)]
    is_only = all(
        each is step or each.excludes(step) for each in timeline.of("step", within=next(iter(last.loops), None))
    )
    if clips and all(clip.index < passes[0].index for clip in clips):
        message = "this clips before backward, so the new gradients are not clipped; clip between backward and step"
        yield Report(clips[0].value, message, claim=LoopDeparts(timeline, (clips[0], last, step), "gradients"))
    elif clips and is_only and all(clip.index > step.index and is_discarded(clip.value) for clip in clips):
        message = "this clips after the step, which has used the gradients as they were; clip between backward and step"
        yield Report(clips[0].value, message, claim=LoopDeparts(timeline, (clips[0], last, step), "gradients"))


def _clears_for(zero: Effect, step: Effect, timeline: Timeline) -> bool:
    """A model's `zero_grad` counts where it is the only model, and this the only optimizer."""
    is_the_model = (
        zero.subject and role(zero.subject) != "optimizer" and len(timeline.of("step")) == len(timeline.of("zero")) == 1
    )
    return bool(is_the_model) or same_object(zero.subject, step.subject)


def _scheduler_first(timeline: Timeline) -> Iterator[Report]:
    first = next(iter(timeline.of("step", "schedule")), None)
    steps = timeline.of("step", within=first.loops[0]) if first and first.kind == "schedule" and first.loops else []
    if first and steps and first.implied_by(steps[0]):
        yield Report(
            first.value,
            "the scheduler steps before the optimizer, so its first learning rate is skipped; step it afterwards",
            related=[(steps[0].value, "the optimizer's step")],
            claim=LoopDeparts(timeline, (first, steps[0]), "rate"),
            severity="warning",
        )


def _never_stepped(timeline: Timeline) -> Iterator[Report]:
    if (
        timeline.of("step")
        or any(spelling(each.value) == "step" for each in timeline.of("call"))
        or timeline.may_hide("step")
        or timeline.reads_gradients()
    ):
        return
    for zero in timeline.of("zero"):
        passes = timeline.of("backward", within=zero.loops[0]) if zero.loops else []
        if passes and zero.subject and role(zero.subject) == "optimizer" and not timeline.escapes(zero.subject):
            message = "this optimizer is cleared but never steps, so nothing is learned; call step() after backward"
            yield Report(zero.value, message, claim=LoopDeparts(timeline, (zero, passes[0]), "gradients"))
