"""What a rule is given: the file being linted."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

from trainlint.analysis.constants import reachable
from trainlint.analysis.definitions import Class, Module
from trainlint.analysis.dtypes import dtype
from trainlint.analysis.effects import Timeline
from trainlint.analysis.flow import Use, downstream, in_callers
from trainlint.analysis.operations import Operation, operation_at, spellings
from trainlint.analysis.run import Run, is_entry_point
from trainlint.analysis.scope import Scope
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import Value
from trainlint.precision import Precision

T = TypeVar("T")


class File:
    def __init__(self, module: Module, precisions: Sequence[Precision]) -> None:
        self.module = module
        self.precisions = precisions
        self._timelines: dict[Scope, Timeline] = {}

    def operations(self, *names: str) -> Iterator[Operation]:
        """Every call of one of the named operations, however it is spelled."""
        trigger = Trigger.functions(*(word for name in names for word in spellings(name)))
        return _named(trigger.calls(self.module), names)

    def operations_near(self, trigger: Trigger, *names: str) -> Iterator[Operation]:
        """For operators, which have no word of their own: those in the definitions that hold the trigger."""
        return _named(self.values_near(trigger), names)

    def values_near(self, trigger: Trigger) -> Iterator[Value]:
        return (value for scope in trigger.scopes(self.module) for value in scope.values)

    @staticmethod
    def in_helpers(sources: Iterable[Value], through: Callable[[Use], bool], *names: str) -> Iterator[Operation]:
        """The named operations that the sources reach as arguments of the project's own functions."""
        for source in sources:
            for use in downstream(source, through):
                found = use.operation
                if found.name in names and found.value.scope.depth > source.scope.depth:
                    yield found

    def in_context(self, names: Sequence[str], judge: Callable[[Operation], T | None]) -> Iterator[T]:
        """Judges each named operation as it stands and, failing that, with what its callers pass.

        A script also answers for operations in other files that are wrong only with its arguments.
        """
        for found in self.operations(*names):
            twins = _named(in_callers(found.value), names)
            yield from islice(filter(None, map(judge, chain([found], twins))), 1)
        judged = set()
        for found in _named(self.run.calls() if self.run else (), names):
            function = found.value.scope.function
            if function and function.module is not self.module and found.value.node not in judged:
                alone = operation_at(function.scope.values[found.value.order])
                if (verdict := judge(found)) and not (alone and judge(alone)):
                    judged.add(found.value.node)
                    yield verdict

    def timelines(self, trigger: Trigger) -> Iterator[Timeline]:
        """The effects of each function that holds the trigger, or calls one in this file that does."""
        holders = {scope.function.name for scope in trigger.scopes(self.module) if scope.function}
        callers = Trigger(*(rf"{name}\((?<!def {name}\()" for name in holders - {"forward", "backward", "<lambda>"}))
        for scope in dict.fromkeys(chain(trigger.scopes(self.module), self.module.scopes(callers.occurs_in))):
            if scope not in self._timelines:
                self._timelines[scope] = Timeline(scope)
            yield self._timelines[scope]

    def classes(self, trigger: Trigger) -> Iterator[Class]:
        found = (each for each in self.module.definitions() if isinstance(each, Class))
        return (cls for cls in found if trigger.occurs_in(cls.piece.text))

    def may_be(self, dtypes: Container[str], value: Value) -> list[Precision]:
        """The precisions in which the value is computed, and in one of those dtypes."""
        return [each for each in self.precisions if dtype(value, each) in dtypes and reachable(value, each)]

    @cached_property
    def run(self) -> Run | None:
        """What happens when the file is started, if it is a script or a notebook."""
        return Run(self.module) if is_entry_point(self.module) else None


def _named(values: Iterable[Value], names: Sequence[str]) -> Iterator[Operation]:
    return (found for found in map(operation_at, values) if found and found.name in names)
