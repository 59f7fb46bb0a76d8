"""An optimizer steps in a loop and its gradients are never cleared.

`backward` adds to the gradients, so every step applies the sum of all batches so far. Any `zero_grad`
in the loop that can reach these parameters counts, the model's too. DeepSpeed clears them for you.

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
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
```
"""

import re
from collections.abc import Iterator

from trainlint.analysis.effects import TRAINING, Effect, Timeline
from trainlint.analysis.file import File
from trainlint.analysis.objects import lacks_method, role, same_object
from trainlint.analysis.operations import operation_at
from trainlint.analysis.origin import called, objects, origin
from trainlint.analysis.survey import survey
from trainlint.analysis.values import Element, Operator, Value, spelling
from trainlint.claims import LoopDeparts
from trainlint.findings import Fix
from trainlint.rewrite import Rewrite
from trainlint.rewrite.certainty import in_every_call, is_never_skipped
from trainlint.rule import Report, rule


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
    """Clearing before the backward pass leaves the gradients to whatever reads them after the step."""
    optimizer, first = step.subject, passes[0]
    steps = timeline.of("step", within=step.loops[0])
    if optimizer is None or step.value.scope.caller or passes[-1].index > steps[0].index:
        return None
    if any(lacks_method(each, "zero_grad") for each in in_every_call(optimizer)):
        return None
    if first.value.scope is step.value.scope and is_never_skipped(step.value, first.value):
        rewrite = Rewrite(first.value)
        rewrite.insert_before(first.value, f"{rewrite.text(optimizer)}.zero_grad()")
        rewrite.require(first.loops == step.loops and not timeline.reads_gradients(before=first))
        return rewrite.fix("clear the gradients before the backward pass")
    # The gradients of several turns add up on purpose.
    rewrite = Rewrite(step.value)
    rewrite.insert_after(step.value, f"{rewrite.text(optimizer)}.zero_grad()")
    later = [each for each in timeline.of("call", within=step.loops[0]) if each.index > step.index]
    rewrite.require(timeline.of("step") == [step] and "grad" not in survey(step.value.scope.module).words)
    rewrite.require(not timeline.reads_gradients() and not any(_may_look_at_a_model(each.value) for each in later))
    return rewrite.fix("clear the gradients after the step")


def _may_look_at_a_model(call: Value) -> bool:
    return not (operation_at(call) or (called(call) or "").startswith("builtins."))
