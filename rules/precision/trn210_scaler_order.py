"""Gradients are clipped or applied while they are still scaled, or the scale is never updated.

The order is: scaled backward, `unscale_`, clip, `scaler.step`, `scaler.update`. Clipping first cuts
gradients that are 65536 times too large, so the step all but vanishes. `optimizer.step()` applies them
at that size. Both are silent.

When you accumulate gradients, call `unscale_` once for each step, after the last backward pass.

## Bad

```python
import torch

def train(model, optimizer, scaler, batches):
    for batch in batches:
        optimizer.zero_grad()
        scaler.scale(model(batch)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
```

## Good

```python
import torch

def train(model, optimizer, scaler, batches):
    for batch in batches:
        optimizer.zero_grad()
        scaler.scale(model(batch)).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    Call,
    Effect,
    File,
    Fix,
    LoopDeparts,
    Report,
    Rewrite,
    Timeline,
    Value,
    ingredients,
    is_never_skipped,
    objects,
    rule,
    spelling,
    truth,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    scaled = [each for each in timeline.of("backward") if each.is_scaled]
    if any(_is_disabled(each.through) for each in scaled):
        return
    for step in timeline.of("step"):
        if step.is_scaled:
            if not timeline.may_hide("unscale_"):
                yield from _early_clips(timeline, step)
            if (
                step.loops
                and not timeline.of("update")
                and not (timeline.escapes(step.through) or _may_update_unseen(timeline))
            ):
                message = "scaler.update() never follows, so the second step raises; call it after each step"
                yield Report(step.value, message, claim=LoopDeparts(timeline, (step,), "update"))
        elif not any(each.is_scaled for each in timeline.of("step")) and not timeline.of("unscale"):
            for backward in (each for each in scaled if each.index < step.index and each.implied_by(step)):
                yield Report(
                    step.value,
                    "the gradients are still scaled, so this step is 65536 times too large; call "
                    "scaler.step(optimizer)",
                    related=[(backward.value, "the loss is scaled here")],
                    claim=LoopDeparts(timeline, (backward, step), "gradients"),
                )


def _may_update_unseen(timeline: Timeline) -> bool:
    parts = (part for part in timeline.reach.calling("update") if not timeline.entered(part))
    return any(not (site.positional or site.keywords) for part in parts for site in part.piece.uses.calls["update"])


def _is_disabled(scaler: Value | None) -> bool:
    switches = [each.keywords.get("enabled") for each in (objects(scaler) if scaler else ()) if isinstance(each, Call)]
    return bool(switches) and all(each and truth(each, None) is False for each in switches)


def _early_clips(timeline: Timeline, step: Effect) -> Iterator[Report]:
    for clip in timeline.of("clip"):
        passes = [each for each in timeline.of("backward") if each.index < clip.index and not each.excludes(clip)]
        if clip.through or clip.index > step.index or clip.excludes(step) or (timeline.of("backward") and not passes):
            continue
        if not any(each.index < clip.index for each in timeline.of("unscale")) and not _scales_its_limit(clip):
            yield Report(
                clip.value,
                "this clips gradients that are still scaled, so the step all but vanishes; call "
                "scaler.unscale_(optimizer) first",
                related=[(step.value, "they are unscaled only here")],
                fix=_fix(timeline, clip, step),
                claim=LoopDeparts(timeline, (clip, step), "gradients"),
            )
            return  # One `unscale_` serves every clip after it.


def _fix(timeline: Timeline, clip: Effect, step: Effect) -> Fix | None:
    """A second `unscale_` raises, and so the new one must run exactly once between backward and step."""
    passes, steps = (
        [each for each in timeline.of(*kinds) if not each.excludes(clip)]
        for kinds in (["backward"], ["step", "unscale"])
    )
    if not (step.through and step.subject and passes) or steps != [step]:
        return None
    rewrite = Rewrite(clip.value)
    rewrite.insert_before(clip.value, f"{rewrite.text(step.through)}.unscale_({rewrite.text(step.subject)})")
    rewrite.require(step.implied_by(clip) and clip.loops == step.loops and is_never_skipped(step.value, clip.value))
    rewrite.require(all(each.is_scaled and each.index < clip.index for each in passes))
    rewrite.require(not timeline.unseen_calls(passes[-1], step))
    rewrite.require(not clip.value.scope.module.survey.words & {"get_scale", "_scale"})
    rewrite.require(not timeline.reads_gradients(after=clip, before=step))
    return rewrite.fix("unscale before clipping")


def _scales_its_limit(clip: Effect) -> bool:
    return any(spelling(part) == "get_scale" for argument in clip.value.inputs[2:] for part in ingredients(argument))
