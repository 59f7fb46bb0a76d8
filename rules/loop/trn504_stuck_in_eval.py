"""Training goes on in eval mode, without dropout and with frozen batch statistics.

A validation in the middle of training calls `eval()`, and nothing calls `train()` before the next step.
Or a model from `from_pretrained`, which comes in eval mode, is optimised and never switched.

`train()` switches every submodule, so call `eval()` again on any part that you keep frozen in eval mode.

## Bad

```python
def train(model, optimizer, batches, validate):
    model.train()
    for step, batch in enumerate(batches):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
        if step % 100 == 0:
            model.eval()
            validate()
```

## Good

```python
def train(model, optimizer, batches, validate):
    model.train()
    for step, batch in enumerate(batches):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
        if step % 100 == 0:
            model.eval()
            validate()
            model.train()
```
"""

import re
from collections.abc import Iterator

from trainlint.api import (
    TRAINING,
    Effect,
    Element,
    File,
    LoopDeparts,
    Report,
    Timeline,
    between,
    called,
    conditions,
    feeds,
    forwards,
    is_trained,
    mode_matters,
    modulus,
    objects,
    operation,
    optimized_models,
    origin,
    rule,
    same_object,
    spelling,
    terms,
)

HARM = "without dropout and with frozen batch statistics"


@rule("error")
def check(file: File) -> Iterator[Report]:
    for timeline in file.timelines(TRAINING):
        for backward in (each for each in timeline.of("backward") if each.loops):
            yield from _never_switched_back(timeline, backward)
            yield from _never_switched(timeline, backward)


def _never_switched_back(timeline: Timeline, backward: Effect) -> Iterator[Report]:
    for switch in timeline.of("eval"):
        model = switch.subject
        loop = next((head for head in switch.loops if head in backward.loops), None)
        if not (loop and model and is_trained(timeline, model)) or switch.excludes(backward) or _is_on_one_turn(switch):
            continue
        passes = forwards(timeline, model, with_gradients=True)
        forward = next(
            (each for each in passes if each.loops[:1] == backward.loops[:1] and feeds(each, backward)), None
        )
        # An `eval()` that always comes right before the forward pass is meant.
        if not forward or (
            switch.index < forward.index and switch.implied_by(forward) and switch.value.scope is forward.value.scope
        ):
            continue
        others = (each for each in between(timeline, switch, forward, loop) if each is not forward)
        if not any(
            each.kind == "train" or re.search(r"train|mode$", spelling(each.value)) for each in others
        ) and mode_matters(model):
            yield Report(
                switch.value,
                f"nothing calls train() after this, so training goes on {HARM}; call train() again",
                related=[(forward.value, "this then runs in eval mode")],
                claim=LoopDeparts(timeline, (forward, switch, backward), "modes"),
            )


def _is_on_one_turn(switch: Effect) -> bool:
    """`if epoch == epochs - 1`, which is the last as often as not."""
    tests = (operation(head, "eq") for kind, head in conditions(switch.value) if kind == "if")
    sides = (
        term
        for test in tests
        if test and not modulus(test.value)
        for each in test.operands.values()
        for _, term in terms(each)
    )
    return any(isinstance(turn := origin(each), Element) and called(turn.whole) == "builtins.range" for each in sides)


def _never_switched(timeline: Timeline, backward: Effect) -> Iterator[Report]:
    text = timeline.scope.module.document.text
    # An adapter's new layers are in train mode, and they are all that is trained.
    if "from_pretrained" not in text or "peft" in text:
        return
    for model in (each for step in timeline.of("step") if step.subject for each in optimized_models(step.subject)):
        loads = [
            each for each in objects(model) if re.fullmatch(r"transformers\.\w+\.from_pretrained", called(each) or "")
        ]
        forward = next(forwards(timeline, model, with_gradients=True), None)
        is_switched = any(same_object(each.subject, model) for each in timeline.of("train", "eval"))
        if loads and forward and not is_switched and not timeline.escapes(model, backward.loops[-1]):
            yield Report(
                loads[0],
                f"from_pretrained gives a model in eval mode and nothing calls train(), so it trains {HARM}",
                related=[(forward.value, "it is trained here")],
                claim=LoopDeparts(timeline, (forward, backward), "modes", kept=loads[0]),
                severity="warning",
            )
