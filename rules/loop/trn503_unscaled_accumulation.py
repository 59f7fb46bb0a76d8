"""The losses of accumulated micro-batches are summed instead of averaged.

The gradient grows with the number of micro-batches, which changes the effective learning rate under
SGD, and what clipping does under any optimizer. Divide each loss by that number. DeepSpeed does so
in its `backward`, as does accelerate once it is given `gradient_accumulation_steps`. A loss
that is weighted in any way is not reported.

If you tuned the learning rate or the clipping limit on the summed gradients, tune it again.

## Bad

```python
def train(model, optimizer, batches, accumulation_steps):
    for step, batch in enumerate(batches):
        model(batch).backward()
        if (step + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()
```

## Good

```python
def train(model, optimizer, batches, accumulation_steps):
    for step, batch in enumerate(batches):
        (model(batch) / accumulation_steps).backward()
        if (step + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    Call,
    Effect,
    File,
    LoopDeparts,
    Opaque,
    Report,
    Timeline,
    Value,
    constant,
    expanded,
    framework_of,
    identity,
    ingredients,
    is_named,
    names,
    objects,
    operation,
    operation_at,
    plain,
    present,
    rule,
    source_of,
    spelling,
    terms,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for backward in timeline.of("backward") if not timeline.reach.calling("register_hook") else ():
        step = timeline.step_after(backward)
        count = timeline.micro_batches(backward, step) if step else None
        if not (step and count and backward.subject) or constant(count) == 1 or _is_averaged_for_the_user(backward):
            continue
        between = timeline.between(backward, step)
        rescales = any(names.RESCALES_GRADIENTS.search(spelling(each.value)) or each.kind == "zero" for each in between)
        is_lost = any(
            not zero.period() and zero.loops[:1] == backward.loops[:1] and zero.implied_by(backward)
            for zero in timeline.of("zero")
        )
        if not (rescales or is_lost or _is_weighted(backward.subject, count) or _is_in_the_rate(step, count)):
            yield Report(
                backward.value,
                f"the gradients of `{source_of(count)}` micro-batches are summed, not averaged; divide the "
                "loss by that",
                related=[(step.value, "they are applied here")],
                claim=LoopDeparts(timeline, (backward, step), "average"),
            )


def _is_averaged_for_the_user(backward: Effect) -> bool:
    if backward.through is None or backward.is_scaled:
        return isinstance(backward.value, Call) and backward.value.argument(0, "gradient") is not None
    built, framework = framework_of(backward.through) or (None, None)
    if framework is None or isinstance(framework.averages, bool):
        return bool(framework.averages) if framework else not is_named(backward.through, names.FABRIC)
    return not isinstance(built, Call) or bool(
        expanded(built).unpacked or expanded(built).argument(None, *framework.averages)
    )


def _is_in_the_rate(step: Effect, count: Value) -> bool:
    built = (each for each in (objects(step.subject) if step.subject else ()) if isinstance(each, Call))
    rates = filter(None, (operation(each.argument(1, "lr") or each, "div") for each in built))
    return any(identity(rate["other"]) == identity(count) for rate in rates)


def _is_weighted(loss: Value, count: Value) -> bool:
    options = [each for option in present(plain(loss)) for _, each in terms(option)]
    parts = list(ingredients(loss, limit=24))
    mentions_count = any(identity(part) == identity(count) for part in parts)
    is_sum = any(constant(found.get("reduction")) == "sum" for found in map(operation_at, options) if found)
    is_unseen = any(isinstance(option, Opaque) for option in options)
    is_counted = any("num_items_in_batch" in getattr(part, "keywords", ()) for part in parts)
    return (
        is_unseen
        or is_counted
        or mentions_count
        or is_sum
        or any(operation(option, "div", "mul", "sum") for option in options)
    )
