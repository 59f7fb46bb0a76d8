"""All that is seen to take a value, in callers anywhere in the project too. A fix asks before it changes one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from trainlint.analysis.definitions import Function, Module
from trainlint.analysis.flow import carriers, in_callers
from trainlint.analysis.operations import Operation, operation_at
from trainlint.analysis.origin import follow, present
from trainlint.analysis.project import query
from trainlint.analysis.values import Attribute, Call, Choice, Element, Items, Name, Value, call_of
from trainlint.analysis.variables import is_shared

MAX_STEPS = 300
MAX_CALLING_FILES = 12


class Consumer(NamedTuple):
    value: Value
    """A call, an operator, a store, or an attribute that is read."""
    takes: Value

    @property
    def operation(self) -> Operation | None:
        return operation_at(self.value)

    @property
    def method(self) -> str | None:
        """The name of the method, where the consumer calls one of what it takes."""
        callee = self.value.function if isinstance(self.value, Call) else None
        return callee.name if isinstance(callee, Attribute) and callee.base is self.takes else None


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
            is_followed = isinstance(user, Call) and not operation_at(user) and follow(user)
            yield from [] if is_followed else [Consumer(user, holder)]


def _is_a_container(value: Value) -> bool:
    return any(isinstance(option, Items) for option in present(value))


def _only_repacks(user: Value) -> bool:
    """Of a container. `carriers` follows the item where it is taken out again."""
    return isinstance(user, Name | Choice | Element) or getattr(user, "name", None) in ("getitem", "add")


def is_returned(value: Value) -> bool:
    return any(each in value.scope.returns for each in (value, *value.users) if each is value or type(each) is Items)


@query(unknown=lambda _: [])
def twins(value: Value) -> list[Value]:
    """The same expression once for each call of its function in the project, with that call's arguments."""
    function = value.scope.function
    if function is None or value.scope.caller:
        return []
    return [twin for module in _calling_files(function) for twin in in_callers(value, module)]


def _calling_files(function: Function) -> list[Module]:
    module = function.module
    if function.outer or module.document.is_notebook:
        return [module]
    name = function.owner.name if function.owner else function.name
    folder, file_name = os.path.split(module.path)
    imported_as = os.path.splitext(file_name)[0], os.path.basename(folder)
    importers = {path for word in imported_as for path in module.project.paths_mentioning(word, module)}
    paths = [path for path in module.project.paths_mentioning(name, module) if path in importers - {module.path}]
    paths.sort(key=lambda path: -len(os.path.commonpath([path, folder])))
    return [module, *filter(None, map(module.project.module, paths[:MAX_CALLING_FILES]))]
