"""A training pass goes around the DDP wrapper, so the ranks never share their gradients.

DDP averages the gradients of a backward pass only if the wrapper's own `forward` ran before it. A call of
`model.module`, of `unwrap_model(model)` or of the model as it was before it was wrapped trains a separate model on each
rank, with no error. Route the work through the model's `forward`, and call the wrapper.

Evaluation is not reported, and nor is a loop that also calls the wrapper or reduces the gradients by hand.

## Bad

```python
from torch.nn.parallel import DistributedDataParallel

def train(model, optimizer, batches):
    model = DistributedDataParallel(model)
    for batch in batches:
        optimizer.zero_grad()
        model.module(batch).backward()
        optimizer.step()
```

## Good

```python
from torch.nn.parallel import DistributedDataParallel

def train(model, optimizer, batches):
    model = DistributedDataParallel(model)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    WRAPS,
    Attribute,
    Effect,
    File,
    Part,
    ReplicasDrift,
    Report,
    Timeline,
    Value,
    are_apart,
    are_distinct,
    bypassed_by,
    feeds,
    is_frozen,
    model_run_by,
    optimized_in,
    outermost,
    records_gradients,
    rule,
    same_object,
    wrappers_built_in,
    wrappings,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    if not timeline.reach.leading_to(WRAPS):
        return
    wrappers = wrappers_built_in(timeline)
    training = timeline.training_loops
    for effect in timeline.of("call"):
        is_a_pass = not training.isdisjoint(effect.loops) and model_run_by(effect)
        model, found = (is_a_pass and bypassed_by(effect, wrappers)) or (None, None)
        if model and found and _trains(effect, model, timeline) and not _is_armed(effect, model, timeline):
            related: list[tuple[Value, str]] = [(found.wrapper, "the model is wrapped here")]
            if found.unwrapped_at:
                related.append((outermost(found.unwrapped_at, found.wrapper.scope.depth), "it is unwrapped here"))
            message = "this pass goes around the DDP wrapper, so the ranks do not share its gradients; call the wrapper"
            yield Report(effect.value, message, related, claim=ReplicasDrift(timeline, effect, model, found.wrapper))


def _trains(effect: Effect, model: Value, timeline: Timeline) -> bool:
    """With gradients that the code does not reduce by hand."""
    if not (any(feeds(effect, each) for each in timeline.of("backward")) and records_gradients(effect.value)):
        return False
    held = optimized_in(timeline)
    is_idle = bool(held) and all(are_distinct(each, model) for each in held)
    return not (is_idle or is_frozen(timeline, model) or any(map(_reduces_gradients, timeline.reach.parts)))


def _reduces_gradients(part: Part) -> bool:
    return part.piece.uses.mentions(["grad"]) and part.piece.uses.calls_any(["all_reduce", "reduce"])


def _is_armed(bypass: Effect, model: Value, timeline: Timeline) -> bool:
    """Whether the same loop may call the wrapper with gradients."""
    for effect in timeline.of("call", within=bypass.loops[-1]):
        callee = effect.subject or effect.value
        callee = callee.base if isinstance(callee, Attribute) and callee.name == "forward" else callee
        if same_object(callee, model) and records_gradients(effect.value) and not are_apart(effect.value, bypass.value):
            if any(not each.unwrapped_at for each in wrappings(callee)):
                return True
    return False
