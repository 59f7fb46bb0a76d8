"""A loss is kept for logging together with its graph, so memory grows with every batch.

`backward` frees the saved tensors but not the graph's nodes, and a running total holds on to those of
every batch until it is reset. Use `.item()` or `.detach()`. A total that starts anew at each step, or that is itself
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
    Attribute,
    Call,
    Constant,
    Effect,
    File,
    Fix,
    Items,
    LoopDeparts,
    Name,
    Operator,
    Parameter,
    Report,
    Rewrite,
    Timeline,
    Value,
    alternatives,
    called,
    candidates,
    carriers,
    chain_of,
    conditions,
    constant,
    holders,
    ingredients,
    is_another_librarys_object,
    is_per_batch_hook,
    may_not_be_a_tensor,
    objects,
    operation_at,
    receiver_of,
    records_gradients,
    resolve,
    rule,
    source_of,
    spelling,
    uses,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for backward in timeline.of("backward"):
        for holder in _scaled_copies(backward.subject) if backward.subject and backward.loops else ():
            for user in holder.users:
                store = _store_of(user, holder)
                if store and _grows(store, user, backward, timeline):
                    yield Report(
                        user,
                        "this keeps the graph of every batch alive, so memory grows from batch to batch; use .detach() "
                        "or .item()",
                        related=[(backward.value, "the graph is of no use after this")],
                        fix=_fix(user, holder, backward),
                        claim=LoopDeparts(timeline, (backward,), "graph", kept=user),
                    )


def _scaled_copies(loss: Value) -> list[Value]:
    sources = dict.fromkeys([resolve(loss), *chain_of(loss, {"div"})])
    scaled = [found.value for each in sources for found, _, _ in uses(each) if found.name in ("mul", "div")]
    copies = dict.fromkeys(holder for each in (*sources, *scaled) for holder in carriers(each))
    return [each for each in copies if not _is_data(each)]


def _is_data(value: Value) -> bool:
    """`loss.data`, scaled or not, has no graph."""
    source = resolve(value)
    scaled = operation_at(source)
    if scaled and scaled.name in ("mul", "div"):
        return any(map(_is_data, scaled.operands.values()))
    return isinstance(source, Attribute) and source.name == "data"


def _store_of(user: Value, loss: Value) -> Value | None:
    if isinstance(user, Operator) and user.name == "add" and user.operands[1] is loss:
        store = user.operands[0]
        is_reassigned = isinstance(store, Name | Attribute) and any(
            bound is user for _, bound in user.scope.bindings.get(source_of(store), ())
        )
        return store if user.in_place or is_reassigned else None
    return receiver_of(user, "append") if isinstance(user, Call) and user.arguments == [loss] else None


def _grows(store: Value, user: Value, backward: Effect, timeline: Timeline) -> bool:
    """Whether the store outlives the step, and no backward pass goes through it."""
    step = timeline.step_after(backward) or backward
    shared = [head for head in step.loops if head in backward.loops]
    loop = next((head for head in shared if not _is_short(head)), shared[-1] if shared else None)
    is_hooked = is_per_batch_hook(timeline.scope) and loop is backward.loops[-1]
    if not (loop and records_gradients(user) and (is_hooked or any(each.head is loop for each in user.regions()))):
        return False
    if any(each.subject and user in ingredients(each.subject, limit=150) for each in timeline.of("backward")):
        return False
    root = [store, *holders(store)][-1]
    made = [each for each in alternatives(root) if isinstance(each, Constant | Items | Call)]
    fresh = [each for each in made if is_hooked or any(region.head is loop for region in each.regions())]
    around = {site.scope.function for site in root.call_chain()}
    if any(conditions(each) <= conditions(step.value) and each.scope.function in around for each in fresh):
        return False
    is_emptied = any(
        spelling(each.value) == "clear" and each.implied_by(step) for each in timeline.of("call", within=loop)
    )
    is_a_meter = isinstance(user, Call) and any(
        candidates(each) or is_another_librarys_object(each) for each in objects(store)
    )
    is_given = any(isinstance(each, Attribute | Parameter) for each in alternatives(root))
    return not (is_emptied or is_a_meter) and (bool(made) or root is not store or is_given)


def _is_short(loop: Value) -> bool:
    """A few steps on one batch."""
    return (
        isinstance(loop, Call)
        and called(loop) == "builtins.range"
        and constant(loop.argument(0)) in range(6)
        and len(loop.arguments) == 1
    )


def _fix(user: Value, loss: Value, backward: Effect) -> Fix | None:
    rewrite = Rewrite(user)
    rewrite.wrap(loss, "", ".detach()", atom=True)
    # With a graph that is retained on purpose, the total may be differentiated later.
    frees_its_graph = len(backward.value.inputs) == 1 + (backward.subject in backward.value.inputs)
    rewrite.require(
        frees_its_graph and conditions(backward.value) <= conditions(user) and not may_not_be_a_tensor(loss)
    )
    return rewrite.fix("detach the loss")
