"""A new `nn.Parameter` is moved, cast or scaled before it is stored, so the module gets a plain tensor.

That tensor is not among `parameters()` and not in the `state_dict`, so it is neither trained nor saved. A move or a
cast that changes nothing returns the parameter itself, which is why a test on a CPU hides `.to(device)`.

The fix moves the cast inside the constructor. The module then has one more key, which older checkpoints lack.

## Bad

```python
import torch
from torch import nn

class Gate(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(8)).to(device)
```

## Good

```python
import torch
from torch import nn

class Gate(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(8).to(device))
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CHANGED_PARAMETER,
    Attribute,
    AttributeStore,
    Call,
    File,
    Fix,
    Operation,
    Report,
    Rewrite,
    StoresATensor,
    Value,
    candidates,
    carriers,
    constant,
    downstream,
    identity,
    ingredients,
    is_literal,
    is_module_class,
    operation_at,
    rule,
    spelling,
    words,
)

MOVES = words("to cuda type type_as half bfloat16 double")
CHANGES = MOVES | words("mul div add sub view reshape unsqueeze expand repeat")


@rule("error")
def check(file: File) -> Iterator[Report]:
    values = file.values_using([CHANGED_PARAMETER])
    for parameter in filter(None, map(operation_at, (each for each in values if isinstance(each, Call)))):
        if parameter.name != "parameter" or constant(parameter.get("requires_grad")) is False:
            continue
        if any(_stores(parameter.value)) or any(_is_handed_on(each) for each in carriers(parameter.value)):
            continue
        for use in downstream(
            parameter.value, lambda use: use.operation.name in CHANGES and not use.operation.in_place
        ):
            steps = [each.operation for each in use.path()]
            is_changed = all(each.name in CHANGES and not each.in_place for each in steps)
            if is_changed and not all(_changes_nothing(each, parameter) for each in steps):
                for store in _stores(use.operation.value):
                    when = "wherever it changes the device or the dtype, " * all(each.name in MOVES for each in steps)
                    yield Report(
                        store.value,
                        f"{when}this stores a plain tensor as `{store.name}`, which is neither trained nor saved; "
                        "do it inside nn.Parameter(...)",
                        fix=_moved_inside(steps[0], parameter) if len(steps) == 1 else None,
                        claim=StoresATensor(store, parameter.value),
                    )


def _stores(value: Value) -> Iterator[AttributeStore]:
    stores = (user for holder in carriers(value) for user in holder.users if isinstance(user, AttributeStore))
    return (each for each in stores if any(is_module_class(owner.of) for owner in candidates(each.base)))


def _is_handed_on(holder: Value) -> bool:
    return any(isinstance(user, Call) and spelling(user) in ("register_parameter", "append") for user in holder.users)


def _changes_nothing(step: Operation, parameter: Operation) -> bool:
    """The tensor was made on that device, or with that dtype."""
    inner = list(ingredients(parameter["data"]))
    asked = [identity(each) for each in step.value.inputs[1:]]
    if step.name not in MOVES:
        return False
    return set(asked) <= set(map(identity, inner)) if asked else step.name in map(spelling, inner)


def _moved_inside(step: Operation, parameter: Operation) -> Fix | None:
    cast, rewrite = step.value, Rewrite(step.value)
    if not (step.name in MOVES and isinstance(cast, Call) and isinstance(cast.function, Attribute)):
        return None
    rewrite.require(cast.function.base is parameter.value and not cast.unpacked and parameter.get("data"))
    rewrite.require(not is_literal(parameter["data"]))
    given = [
        *map(rewrite.text, cast.arguments),
        *(f"{name}={rewrite.text(each)}" for name, each in cast.keywords.items()),
    ]
    rewrite.wrap(parameter["data"], "", f".{cast.function.name}({', '.join(given)})", atom=True)
    rewrite.keep_only(cast, parameter.value, "", "", atom=False)
    return rewrite.fix("Cast inside the constructor")
