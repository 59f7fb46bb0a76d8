"""Which parameters an optimizer is given, and what uses up an iterator of them."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from trainlint.facts.effects import CLIPS
from trainlint.facts.guards import ingredients
from trainlint.facts.libraries import receiver_of
from trainlint.facts.roles import role
from trainlint.graph.values import Call, Constant, Element, Items, Name, Operator, Value, spelling
from trainlint.library import weights
from trainlint.program.calls import targets
from trainlint.program.flow import carriers
from trainlint.program.origins import alternatives, called, origin, present


def is_an_iterator(value: Value) -> bool:
    """Of parameters: `model.parameters()`, or a filter, a chain or a generator expression over that."""
    if isinstance(value, Call) and receiver_of(value, *weights.LISTS_PARAMETERS):
        return not targets(value)
    sources = _iterated_by(value)
    return any(spelling(part) in weights.LISTS_PARAMETERS for each in sources for part in ingredients(each, limit=20))


def _iterated_by(value: Value) -> list[Value]:
    if isinstance(value, Operator) and isinstance(value.node, cst.GeneratorExp):
        loops = [region.head for region in value.operands[0].regions() if region not in list(value.regions())]
        return loops[-1:]
    return list(value.inputs[1:]) if called(value) in weights.LAZY_ITERATORS else []


def spenders(iterator: Value, depth: int = 0) -> Iterator[tuple[Value, Value]]:
    """The loops and calls that run through all of it, each with the expression that they are given."""
    for holder in (each for each in carriers(iterator, leave_function=False) if iterator in alternatives(each)):
        for user in holder.users:
            if isinstance(user, Element) and user.index is None:
                if lazy := _generator_around(user):
                    yield from spenders(lazy, depth + 1) if depth < 4 else ()
                elif not _may_stop_early(user):
                    yield holder, holder
            elif called(user) in weights.LAZY_ITERATORS and depth < 4:
                yield from spenders(user, depth + 1)
            elif (isinstance(user, Call) and holder is not user.function and _reads_all(user)) or (
                isinstance(user, Items) and is_a_group(user)
            ):
                yield user, holder


def _reads_all(call: Call) -> bool:
    is_added = spelling(call) in ("extend", *CLIPS) and not targets(call)
    builds = not (targets(call) or (called(call) and not spelling(call)[:1].isupper()))
    return called(call) in weights.READS_ALL or is_added or (builds and role(call) == "optimizer")


def _generator_around(variable: Element) -> Value | None:
    later = variable.scope.values[variable.order :]
    made = (each for each in later if isinstance(each, Operator) and isinstance(each.node, cst.GeneratorExp))
    return next((each for each in made if variable.whole in _iterated_by(each)), None)


def _may_stop_early(variable: Element) -> bool:
    for region in variable.scope.exits:
        while region and region.head is not variable.whole:
            region = region.outer
        if region:
            return True
    return False


def is_a_group(value: Value) -> bool:
    """A dict with the key `params`."""
    match value:
        case Items(keys=[*keys]):
            return any(isinstance(key, Constant) and key.value == "params" for key in keys)
        case Operator(name="setitem", operands=[Name(), Constant(value="params"), _]):
            return True
        case Call(keywords={"params": _}):
            return called(value) == "builtins.dict"
    return False


def wholly_held(optimizer: Call) -> list[Value] | None:
    """The models of whose trainable parameters it gets all. `None` where it may get others."""
    given = optimizer.argument(0, "params")
    return _owners(given, 0) if given else None


def _owners(listed: Value, depth: int) -> list[Value] | None:
    found: list[Value] = []
    for each in present(listed):
        if isinstance(each, Call) and (owner := receiver_of(each, "parameters")):
            found.append(owner)
            continue
        inner = [_owners(part, depth + 1) for part in _parts_of_a_list(each)] if depth < 6 else []
        if not inner or None in inner:
            return None
        found += [owner for some in inner for owner in some or ()]
    return found


def _parts_of_a_list(listed: Value) -> list[Value]:
    match listed:
        case Items(keys=[*keys]):
            return [item for key, item in zip(keys, listed.items, strict=True) if getattr(key, "value", "") == "params"]
        case Items() | Operator(name="add"):
            return list(listed.inputs)
        case Operator(name="comprehension", operands=[item]) if isinstance(variable := origin(item), Element):
            return [variable.whole] if variable.index is None else []
        case Call(unpacked=[]) if called(listed) in ("builtins.list", "builtins.filter", "itertools.chain"):
            return listed.arguments[called(listed) == "builtins.filter" :]
    return []
