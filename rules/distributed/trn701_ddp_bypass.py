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
    AttributeStore,
    Call,
    Effect,
    File,
    Items,
    Operator,
    ReplicasDrift,
    Report,
    Timeline,
    Value,
    Wrapping,
    are_apart,
    are_distinct,
    called,
    carriers,
    feeds,
    frameworks,
    holders,
    is_frozen,
    model_run_by,
    objects,
    optimized_in,
    outermost,
    reachable,
    records_gradients,
    rule,
    runs_before,
    same_object,
    spelling,
    wrappings,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for effect in timeline.of("call") if timeline.reach.leading_to(WRAPS) else ():
        is_in_training = any(set(effect.loops) & set(each.loops) for each in timeline.of("backward"))
        model, found = (is_in_training and model_run_by(effect) and _bypassed(effect, timeline)) or (None, None)
        if not (model and found and _is_learnt_from(effect, timeline)):
            continue
        if is_frozen(timeline, model) or timeline.reads_gradients():
            continue
        held = optimized_in(timeline)
        is_idle = bool(held) and all(are_distinct(each, model) for each in held)
        if not (is_idle or _is_armed(effect, model, timeline)):
            where = found.unwrapped_at
            yield Report(
                effect.value,
                "this pass goes around the DDP wrapper, so the ranks do not share its gradients; call the wrapper",
                related=[
                    (found.wrapper, "the model is wrapped here"),
                    *([(outermost(where, found.wrapper.scope.depth), "it is unwrapped here")] if where else []),
                ],
                claim=ReplicasDrift(timeline, effect, model, found.wrapper),
            )


def _is_learnt_from(effect: Effect, timeline: Timeline) -> bool:
    return any(feeds(effect, each) for each in timeline.of("backward")) and records_gradients(effect.value)


def _bypassed(effect: Effect, timeline: Timeline) -> tuple[Value, Wrapping] | None:
    """The model that is called, or whose method or layer is."""
    callee = effect.subject or effect.value
    for model in (callee, *holders(callee)):
        if found := wrappings(model):
            return (model, found[0]) if all(each.unwrapped_at for each in found) else None
    for wrapper in (
        each for each in timeline.widened(WRAPS).calls() if called(each) in frameworks.DATA_PARALLEL and reachable(each)
    ):
        inner = wrapper.argument(0, "module")
        for model in (callee, *([callee.base] if isinstance(callee, Attribute) else [])) if inner else ():
            is_the_same = inner and objects(model) == objects(inner) and isinstance(objects(model)[0], Call)
            if is_the_same and runs_before(wrapper, effect.value) and not are_apart(wrapper, effect.value):
                return None if _may_replace(wrapper, model) else (model, Wrapping(wrapper))
    return None


def _may_replace(wrapper: Call, model: Value) -> bool:
    """Whether the wrapper is put where the model may be read from."""
    users = (user for holder in carriers(wrapper) for user in holder.users)
    return any(
        isinstance(each, Operator | Items)
        or spelling(each) == "setattr"
        or (isinstance(each, AttributeStore) and not isinstance(model, Attribute | Call))
        or (getattr(each, "name", None) == spelling(model) and isinstance(each, AttributeStore))
        for each in users
    )


def _is_armed(bypass: Effect, model: Value, timeline: Timeline) -> bool:
    """Whether the same loop may call the wrapper with gradients."""
    for effect in timeline.of("call", within=bypass.loops[-1]):
        callee = effect.subject or effect.value
        callee = callee.base if isinstance(callee, Attribute) and callee.name == "forward" else callee
        if same_object(callee, model) and records_gradients(effect.value) and not are_apart(effect.value, bypass.value):
            if any(not each.unwrapped_at for each in wrappings(callee)):
                return True
    return False
