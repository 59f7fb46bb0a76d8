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

import re
from collections.abc import Iterator

from trainlint.api import (
    Attribute,
    AttributeStore,
    Call,
    Class,
    Element,
    File,
    Function,
    Items,
    Name,
    Operator,
    Parameter,
    Report,
    Trigger,
    Unregistered,
    Value,
    annotation,
    called,
    has_weights,
    is_module_class,
    lineage,
    present,
    receiver_of,
    resolve,
    rule,
    spelling,
)

CONTAINERS = Trigger(
    r"self\.\w+(?::[^=\n]+)?\s*=\s*(?:\[\s*[\w.]*[A-Z]\w*\(|\{\s*.{0,30}[A-Z]\w*\()",
    r"self\.\w+(?:\.append\(|\[[^\]\n]+\]\s*=)\s*(?:[\w.]*[A-Z]\w*\(|\w*(?:layer|block|conv|mod|linear|fc)\w*\b)",
)
PLAIN = CONTAINERS & Trigger(r"self\.\w+(?::[^=\n]+)?\s*=\s*[\[{]")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for cls in file.classes(CONTAINERS):
        builder = cls.member("__init__")
        for store in (
            builder.scope.values
            if isinstance(builder, Function) and PLAIN.occurs_in(builder.piece.text) and is_module_class(cls)
            else ()
        ):
            if not isinstance(store, AttributeStore) or spelling(store.base) != "self" or not _is_plain(store.value):
                continue
            layer = next(filter(_is_new_layer, _contents(store)), None)
            if layer and not _is_registered(store, cls):
                yield Report(
                    store,
                    "layers in a plain container are never trained, saved or moved to the device; use nn.ModuleList "
                    "or nn.ModuleDict",
                    related=[(layer, "this one, for instance")],
                    claim=Unregistered(store.value, layer),
                )


def _is_plain(value: Value) -> bool:
    return isinstance(value, Items) or (isinstance(value, Operator) and value.name == "comprehension")


def _contents(store: AttributeStore) -> Iterator[Value]:
    yield from store.value.inputs
    for later in store.scope.values[store.order :]:
        if isinstance(later, Call) and (receiver := receiver_of(later, "append")) and spelling(receiver) == store.name:
            yield from later.arguments
        elif isinstance(later, Operator) and later.name == "setitem" and spelling(later.operands[0]) == store.name:
            yield later.operands[2]


def _is_new_layer(value: Value) -> bool:
    """One that goes nowhere else, where it might be registered."""
    source = resolve(value)
    reads = [user for user in source.users if user is not value and isinstance(user, Name)]
    elsewhere = (user for read in reads for user in read.users if called(user) != "builtins.isinstance")
    if isinstance(value, Attribute) or any(
        isinstance(user, AttributeStore) or "append" in spelling(user) for user in elsewhere
    ):
        return False
    given = (
        [each for each in present(source.whole) if isinstance(each, Parameter)] if isinstance(source, Element) else []
    )
    return has_weights(source) or any("nn.Module]" in annotation(parameter) for parameter in given)


def _is_registered(store: AttributeStore, owner: Class) -> bool:
    wraps = rf"(?:List|Dict|Sequential)\([^=]*self\.{store.name}\b"
    by_hand = r"add_module|register_(?:module|parameter)|setattr\(|def (?:named_)?parameters\("
    heirs = (each for each in owner.module.definitions() if isinstance(each, Class) and owner.name in each.piece.text)
    return any(re.search(f"{wraps}|{by_hand}", each.piece.text) for each in heirs if owner in lineage(each))
