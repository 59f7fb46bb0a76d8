"""A value as the project runs it: from each script that gets there, or else from the outermost function."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.facts.timelines import Timeline
from trainlint.graph.definitions import Class, Function, Module, Part, part_of
from trainlint.graph.memory import remembered
from trainlint.graph.scope import Scope
from trainlint.graph.values import Value
from trainlint.program.callers import twin_in
from trainlint.program.constants import reachable
from trainlint.program.entry_points import Start, starts_of
from trainlint.program.reach import Topic
from trainlint.program.walks import key_of

MAX_CONTEXTS, MAX_TRIED = 4, 10
NO_TOPIC = Topic(frozenset())


def contexts(value: Value, topic: Topic = NO_TOPIC) -> Iterator[tuple[Timeline, Value]]:
    """Each timeline with the value's twin in it. Its walk also enters the code that leads to the topic."""
    if value.scope.module.is_test:
        return
    topic = topic._replace(parts=frozenset(filter(None, [part_of(value.scope)])))
    found = 0
    for start in outermost_starts(value)[:MAX_TRIED]:
        if found >= MAX_CONTEXTS or (found and isinstance(start.code, Function)):
            return
        timeline = timeline_about(start.code, start.receiver, topic)
        twins = [twin for scope in timeline.scopes if (twin := _twin(scope, value)) and reachable(twin)]
        found += bool(twins)
        yield from ((timeline, twin) for twin in twins[:MAX_CONTEXTS])
    if not found and value.scope.outer:  # A closure that no walk gets to.
        yield Timeline(value.scope, topic), value


def scripts_around(value: Value, topic: Topic) -> Iterator[Timeline]:
    """For code that only a framework calls: the timelines of the scripts that hand it over."""
    scripts = [start.code for start in outermost_starts(value) if isinstance(start.code, Module)]
    return (timeline_about(each, None, topic) for each in scripts[:MAX_CONTEXTS])


def outermost_starts(value: Value) -> list[Start]:
    """The scripts that may run it, then the functions, from the farthest to its own."""
    function = part_of(value.scope)
    parts: list[Part] = [function] if function else list(value.scope.module.statements[:1])
    starts = starts_of(parts).nearest_first if function else [Start(value.scope.module)]
    scripts = [each for each in starts if isinstance(each.code, Module)]
    functions = [each for each in starts if isinstance(each.code, Function)]
    return [*scripts[: MAX_TRIED // 2], *reversed(functions[: MAX_TRIED // 2])]


@remembered
def timeline_about(code: Function | Module, receiver: Class | None, topic: Topic) -> Timeline:
    return Timeline(Start(code, receiver).scope, topic)


def _twin(scope: Scope, value: Value) -> Value | None:
    own, other = value.scope.function, scope.function
    if scope is value.scope:
        return value
    return (
        twin_in(scope, value) if own and other and own.module is other.module and key_of(own) is key_of(other) else None
    )
