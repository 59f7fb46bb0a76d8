"""Where a `state_dict()` goes while it still shares its tensors with the model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from trainlint.graph.definitions import part_of
from trainlint.graph.values import (
    Attribute,
    AttributeStore,
    Call,
    Choice,
    Element,
    Items,
    Name,
    Opaque,
    Operator,
    Parameter,
    Value,
    call_of,
    spelling,
)
from trainlint.program.calls import follow
from trainlint.program.flow import carriers
from trainlint.program.operations import strip
from trainlint.program.origins import called, origin
from trainlint.program.references import parts_mentioning

MAX_HOLDERS, MAX_FILES = 200, 20
_SHALLOW = ("builtins.dict", "copy.copy", "collections.OrderedDict")


class Fate(NamedTuple):
    kind: str
    """`restored`, `saved`, `returned`, or `stored` in a field."""
    at: Value
    holder: Value


def fates(state: Value) -> Iterator[Fate]:
    """Of the dict itself, of its shallow copies and of the containers that hold it."""
    holders = [state]
    for holder in holders:
        further = [each for each in carriers(holder, leave_function=False) if each is not holder]
        if holder in holder.scope.returns:
            further += filter(None, [holder.scope.caller])
            yield from [] if holder.scope.caller else [Fate("returned", holder, holder)]
        for user in holder.users:
            further += _sharing(user, holder)
            if isinstance(user, AttributeStore):
                yield Fate("stored", user, holder)
            elif isinstance(user, Call) and user.argument(0, "state_dict", "obj") is holder:
                kind = "saved" if called(user) == "torch.save" else "restored" * (spelling(user) == "load_state_dict")
                yield from [Fate(kind, user, holder)] if kind else []
        holders += [each for each in dict.fromkeys(further) if each not in holders and len(holders) < MAX_HOLDERS]


def _sharing(user: Value, holder: Value) -> list[Value]:
    match user:
        case Name() | Choice() | Items() | Operator(name="setitem"):
            return [user]
        case Opaque(parts=[_, Call(function=Attribute(name="append"))]) if user.parts[0] is holder:
            return [user]
        case Call(function=Attribute(name="append")):
            return [each for each in user.users if isinstance(each, Opaque)]
        case Call() if called(user) in _SHALLOW:
            return [user]
        case Call() if scope := follow(user):
            return [each for each in scope.values if isinstance(each, Parameter) and each.argument is holder]
        case Attribute(name="copy") if copy := call_of(user):
            return [copy]
        case Attribute(name="items") if pairs := call_of(user):
            return [each for each in user.scope.values[pairs.order :] if _keeps_the_tensors(each, pairs)]
        case Operator(name="getitem") if isinstance(origin(holder), Opaque | Choice) and not spelling(user.operands[1]):
            return [user] * (origin(user) is user and not isinstance(getattr(user.operands[1], "value", 0), str))
    return []


def _keeps_the_tensors(value: Value, pairs: Call) -> bool:
    """`{key: tensor.detach() for key, tensor in pairs}`. Whether `.cpu()` copies depends on the device."""
    if not (isinstance(value, Operator) and value.name == "comprehension" and len(value.operands) == 2):
        return False
    tensor = strip(value.operands[1], ["detach"])
    return isinstance(tensor, Element) and isinstance(tensor.whole, Element) and tensor.whole.whole is pairs


def is_restored_elsewhere(store: AttributeStore) -> bool:
    """Whether another function of the project reads a field of that name, and loads or saves."""
    module, own = store.scope.module, part_of(store.scope)
    modules = filter(None, map(module.project.module, module.project.paths_mentioning(store.name, module)[:MAX_FILES]))
    parts = (part for each in (module, *modules) for part in parts_mentioning(each, frozenset([store.name])))
    return any(
        part is not own
        and part.piece.uses.calls_any(["load_state_dict", "save"])
        and store.name in part.piece.uses.attributes
        and store.name not in part.piece.uses.stores
        for part in parts
    )
