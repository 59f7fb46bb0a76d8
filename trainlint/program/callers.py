"""The project's calls of a function, and a value as each of them makes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from trainlint.graph.definitions import Class, Function, Module, Part, scopes_of, scopes_within
from trainlint.graph.memory import query, remembered
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, Call, Parameter, Value, spelling
from trainlint.program import calls
from trainlint.program.classes import lineage, method_of
from trainlint.program.references import parts_mentioning, subclasses, users

MAX_CALLERS = 12
MAX_CALLING_FILES = 6
_IMPLICIT = ("__init__", "forward", "__call__")


@remembered
def calls_of(function: Function) -> list[Call]:
    """Wherever in the project they are, less tests and excluded files. What many files use counts as a library's."""
    if function.outer:
        return _calls_among(scopes_within(function.outer), function, None)
    name = function.owner.name if function.owner and function.name in _IMPLICIT else function.name
    is_method = name == function.name and function.owner is not None
    if len(function.module.project.importing_paths(function.module, name, is_method)) > MAX_CALLING_FILES:
        return calls_in(function.module, function) if is_method else []
    if not function.owner:
        return _calls_among(scopes_of(users(function)[:MAX_CALLERS]), function, None)
    owner = function.owner
    if function.name not in _IMPLICIT:
        return _calls_among(scopes_of(users(function)[:MAX_CALLERS]), function, function.name)
    parts = [each for module in dict.fromkeys(part.module for part in users(owner)) for each in _holding(module, owner)]
    parts += [method for heir in subclasses(owner) for method in heir.methods() if method.name == function.name]
    parts += [method for method in owner.methods() if function.name in method.piece.uses.calls]
    return _calls_among(scopes_of(parts[:MAX_CALLERS]), function, None)


def _holding(module: Module, cls: Class) -> list[Part]:
    return parts_mentioning(module, frozenset([cls.name]))


@remembered
def calls_in(module: Module, function: Function) -> list[Call]:
    """Those in one file, whether or not it is a test."""
    name = function.owner.name if function.owner and function.name in _IMPLICIT else function.name
    return _calls_among(scopes_of(parts_mentioning(module, frozenset([name]))), function, None)


def _calls_among(scopes: Iterable[Scope], function: Function, spelled: str | None) -> list[Call]:
    name = function.owner.name if function.owner and function.name in _IMPLICIT else function.name
    found = []
    for scope in scopes:
        spellings = {*scope.module.outline.synonyms(frozenset([name])), function.name}
        for call in scope.values:
            if type(call) is Call:
                is_variable = not spelled and not isinstance(call.function, Attribute)
                if (is_variable or spelling(call) in spellings) and any(
                    each.function is function for each in calls.targets(call)
                ):
                    found.append(call)
    return found


@query(unknown=lambda _: [])
def in_callers(value: Value) -> list[Value]:
    """The same expression once for each call of its function in the project, with that call's arguments."""
    function = value.scope.function
    if function is None or value.scope.caller or (function.outer and function.outer.caller):
        return []
    return as_called(value, calls_of(function)[:MAX_CALLERS])


def as_called(value: Value, callers: Iterable[Call]) -> list[Value]:
    found = (
        calls.follow_into(call, each)
        for call in callers
        for each in calls.targets(call)
        if each.function is value.scope.function
    )
    return [twin for scope in found if scope and (twin := twin_in(scope, value))]


def twin_in(scope: Scope, value: Value) -> Value | None:
    """Every whole scope of one function is lowered in the same order."""
    if isinstance(value, Parameter):
        return scope.bindings[value.name][0][1]
    is_listed = not value.scope.is_partial and value.order < len(scope.values)
    return scope.values[value.order] if is_listed and value.scope.values[value.order] is value else None


def with_less_context(value: Value) -> Iterator[Value]:
    """The value as each function on the way to it sees it alone, from its own function outwards."""
    sites = list(value.call_chain())
    for depth, outer in enumerate(sites):
        function = outer.scope.function
        twin = twin_in(function.scope, outer) if function else outer
        if found := _below(twin, sites[:depth]):
            yield found


def with_more_context(value: Value, levels: int = 3) -> Iterator[Value]:
    """The value, then as each caller makes it, as each of their callers does, and so on."""
    yield value
    *inner, outer = value.call_chain()
    for twin in filter(None, (_below(each, inner) for each in (in_callers(outer) if levels else ()))):
        yield from with_more_context(twin, levels - 1)


def as_in(scope: Scope, value: Value) -> Value | None:
    """The value, where the outermost function on the way to it runs as this scope."""
    *inner, outer = value.call_chain()
    return _below(twin_in(scope, outer), inner)


def _below(twin: Value | None, sites: Sequence[Value]) -> Value | None:
    """The twin of the first of a chain of sites, from that of the call which leads to the last."""
    for inner in reversed(sites):
        scope = next(filter(None, _entered(twin, inner.scope.function)), None) if twin else None
        twin = twin_in(scope, inner) if scope else None
    return twin


def _entered(call: Value, function: Function | None) -> Iterator[Scope | None]:
    for each in calls.targets(call) if isinstance(call, Call) and function else ():
        if function and each.function.module is function.module and each.function.node is function.node:
            yield calls.follow_into(call, each)


def passed_by_base(parameter: Parameter) -> Iterator[Value]:
    """The arguments for the parameter in each `self.method(...)` of a base class, which may lie in another file."""
    function = parameter.scope.function
    if not (function and function.owner and function.receiver) or parameter.name not in function.parameters[1:]:
        return
    if function.name == "forward" or function.name.startswith("__"):
        return  # Their callers are outside the class, so its bases need not be read.
    position = function.parameters.index(parameter.name) - 1
    for method in (each for base in lineage(function.owner)[1:] for each in base.methods()):
        if function.name in method.piece.uses.calls and method_of(function.owner, method.name) is method:
            for call in method.scope.values:
                if isinstance(call, Call) and spelling(call) == function.name and calls.is_own_method(call):
                    yield from filter(None, [call.argument(position, parameter.name)])
