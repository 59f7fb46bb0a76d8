"""From the variable of a training loop back to the sample that the dataset returned."""

from __future__ import annotations

from trainlint.graph.definitions import Function
from trainlint.graph.values import Call, Element, Operator, Value, spelling
from trainlint.program.constants import constant
from trainlint.program.origin import called, class_member, instance, item_of, objects, origin

_PROGRESS_WRAPPERS = ("tqdm", "track", "iter", "cycle", "islice", "progress_bar")


def loaders_behind(
    iterable: Value, wrappers: tuple[str, ...] = (*_PROGRESS_WRAPPERS, "enumerate"), depth: int = 0
) -> list[Call]:
    """The DataLoaders that a loop over the iterable may run through."""
    found = []
    for call in objects(iterable) if depth < 5 else ():
        if isinstance(call, Call) and spelling(call).endswith("DataLoader"):
            found.append(call)
        elif isinstance(call, Call) and spelling(call) in wrappers and call.arguments:
            found += loaders_behind(call.arguments[0], wrappers, depth + 1)
    return found


def loader_of(iterable: Value) -> Call | None:
    """The DataLoader whose batches the iterable yields."""
    found = loaders_behind(iterable, _PROGRESS_WRAPPERS)
    return found[0] if len(found) == 1 else None


def batch_source(value: Value) -> Call | None:
    """The DataLoader, where the value is one of its batches."""
    match origin(value):
        case Element(index=None, whole=iterable):
            return loader_of(iterable)
        case Element(index=1, whole=Element(index=None, whole=pairs)):
            numbered = origin(pairs)
            is_enumerate = isinstance(numbered, Call) and called(numbered) == "builtins.enumerate"
            return (
                loader_of(numbered.arguments[0])
                if is_enumerate and isinstance(numbered, Call) and numbered.arguments
                else None
            )
        case Call(arguments=[iterator, *_]) as call if called(call) == "builtins.next":
            return loader_of(iterator)
    return None


def sample_field(value: Value) -> Value | None:
    """What the dataset's `__getitem__` put there, where the value is a field of a batch."""
    match value:
        case Element(index=int(key), whole=batch):
            pass
        case Operator(name="getitem", operands=[batch, index]) if isinstance(key := constant(index), int | str):
            pass
        case _:
            return None
    loader = batch_source(batch)
    if loader is None or loader.unpacked or "collate_fn" in loader.keywords:
        return None
    dataset = loader.argument(0, "dataset")
    owner = instance(dataset) if dataset else None
    method = class_member(owner.of, "__getitem__") if owner else None
    if not isinstance(method, Function) or len(method.scope.returns) != 1:
        return None
    return item_of(value, method.scope.returns[0], key)
