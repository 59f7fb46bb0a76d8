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
from itertools import islice

from trainlint.api import (
    AttributeStore,
    Constant,
    Effect,
    File,
    LoopDeparts,
    Operator,
    Report,
    Timeline,
    Value,
    are_distinct,
    called,
    evaluations,
    feeds,
    ingredients,
    is_discarded,
    is_named,
    may_switch_unseen,
    mode_matters,
    model_run_by,
    names,
    objects,
    optimized_in,
    records_gradients,
    rule,
    spelling,
    targets,
    training_pass,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for backward in (
        timeline.of("backward") if timeline.reach.calling("step") and not timeline.may_hide("eval", "train") else ()
    ):
        for model, training in _trained_by(timeline, backward):
            for forward in evaluations(timeline, model):
                if _is_in_train_mode(timeline, model, forward, training) and _scores_it(
                    timeline, model, forward, training
                ):
                    yield Report(
                        forward.value,
                        "this evaluates the model in train mode, with dropout on and batch statistics changing; call "
                        "eval() first, and train() afterwards",
                        related=[(training.value, "the same model is trained here")],
                        claim=LoopDeparts(timeline, (training, backward, forward), "modes"),
                    )
                    break


def _trained_by(timeline: Timeline, backward: Effect) -> Iterator[tuple[Value, Effect]]:
    """Where nothing says which model is optimised, it is the first that feeds the loss."""
    seen = [*optimized_in(timeline), *filter(None, (each.subject for each in timeline.of("train")))]
    feeding = (each for each in timeline.of("call") if feeds(each, backward) and each.value not in timeline.followed)
    first = islice(filter(None, (model_run_by(each) for each in feeding if each.loops[:1] == backward.loops[:1])), 1)
    found = [(model, training) for model in seen if (training := training_pass(timeline, model, backward))]
    return iter(
        found or [(model, training) for model in first if (training := training_pass(timeline, model, backward))]
    )


def _is_in_train_mode(timeline: Timeline, model: Value, forward: Effect, training: Effect) -> bool:
    """An `eval()` anywhere that can come before it counts, and so does a `train()` that is there for this pass."""
    switches = [each for each in timeline.of("train", "eval") if each.subject and not are_distinct(each.subject, model)]
    for switch in switches:
        may_be_eval = switch.kind == "eval" or switch.value.inputs[1:] or isinstance(switch.value, AttributeStore)
        if may_be_eval and (switch.index < forward.index or set(switch.loops) & set(forward.loops)):
            return False
        is_its_own = switch.value.scope is forward.value.scope and set(switch.loops).isdisjoint(
            training.loops[:1] if switch.value.scope is not training.value.scope else training.loops
        )
        if (
            is_its_own
            and switch.index < forward.index
            and (switch.index > training.index or switch.value.scope is not training.value.scope)
        ):
            return False
    if not switches and any(spelling(each) == "from_pretrained" for each in objects(model)):
        return False
    loop = next((head for head in forward.loops if head in training.loops), None)
    return not may_switch_unseen(timeline, model, timeline.between(training, forward, loop))


def _scores_it(timeline: Timeline, model: Value, forward: Effect, training: Effect) -> bool:
    """A loop of its own without gradients shows an evaluation. Otherwise only a name can."""
    matters = mode_matters(model)
    own_loops = [head for head in forward.loops if not timeline.of("backward", within=head)]
    reads_data = any(
        called(head) != "builtins.range" and not isinstance(head, Constant | Operator) for head in own_loops
    )
    if matters is False or is_discarded(forward.value):
        return False
    is_without_gradients = not records_gradients(forward.value) or any(
        "no_grad" in each.function.decorators for each in targets(forward.value)
    )
    if own_loops and is_without_gradients and (reads_data or matters):
        return True
    shared = {site.scope for site in training.value.call_chain()}
    functions = (site.scope.function for site in forward.value.call_chain() if site.scope not in shared)
    data = (part for argument in (*forward.value.inputs[1:2], *own_loops) for part in ingredients(argument, limit=80))
    return any(names.EVALUATION.search(each.name) for each in functions if each) or any(
        is_named(part, names.EVALUATION) for part in data
    )
