"""The names that may tell what a value is. They are the last resort, and a local variable's is none of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from trainlint.graph.scope import Scope
from trainlint.graph.values import (
    AttributeStore,
    Call,
    Choice,
    Constant,
    Element,
    Items,
    Name,
    Operator,
    Parameter,
    Value,
    given_name,
    spelling,
)
from trainlint.program.origins import resolve


def telling_names(value: Value) -> Iterator[str]:
    """Those of the parameters, fields, keys, functions and module variables that it is read from."""
    current: Value | None = value
    for _ in range(16):
        if current is None:
            return
        if not isinstance(current, Name) or not _is_local(current):
            yield _own_name(current)
        match current:
            case Name():
                current = current.target or (None if (found := resolve(current)) is current else found)
            case Parameter():
                current = current.argument
            case Choice(options=[(only, _)]):
                current = only
            case Element(index=int()) if (found := resolve(current)) is not current:
                current = found
            case _:
                return


def _own_name(value: Value) -> str:
    if isinstance(value, Operator) and value.name == "getitem":
        base, key = value.operands
        return key.value if isinstance(key, Constant) and isinstance(key.value, str) else next(telling_names(base), "")
    is_a_variable_called = isinstance(value, Call) and isinstance(value.function, Name) and value.function.target
    return (
        next(telling_names(value.function), "") if is_a_variable_called and isinstance(value, Call) else spelling(value)
    )


def _is_local(read: Name) -> bool:
    scope: Scope | None = read.scope
    while scope and scope.function:
        if read.name in scope.bindings:
            return read.name not in scope.function.parameters
        scope = scope.outer
    return False


def is_named(value: Value, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, telling_names(value)))


def destinations(value: Value) -> Iterator[str]:
    """The keywords, fields, keys and module variables that it is given to, as it is or through variables."""
    holders = [value]
    for holder in islice(holders, 30):
        for user in holder.users:
            match user:
                case Name() | Choice() if user not in holders:
                    holders.append(user)
                    yield from [user.name] if isinstance(user, Name) and not _is_local(user) else ()
                case Call():
                    yield from (keyword for keyword, given in user.keywords.items() if given is holder)
                case AttributeStore():
                    yield user.name
                case Operator(name="setitem", operands=[_, Constant(value=str(key)), _]):
                    yield key
                case Items(keys=[*keys]):
                    yield from (
                        str(getattr(key, "value", ""))
                        for key, item in zip(keys, user.items, strict=True)
                        if item is holder
                    )
    if not value.scope.function:
        yield given_name(value)
