"""What a rule is given: the file being linted."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from copy import copy
from functools import cache, cached_property
from itertools import chain, islice
from typing import TypeVar

from trainlint.facts.dtypes import dtype
from trainlint.facts.effects import Timeline
from trainlint.facts.gradients import is_model_function
from trainlint.graph.definitions import Class, DefinitionFilter, Module
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, Call, Operator, Value, spelling
from trainlint.library.operations import LAYERS
from trainlint.library.precision import Precision
from trainlint.program.constants import reachable
from trainlint.program.flow import Use, carriers, downstream, in_callers
from trainlint.program.operations import Operation, operation_at, spellings
from trainlint.program.run import Run, is_entry_point
from trainlint.program.triggers import Trigger

T = TypeVar("T")


class File:
    def __init__(self, module: Module, precisions: Sequence[Precision]) -> None:
        self.module = module
        self.precisions = precisions
        self._only: DefinitionFilter | None = None
        self._timelines: dict[Scope, Timeline] = {}

    def operations(self, *names: str, near: Trigger | None = None) -> Iterator[Operation]:
        """Every call of one of the named operations, however it is spelled, in the definitions that hold `near`."""
        return _named(_spelled(names, near).calls(self.module, only=self._only), names)

    def operations_near(self, trigger: Trigger, *names: str) -> Iterator[Operation]:
        """For operators, which have no word of their own: those in the definitions that hold the trigger."""
        words = {word for name in names for word in spellings(name)}
        values = (
            each
            for each in self.values_near(trigger)
            if type(each) is Operator or (type(each) is Call and _may_be(each, words))
        )
        return _named(values, names)

    def values_near(self, trigger: Trigger) -> Iterator[Value]:
        return (value for scope in trigger.scopes(self.module, self._only) for value in scope.values)

    @cached_property
    def model_code(self) -> File:
        """The file without the functions that process data, sample or optimize."""
        view = copy(self)
        view._only = is_model_function
        return view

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
        built = _spelled(tuple(names), None).calls(self.module)
        layers = (holder for call in built if spelling(call) in LAYERS for holder in carriers(call))
        handed_on = (user for holder in layers if holder.scope.caller for user in holder.users)
        in_run = (
            (call for call in self.run.calls(_mentions(tuple(names))) if call.scope.module is not self.module)
            if self.run
            else ()
        )
        for found in _named(chain(handed_on, in_run), names):
            function = found.value.scope.function
            if function and found.value.node not in judged:
                alone = operation_at(function.scope.values[found.value.order])
                if (verdict := judge(found)) and not (alone and judge(alone)):
                    judged.add(found.value.node)
                    yield verdict

    def timelines(self, trigger: Trigger) -> Iterator[Timeline]:
        """The effects of each function that holds the trigger, or calls one in this file that does."""
        if self.module.is_test:
            return
        holders = {scope.function.name for scope in trigger.scopes(self.module) if scope.function}
        callers = Trigger(*(rf"{name}\((?<!def {name}\()" for name in holders - {"forward", "backward", "<lambda>"}))
        for scope in dict.fromkeys(
            chain(trigger.scopes(self.module), self.module.scopes(callers.occurs_in) if holders else ())
        ):
            if scope not in self._timelines:
                self._timelines[scope] = Timeline(scope)
            yield self._timelines[scope]

    def classes(self, trigger: Trigger) -> Iterator[Class]:
        definitions = self.module.definitions() if trigger.occurs_in(self.module.document.text) else ()
        found = (each for each in definitions if isinstance(each, Class))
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


@cache
def _spelled(names: tuple[str, ...], near: Trigger | None) -> Trigger:
    trigger = Trigger.functions(*(word for name in names for word in spellings(name)))
    return trigger & near if near else trigger


@cache
def _mentions(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(["criterion", "loss_f", *(word for name in names for word in spellings(name))]))


def _may_be(call: Call, words: set[str]) -> bool:
    """Looking up `self.name` costs a constructor, which an operator's rule has no need for."""
    return not isinstance(call.function, Attribute) or call.function.name.removesuffix("_") in words
