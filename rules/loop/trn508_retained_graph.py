"""A loss is kept for logging together with its graph, so memory grows with every batch.

`backward` frees the saved tensors but not the graph's nodes, and a running total holds on to those of
the whole epoch. Use `.item()` or `.detach()`. A total that is reset inside the loop, or that is itself
differentiated, is not reported.

## Bad

```python
def train(model, optimizer, batches):
    total = 0
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        optimizer.step()
        total += loss
    return total
```

## Good

```python
def train(model, optimizer, batches):
    total = 0
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        optimizer.step()
        total += loss.detach()
    return total
```
"""

from collections.abc import Iterator

from trainlint.api import (
    TRAINING,
    Call,
    Effect,
    File,
    Fix,
    LoopDeparts,
    Name,
    Operator,
    Report,
    Rewrite,
    Value,
    carriers,
    conditions,
    ingredients,
    may_not_be_a_tensor,
    receiver_of,
    records_gradients,
    rule,
    strip,
    uses,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for timeline in file.timelines(TRAINING):
        for backward in timeline.of("backward"):
            for holder in _scaled_copies(backward.subject) if backward.subject and backward.loops else ():
                for user in (each for each in holder.users if _keeps(each, holder, backward)):
                    yield Report(
                        user,
                        "this keeps the graph of every batch alive, so memory grows through the epoch; use .detach() "
                        "or .item()",
                        fix=_fix(user, holder, backward),
                        claim=LoopDeparts(timeline, (backward,), "graph", kept=user),
                    )


def _scaled_copies(loss: Value) -> list[Value]:
    source = strip(loss, {"div"})
    scaled = [found.value for found, _, _ in uses(source) if found.name in ("mul", "div")]
    return [holder for each in (source, *scaled) for holder in carriers(each)]


def _keeps(user: Value, loss: Value, backward: Effect) -> bool:
    loop = backward.loops[0]
    if isinstance(user, Operator) and user.name == "add" and user.operands[1] is loss:
        store = user.operands[0]
    elif isinstance(user, Call) and (receiver := receiver_of(user, "append")) and user.arguments == [loss]:
        store = receiver
    else:
        return False
    if not isinstance(store, Name) or user.scope is not loop.scope or not records_gradients(user):
        return False
    values = [value for _, value in user.scope.bindings.get(store.name, ())]
    inside = [value for value in values if any(region.head is loop for region in value.regions())]
    grows = len(inside) == 1 and len(values) > 1 and (inside[0] is user or user in inside[0].inputs)
    return grows and user not in ingredients(backward.subject or user)


def _fix(user: Value, loss: Value, backward: Effect) -> Fix | None:
    rewrite = Rewrite(user)
    rewrite.wrap(loss, "", ".detach()", atom=True)
    # With a graph that is retained on purpose, the total may be differentiated later.
    frees_its_graph = len(backward.value.inputs) == 1 + (backward.subject in backward.value.inputs)
    rewrite.require(
        frees_its_graph and conditions(backward.value) <= conditions(user) and not may_not_be_a_tensor(loss)
    )
    return rewrite.fix("detach the loss")
