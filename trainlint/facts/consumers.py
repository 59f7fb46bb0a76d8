"""All that is seen to take a value, in callers anywhere in the project too. A fix asks before it changes one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from trainlint.facts.neighbours import has_unseen_callers, twins
from trainlint.graph.memory import query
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
    Value,
    call_of,
)
from trainlint.program.calls import follow
from trainlint.program.flow import carriers
from trainlint.program.operations import Operation, operation_at
from trainlint.program.origins import called, origin, present
from trainlint.program.variables import is_shared

MAX_STEPS = 100
"""Less than `carriers` follows, so that a list which it cut short counts as too long."""


class Consumer(NamedTuple):
    value: Value
    """A call, an operator, a store or an attribute. Where the trail is lost, the value itself."""
    takes: Value

    @property
    def operation(self) -> Operation | None:
        return None if self.is_lost else operation_at(self.value)

    @property
    def is_lost(self) -> bool:
        """The value goes to callers that are not found, or into a container that is looped over or passed on."""
        return self.value is self.takes

    @property
    def hands_it_on(self) -> bool:
        """Whether code that is out of sight gets hold of the value here."""
        step = self.value
        if self.is_lost or isinstance(step, AttributeStore | Opaque):
            return True
        if isinstance(step, Operator):
            is_stored = step.name == "setitem" and step.operands[2] is self.takes
            return is_stored or step.name in ("comprehension", "and", "or")
        if (found := self.operation) and isinstance(found.input, Opaque) and self.takes in found.input.parts:
            return True  # Only the last layer of a `Sequential` is known.
        is_own_method = isinstance(step, Call) and getattr(step.function, "base", None) is self.takes
        return not is_own_method and is_foreign(step)


def is_foreign(step: Value) -> bool:
    """Whether it is a call that may keep or change what it is given, unlike an operation or a library's function."""
    if not isinstance(step, Call) or operation_at(step):
        return False
    package, _, name = (called(step) or "").rpartition(".")
    is_function = package.partition(".")[0] in ("torch", "math", "numpy") and not name[:1].isupper()
    return not (is_function or (package == "builtins" and name in ("print", "len", "float", "int", "isinstance")))


def consumers(value: Value, through: Callable[[Consumer], bool] = lambda _: False) -> list[Consumer] | None:
    """Those of the value, and of the result of each that passes `through`. `None` where some are out of sight."""
    found: list[Consumer] = []
    pending = [value]
    for current in pending:
        holders = carriers(current, leave_function=False)
        if len(pending) + len(holders) > MAX_STEPS or any(map(is_shared, holders)):
            return None
        own = [consumer for holder in holders for consumer in _consumers_of(holder)]
        found += own
        further = [consumer.value for consumer in own if through(consumer)]
        for holder in filter(is_returned, holders):
            further += twins(holder)
            if holder.scope.function and not holder.scope.caller and has_unseen_callers(holder.scope.function):
                found.append(Consumer(holder, holder))
        pending += [each for each in dict.fromkeys(further) if each not in pending]
    return found


def _consumers_of(holder: Value) -> Iterator[Consumer]:
    if any(isinstance(option, Items) for option in present(holder)):
        return  # A container that may hold the value, which is dealt with where the value goes in.
    for user in holder.users:
        if isinstance(user, Items):
            yield from _through_container(user, holder)
        elif isinstance(user, Attribute):
            yield from [] if user.target is holder else [Consumer(call_of(user) or user, holder)]
        elif not isinstance(user, Name | Choice):
            scope = follow(user) if isinstance(user, Call) and not operation_at(user) else None
            is_followed = scope and any(getattr(each, "argument", None) is holder for each in scope.values)
            yield from [] if is_followed else [Consumer(user, holder)]


def _through_container(container: Value, item: Value) -> Iterator[Consumer]:
    """`carriers` follows an item that is taken out by a constant index. Any other way out loses it."""
    pending = [container]
    for current in pending:
        further: list[Value] = (
            [current.scope.caller] if current.scope.caller and current in current.scope.returns else []
        )
        for user in current.users:
            found = operation_at(user)
            is_picked = isinstance(user, Element) or (found and found.name == "getitem")
            if isinstance(user, Name | Choice | Items) or (is_picked and isinstance(origin(user), Items)):
                further.append(user)
            elif found and found.get("tensors") is current:
                yield Consumer(user, item)
            elif not (is_picked and origin(user) is not user):
                yield Consumer(item, item)
        pending += [each for each in further if each not in pending]


@query(unknown=lambda _: False)
def is_returned(value: Value) -> bool:
    """Itself, or in a container."""
    holders = (each for each in value.users if isinstance(each, Name | Choice | Items))
    return value in value.scope.returns or any(map(is_returned, holders))
