"""All that is seen to take a value, in callers anywhere in the project too. A fix asks before it changes one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from trainlint.analysis.flow import carriers
from trainlint.analysis.neighbours import has_unseen_callers, twins
from trainlint.analysis.operations import Operation, operation_at
from trainlint.analysis.origin import called, follow, present
from trainlint.analysis.values import (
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
from trainlint.analysis.variables import is_shared

MAX_STEPS = 300


class Consumer(NamedTuple):
    value: Value
    """A call, an operator, a store or an attribute. For a `return` to unseen callers, the value itself."""
    takes: Value

    @property
    def operation(self) -> Operation | None:
        return None if self.is_unseen_caller else operation_at(self.value)

    @property
    def is_unseen_caller(self) -> bool:
        return self.value is self.takes

    @property
    def hands_it_on(self) -> bool:
        """Whether code that is out of sight gets hold of the value here."""
        step = self.value
        if self.is_unseen_caller or isinstance(step, AttributeStore | Opaque):
            return True
        if isinstance(step, Operator):
            is_stored = step.name == "setitem" and step.operands[2] is self.takes
            return is_stored or step.name in ("comprehension", "and", "or")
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
        own = [consumer for holder in holders for consumer in _consumers_of(holder)]
        found += own
        further = [consumer.value for consumer in own if through(consumer)]
        for holder in filter(is_returned, holders):
            further += twins(holder)
            if holder.scope.function and not holder.scope.caller and has_unseen_callers(holder.scope.function):
                found.append(Consumer(holder, holder))
        pending += [each for each in dict.fromkeys(further) if each not in pending]
        if len(pending) + len(holders) > MAX_STEPS or any(map(is_shared, holders)):
            return None
    return found


def _consumers_of(holder: Value) -> Iterator[Consumer]:
    for user in holder.users:
        if isinstance(user, Items):
            yield from (Consumer(each, holder) for each in user.users if not _only_repacks(each))
        elif isinstance(user, Attribute):
            yield from [] if user.target is holder else [Consumer(call_of(user) or user, holder)]
        elif not isinstance(user, Name | Choice) and not (_is_a_container(holder) and _only_repacks(user)):
            scope = follow(user) if isinstance(user, Call) and not operation_at(user) else None
            is_followed = scope and any(getattr(each, "argument", None) is holder for each in scope.values)
            yield from [] if is_followed else [Consumer(user, holder)]


def _is_a_container(value: Value) -> bool:
    return any(isinstance(option, Items) for option in present(value))


def _only_repacks(user: Value) -> bool:
    """Of a container. `carriers` follows the item where it is taken out again."""
    return isinstance(user, Name | Choice | Element) or getattr(user, "name", None) in ("getitem", "add")


def is_returned(value: Value) -> bool:
    return any(each in value.scope.returns for each in (value, *value.users) if each is value or type(each) is Items)
