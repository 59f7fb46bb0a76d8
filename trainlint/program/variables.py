"""Variables whose every read is in their scope's graph, and those that other code can get at."""

from __future__ import annotations

from collections import Counter

from trainlint.graph.memory import query
from trainlint.graph.values import Choice, Name, Value

_REACH_EVERY_VARIABLE = ("locals", "eval", "exec")


def row_of(value: Value) -> int:
    return value.place.parsed.extent(value.node)[0].row


def reads_of(name: str, source: Value) -> list[Name] | None:
    """Every read of the variable while it may hold the source. `None` where other code can read it too."""
    if name in _shared_variables(source.scope.values[0]):
        return None
    reads = (value for value in source.scope.values if isinstance(value, Name) and value.name == name)
    return [read for read in reads if read.target in (source, None) or isinstance(read.target, Choice)]


def is_shared(value: Value) -> bool:
    """Whether a variable holds it that a closure reads, or that is global."""
    histories = (value.scope.bindings[name] for name in _shared_variables(value.scope.values[0]))
    return any(bound is value for history in histories for _, bound in history)


@query(unknown=lambda first: set(first.scope.bindings))
def _shared_variables(first: Value) -> set[str]:
    """Of the scope that starts with this value."""
    scope, names = first.scope, first.scope.module.survey
    own = {name for name in scope.bindings if "." not in name}
    rows = names.namespace_at(row_of(first))
    reads = Counter(value.name for value in scope.values if isinstance(value, Name))
    if any(reads[name] and not names.bindings_at(name, rows.start) for name in _REACH_EVERY_VARIABLE):
        return own
    return {
        name
        for name in own
        if reads[name] < sum(row in rows for row in names.reads.get(name, ()))
        or any(each.row in rows and each.namespace.start < rows.start for each in names.bindings.get(name, ()))
    }
