"""A model is evaluated in train mode, with dropout on and batch statistics that the test data changes.

`no_grad` does not switch the mode. The scores are noisy and too low, and batch normalisation learns
from the validation set. A model that is seen to have neither kind of layer is not reported.

## Bad

```python
import torch

def train(model, optimizer, batches, val_batches):
    for epoch in range(10):
        for batch in batches:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
        with torch.no_grad():
            print(sum(model(batch) for batch in val_batches))
```

## Good

```python
import torch

def train(model, optimizer, batches, val_batches):
    for epoch in range(10):
        model.train()
        for batch in batches:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            print(sum(model(batch) for batch in val_batches))
```
"""

from collections.abc import Iterator

from trainlint.api import (
    TRAINING,
    Call,
    Effect,
    File,
    LoopDeparts,
    Name,
    Report,
    Timeline,
    Value,
    feeds,
    ingredients,
    is_trained,
    mode_matters,
    names,
    resolve,
    rule,
    same_object,
    spelling,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for timeline in file.timelines(TRAINING):
        may_switch = timeline.of("eval") or any(each.value.inputs[1:] for each in timeline.of("train"))
        if may_switch or ".eval()" in file.module.document.text or not timeline.of("step"):
            continue
        for backward in timeline.of("backward"):
            for training in timeline.of("call"):
                model = training.subject
                if (
                    model
                    and feeds(training, backward)
                    and (is_trained(timeline, model) or _may_be_trained(timeline, model))
                ):
                    yield from _evaluations(timeline, training, model, backward)


def _may_be_trained(timeline: Timeline, model: Value) -> bool:
    """By its name, where the optimizer is built out of sight."""
    is_in_sight = any(
        isinstance(resolve(step.subject), Call) for step in timeline.of("step") if isinstance(step.subject, Name)
    )
    return names.MODEL.search(spelling(model)) is not None and not is_in_sight


def _evaluations(timeline: Timeline, training: Effect, model: Value, backward: Effect) -> Iterator[Report]:
    for forward in timeline.of("call"):
        if not same_object(forward.subject, model) or any(feeds(forward, each) for each in timeline.of("backward")):
            continue
        functions = [site.scope.function.name for site in forward.value.call_chain() if site.scope.function]
        data = (spelling(part) for argument in forward.value.inputs[1:2] for part in ingredients(argument, limit=90))
        if (
            any(map(names.EVALUATION.search, [*functions, *data]))
            and mode_matters(model)
            and not timeline.escapes(model)
        ):
            yield Report(
                forward.value,
                "this evaluates the model in train mode, with dropout on and batch statistics changing; call eval() "
                "first, and train() afterwards",
                related=[(training.value, "the same model is trained here")],
                claim=LoopDeparts(timeline, (training, backward, forward), "modes"),
            )
            return
