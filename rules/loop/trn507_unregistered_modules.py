"""Layers or parameters are held in a plain list or dict, so the module does not know them.

They are missing from `parameters()` and `state_dict()`: never trained, saved or moved to the device.
Use `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`.

That adds keys to the state dict. An older checkpoint lacks those weights, and loads only with `strict=False`.

## Bad

```python
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(8, 8) for _ in range(3)]
```

## Good

```python
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 8) for _ in range(3)])
```
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from trainlint.api import (
    Attribute,
    AttributeStore,
    Call,
    Class,
    Element,
    File,
    Items,
    Name,
    Operator,
    Parameter,
    Report,
    Scope,
    Unregistered,
    Value,
    annotation,
    called,
    constant,
    container_fields,
    contents,
    excludes,
    follow,
    has_weights,
    ingredients,
    instance,
    layers,
    present,
    receiver_of,
    references,
    resolve,
    rule,
    spelling,
    subclasses,
    words,
)

REGISTER_BY_HAND = words("add_module register_module register_parameter setattr")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for constructor in file.methods("__init__"):
        cls = constructor.owner
        for name in container_fields(constructor) if cls else ():
            assert cls
            steps = list(_steps_of(constructor.scope))
            stores = [each for each in steps if isinstance(each, AttributeStore) and each.name == name]
            own = [each for each in stores if instance(each.base) and not _is_added_to(each)]
            for store in (each for each in own if _is_plain(each.value) and _is_the_last(each, own)):
                items = _contents(store, steps[steps.index(store) :])
                layer = next(filter(_is_new_layer, (one for each in items for one in (each, *_inside(each)))), None)
                if layer and not _is_registered(store, cls) and not _is_looked_after(store, steps):
                    yield Report(
                        store,
                        "layers in a plain container are never trained, saved or moved to the device; use "
                        "nn.ModuleList or nn.ModuleDict",
                        related=[(layer, "this one, for instance")],
                        claim=Unregistered(store.value, layer),
                    )


def _steps_of(scope: Scope) -> Iterator[Value]:
    """With those of the functions that are given the object."""
    for step in scope.values:
        yield step
        is_helper = (
            isinstance(step, Call) and isinstance(step.function, Name) and "self" in map(spelling, step.arguments)
        )
        if is_helper and (inner := follow(step)):
            yield from _steps_of(inner)


def _is_the_last(store: AttributeStore, stores: Sequence[AttributeStore]) -> bool:
    return all(excludes(other, store) for other in stores[stores.index(store) + 1 :])


def _is_added_to(store: AttributeStore) -> bool:
    return isinstance(store.value, Operator) and store.value.in_place


def _is_plain(value: Value) -> bool:
    options = present(value)
    return bool(options) and all(isinstance(each, Items) or any(contents(each)) for each in options)


def _contents(store: AttributeStore, afterwards: Sequence[Value]) -> Iterator[Value]:
    yield from contents(store.value)
    for later in afterwards:
        receiver = receiver_of(later, "append", "insert", "extend") if isinstance(later, Call) else None
        if isinstance(later, Call) and isinstance(receiver, Attribute) and receiver.name == store.name:
            yield from contents(later.arguments[-1]) if spelling(later) == "extend" else later.arguments[-1:]
        elif isinstance(later, Operator) and later.in_place and spelling(later.operands[0]) == store.name:
            yield from later.operands[2:] or contents(later.operands[1])


def _is_looked_after(store: AttributeStore, steps: Sequence[Value]) -> bool:
    """Layers that are frozen, or given an optimizer of their own, are kept out of the state dict on purpose."""
    calls = [each for each in steps if isinstance(each, Call)]
    frozen = (receiver_of(each, "requires_grad_") for each in calls if constant(each.argument(0)) is False)
    optimized = (receiver_of(each, "parameters") for each in calls)
    return any(each and spelling(each) == store.name for each in chain(frozen, optimized))


def _inside(item: Value) -> list[Value]:
    """The items of an inner list."""
    return list(contents(item)) if _is_plain(item) else []


def _is_new_layer(value: Value) -> bool:
    """One that goes nowhere else, where it might be registered."""
    source = resolve(value)
    if spelling(source) in ("eval", "requires_grad_"):
        return False  # A frozen teacher, kept out of the state dict on purpose.
    reads = [user for user in source.users if user is not value and isinstance(user, Name)]
    elsewhere = (user for read in reads for user in read.users if called(user) != "builtins.isinstance")
    if isinstance(value, Attribute) or any(
        isinstance(user, AttributeStore | Items) or "append" in spelling(user)
        for user in (*source.users, *elsewhere)
        if value not in user.inputs or isinstance(user, AttributeStore)
    ):
        return False
    given = (
        [each for each in present(source.whole) if isinstance(each, Parameter)] if isinstance(source, Element) else []
    )
    return has_weights(source) or any("nn.Module" in annotation(parameter)[1:] for parameter in given)


def _is_registered(store: AttributeStore, owner: Class) -> bool:
    """By hand, or by a container of torch's that is given the same layers."""
    parts = [part for cls in (owner, *subclasses(owner)) for part in cls.parts]
    functions = (each for part in parts for each in references(part).parts if each.owner is None)
    for part in chain(parts, (each for each in functions if each.piece.uses.mentions([store.name]))):
        uses = part.piece.uses
        if uses.calls_any(REGISTER_BY_HAND) or part.piece.name in ("parameters", "named_parameters"):
            return True
        for call in part.scope.values if uses.calls_any(layers.CONTAINERS) and uses.mentions([store.name]) else ():
            given = (
                (each for one in call.inputs[1:] for each in ingredients(one, limit=8))
                if spelling(call) in layers.CONTAINERS
                else ()
            )
            if any(spelling(each) == store.name or each is resolve(store.value) for each in given):
                return True
    return False
