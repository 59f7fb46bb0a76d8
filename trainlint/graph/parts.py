"""What an expression is written with, and which assignments reach a read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import libcst as cst

from trainlint.graph.values import Attribute, AttributeStore, Call, Choice, Defined, Items, Opaque, Operator, Value


def parts_of(value: Value) -> list[Value]:
    """All that is lowered from its text, with the value itself last."""
    first = value
    while part := _first_part(first):
        first = part
    own = value.scope.values[first.order : value.order]
    return list(with_lambdas([*own, value]))


def _first_part(value: Value) -> Value | None:
    match value:
        case Attribute() | AttributeStore():
            return value.base
        case Operator(name="comprehension", operands=[result, *_]):
            region = result.place.region
            while region and region.outer is not value.place.region:
                region = region.outer
            return region.head if region else result
        case Choice(node=cst.IfExp(), options=[(_, region), *_]):
            return region.head if region else None
        case Items(keys=[key, *_]):
            return key
        case Call() | Operator() | Items() | Opaque():
            return next(iter(value.inputs), None)
    return None


def with_lambdas(values: Iterable[Value]) -> Iterator[Value]:
    """A lambda comes after the values of its body."""
    for value in values:
        if isinstance(value, Defined) and isinstance(value.node, cst.Lambda):
            yield from with_lambdas(value.definition.scope.values)
        yield value


def reaching(assigned: Iterable[Value]) -> list[Value]:
    """The values, with each merge of branches or turns taken apart."""
    found = list(dict.fromkeys(assigned))
    for value in found:
        found += [each for each in value.inputs if each not in found] if is_a_merge(value) else ()
    return [each for each in found if not is_a_merge(each)]


def is_a_merge(value: Value) -> bool:
    if not isinstance(value, Choice):
        return False
    region = value.options[0][1]
    return not (isinstance(value.node, cst.IfExp) and region and region.head.node is value.node.test)
