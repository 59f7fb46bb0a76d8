"""When two expressions are the same object."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import chain

from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Choice, Constant, Element, Items, Name, Operator, Parameter, Value
from trainlint.program.instances import objects, wrapped
from trainlint.program.operations import operation_at
from trainlint.program.origins import called, origin, resolve


@query(unknown=lambda value: frozenset([value]))
def aliases(value: Value) -> frozenset[Hashable]:
    """Keys for the objects that the value may be. A field is known by its name too, where its making is not."""
    own: set[Hashable] = set()
    match value:
        case Name(target=Value() as inner) | Parameter(argument=Value() as inner):
            return aliases(inner)
        case Choice():
            return frozenset(key for option in value.inputs for key in aliases(option))
        case Constant():
            return frozenset()
        case Attribute() if not wrapped(value):
            own = {(base, value.name) for base in aliases(value.base)}
        case Operator(name="getitem", operands=[whole, index]) if isinstance(key := resolve(index), Constant):
            own = {(base, key.value) for base in aliases(whole)}
    source = getattr(value, "target", None) or wrapped(value) or origin(value)
    others = [source] if source is not value else [each for each in objects(value) if each is not value]
    found = own.union(*map(aliases, others))
    return frozenset(found or [value.name if isinstance(value, Name) else value])


def same_object(one: Value | None, other: Value | None) -> bool:
    return one is not None and other is not None and not aliases(one).isdisjoint(aliases(other))


def holders(value: Value) -> Iterator[Value]:
    """What it is a field or an item of, from the nearest."""
    current: Value | None = value
    for _ in range(12):
        match current:
            case Name(target=inner) | Parameter(argument=inner):
                current = inner
            case Attribute(base=holder) | Operator(name="getitem", operands=[holder, _]):
                yield (current := holder)
            case Choice(options=[(only, _)]):
                current = only
            case _:
                current = current and wrapped(current)


def is_part_of(part: Value, whole: Value) -> bool:
    return any(same_object(each, whole) for each in (part, *holders(part)))


def are_distinct(one: Value, other: Value) -> bool:
    """Whether they are seen to be built apart, and neither from the other."""
    built = [objects(each) for each in (one, other)]
    if is_part_of(one, other) or is_part_of(other, one) or not all(_is_built(each) for some in built for each in some):
        return False
    pairs = ((call, given) for some, given in zip(built, (other, one), strict=True) for call in some)
    return not any(called(call) != "copy.deepcopy" and is_given(given, call) for call, given in pairs)


def _is_built(value: Value) -> bool:
    return isinstance(value, Call | Items) and not (called(value) or "").startswith("builtins.")


def is_given(subject: Value, call: Value) -> bool:
    """As an argument, or in a display that is one."""
    arguments = call.inputs[1:]
    displayed = (resolve(each) for each in arguments if not isinstance(each, Attribute))
    items = (item for each in displayed if isinstance(each, Items) for item in each.items)
    return any(same_object(each, subject) for each in chain(arguments, items))


def is_new_in(subject: Value, loop: Value) -> bool:
    """Whether each turn of the loop has another object."""
    sources = (each for one in (subject, *holders(subject)) for each in (origin(one), *objects(one)))
    picked = [
        found["index"]
        for one in (subject, *holders(subject))
        if (found := operation_at(resolve(one))) and found.name == "getitem"
    ]
    made = (
        each for each in chain(sources, map(origin, picked)) if isinstance(each, Element | Call) and not wrapped(each)
    )
    return any(region.head is loop for each in made for region in each.regions())
