"""What a rule is given: the file being linted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from trainlint.analysis.definitions import Module
from trainlint.analysis.flow import Use, downstream
from trainlint.analysis.operations import Operation, operation_at, spellings
from trainlint.analysis.run import Run, is_entry_point
from trainlint.analysis.triggers import Trigger
from trainlint.analysis.values import Value
from trainlint.precision import Precision


class File:
    def __init__(self, module: Module, precisions: Sequence[Precision]) -> None:
        self.module = module
        self.precisions = precisions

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

    @cached_property
    def run(self) -> Run | None:
        """What happens when the file is started, if it is a script or a notebook."""
        return Run(self.module) if is_entry_point(self.module) else None


def _named(values: Iterable[Value], names: Sequence[str]) -> Iterator[Operation]:
    return (found for found in map(operation_at, values) if found and found.name in names)
