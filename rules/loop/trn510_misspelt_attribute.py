"""A misspelt attribute is assigned, which Python accepts and torch ignores.

`p.require_grad = False` adds a new attribute and leaves the parameter training. A mistyped flag of
`torch.backends.cudnn` does nothing either.

On a module, `requires_grad = False` does nothing either. Call `module.requires_grad_(False)`. A slip on a
tensor that needs no gradient anyway is not reported.

## Bad

```python
def freeze(model):
    for p in model.parameters():
        p.require_grad = False
```

## Good

```python
def freeze(model):
    for p in model.parameters():
        p.requires_grad = False
```
"""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import chain, product

from trainlint.api import (
    AttributeStore,
    File,
    Fix,
    Misbehaves,
    Parameter,
    Report,
    Rewrite,
    Value,
    any_file_near,
    api,
    constant,
    has_unseen_callers,
    in_callers,
    instance,
    is_a_parameter,
    is_literal,
    is_named,
    may_require_grad,
    names,
    operation,
    origin,
    rule,
    words,
)

CUDNN_FLAGS = words("enabled benchmark benchmark_limit deterministic allow_tf32 fp32_precision")
TRAINS = words("grad backward manual_backward fit Trainer training_step")
NOT_REQUIRES_GRAD = {
    "".join(parts)
    for parts in product(("require", "requires", "required"), ("_", ""), ("grad", "grads", "gradient", "grad_"))
} - {"requires_grad"}


@rule("error")
def check(file: File) -> Iterator[Report]:
    flags = (each for each in file.values_using(["cudnn"]) if isinstance(each, AttributeStore))
    for store in chain(file.stores(lambda name: name in NOT_REQUIRES_GRAD), flags):
        if meant := _meant(store):
            may_be_a_module = meant == "requires_grad" and not is_a_parameter(store.base)
            yield Report(
                store,
                f"`{store.name}` is not an attribute that torch reads, so this does nothing; "
                f"the nearest name is `{meant}`" + ", and on a module, call requires_grad_()" * may_be_a_module,
                fix=_fix(store, meant),
                claim=Misbehaves(store),
            )


def _meant(store: AttributeStore) -> str | None:
    if api(store.base) == "torch.backends.cudnn" and store.name not in CUDNN_FLAGS:
        return next(iter(get_close_matches(store.name, sorted(CUDNN_FLAGS), n=1)), None)
    if store.name not in NOT_REQUIRES_GRAD or instance(store.base) or is_named(store.base, names.SETTINGS):
        return None
    return None if constant(store.value) is False and _needs_no_gradient(store.base) else "requires_grad"


def _needs_no_gradient(tensor: Value) -> bool:
    given = in_callers(tensor) if isinstance(origin(tensor), Parameter) else []
    return all(operation(each) and not may_require_grad(each) for each in given or [tensor])


def _fix(store: AttributeStore, meant: str) -> Fix | None:
    rewrite, survey = Rewrite(store), store.scope.module.survey
    rewrite.rename(store, meant)
    rewrite.require(is_literal(store.value) and isinstance(constant(store.value), bool))
    rewrite.require(store.name not in survey.attributes_read and meant not in ("benchmark_limit", "fp32_precision"))
    if meant == "requires_grad":
        # The flag means nothing on a module, and a backward pass raises once every parameter is frozen.
        function = store.scope.function
        may_train = (function and has_unseen_callers(function)) or any_file_near(
            store, lambda each: each.words & TRAINS
        )
        rewrite.require(is_a_parameter(store.base) and constant(store.value) is False and not may_train)
    else:
        # `disabled` and `nondeterministic` are no slips of the finger, and mean the opposite.
        rewrite.require(get_close_matches(store.name, [meant], cutoff=0.85) and not store.name.endswith(meant))
    return rewrite.fix(f"write {meant}")
