"""A term of the loss is cut from the graph, so it is logged but never trained on.

`.item()`, `float(...)`, `torch.tensor(...)` and a trip through NumPy all keep the value and drop the
gradient. An explicit `.detach()` is taken to be meant.

## Bad

```python
def step(model, x):
    loss = model(x).mean() + 0.1 * model.penalty_loss().item()
    loss.backward()
```

## Good

```python
def step(model, x):
    loss = model(x).mean() + 0.1 * model.penalty_loss()
    loss.backward()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CASTS,
    COPIES,
    LOSSES,
    Call,
    File,
    Items,
    Report,
    Timeline,
    Value,
    WrongGradient,
    called,
    is_named,
    kind,
    loss_terms,
    may_require_grad,
    names,
    operation,
    operation_at,
    origin,
    rule,
    strip,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for backward in timeline.of("backward"):
        for term in loss_terms(backward.subject) if backward.subject else ():
            if (source := _cut_from(term)) and _is_a_loss(source) and may_require_grad(source):
                yield Report(
                    term,
                    "this cuts a term of the loss from the graph, so nothing is trained on it; keep it a tensor",
                    related=[(backward.value, "the backward pass")],
                    claim=WrongGradient(backward.subject or term, source),
                )


def _cut_from(value: Value, depth: int = 0) -> Value | None:
    """The tensor whose graph is lost on the way to the value."""
    source = strip(value, COPIES | CASTS | {"mean", "sum"})
    step = operation_at(source)
    if (
        called(source) == "builtins.sum"
        and source.inputs[1:]
        and (each := operation(source.inputs[1], "comprehension"))
    ):
        return _cut_from(each.input, depth + 1)
    if isinstance(source, Call) and called(source) == "builtins.float":
        inner = source.argument(0)
    else:
        inner = step.input if step and step.name in ("item", "tensor", "numpy", "from_numpy") else None
    if inner is None or depth > 3:
        return None
    listed = origin(inner)
    inner = listed.items[0] if isinstance(listed, Items) and listed.items else inner
    return _cut_from(inner, depth + 1) or (strip(inner, COPIES) if step and step.name == "numpy" else inner)


def _is_a_loss(value: Value) -> bool:
    return (
        bool(operation(value, *LOSSES, "norm", "mean", "sum") or is_named(value, names.LOSS))
        and kind(value) != "python"
    )
