"""What a call runs, and that function's body with the call's arguments."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from trainlint.graph.definitions import Class, Function
from trainlint.graph.memory import query
from trainlint.graph.scope import Scope
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Defined,
    Imported,
    Items,
    Opaque,
    Operator,
    Region,
    Value,
    spelling,
)
from trainlint.library import packages
from trainlint.program import instances, origins
from trainlint.program.classes import lineage, method_of

MAX_CALL_DEPTH = 12
MAX_TARGETS = 12


class Target(NamedTuple):
    """What a call runs."""

    function: Function
    receiver: Value | None = None


@query(unknown=lambda _: [])
def targets(call: Value) -> list[Target]:
    """The project's functions that a call may run. A registry or a branch gives several."""
    assert isinstance(call, Call)
    if instances.classes_built(call):
        found = [_method(each, "__init__") for each in instances.candidates(call)]
    elif isinstance(callee := origins.resolve(call.function), Attribute):
        found = _method_targets(callee)
    else:
        options = [callee] if isinstance(callee, Defined | Imported) else instances.callables(callee)
        functions = (each.definition for each in options if isinstance(each, Defined))
        found = [Target(each) for each in functions if isinstance(each, Function)]
        owners = instances.candidates(callee, True) or instances.annotated(callee)
        found += [_method(each, "__call__") or _method(each, "forward") for each in owners]
    return list({each.function: each for each in reversed(found) if each}.values())[::-1]


def target(call: Value) -> Target | None:
    """Where there is only one."""
    found = targets(call)
    return found[0] if len(found) == 1 and _is_exhaustive(call) else None


def _is_exhaustive(call: Value) -> bool:
    """False where a library's object, or one that is not known, is among the candidates."""
    assert isinstance(call, Call)
    callee = origins.resolve(call.function)
    options = instances.objects(callee.base) if isinstance(callee, Attribute) else instances.callables(callee)
    return len(options) < 2 or all(isinstance(each, Defined) or instances.candidates(each) for each in options)


def _method_targets(callee: Attribute) -> list[Target | None]:
    base = origins.resolve(callee.base)
    if isinstance(base, Defined) and isinstance(base.definition, Class):
        method = method_of(base.definition, callee.name)
        return [Target(method, base if "classmethod" in method.decorators else None)] if method else []
    function = base.scope.function
    if origins.called(base) == "builtins.super":
        if not (function and function.owner and function.receiver):
            return []
        receiver = base.scope.bindings[function.receiver][0][1]
        inherited = (_method(instances.Instance(cls, receiver), callee.name) for cls in lineage(function.owner)[1:])
        return [next(filter(None, inherited), None)]
    in_a_layer = function and function.name == "forward"
    owners = instances.candidates(base) or ([] if in_a_layer else instances.annotated(base))
    return [_method(each, callee.name) for each in owners]


def _method(owner: instances.Instance, name: str) -> Target | None:
    method = method_of(owner.of, name)
    return Target(method, owner.value if method.receiver else None) if method else None


def follow(call: Value) -> Scope | None:
    """The body of the called function, with its parameters bound to this call's arguments."""
    found = target(call)
    return found and follow_into(call, found)


@query(unknown=lambda _: None)
def follow_into(call: Value, found: Target) -> Scope | None:
    assert isinstance(call, Call)
    if call.scope.depth >= MAX_CALL_DEPTH or any(site.scope.function is found.function for site in call.call_chain()):
        return None
    given = expanded(call)
    positional = [*filter(None, [found.receiver]), *given.arguments]
    return found.function.scope_with(bound(found.function, positional, given), call)


def bound(function: Function, positional: list[Value], call: Call) -> dict[str, Value | None]:
    """The function's parameters with these arguments and the call's keywords. `None` leaves one to its default."""
    signature = function.node.params
    in_order = [parameter.name.value for parameter in (*signature.posonly_params, *signature.params)]
    by_name = [*in_order, *(parameter.name.value for parameter in signature.kwonly_params)]
    arguments: dict[str, Value | None] = {} if call.unpacked else dict.fromkeys(by_name)
    arguments.update(zip(in_order, positional, strict=False))
    arguments.update((name, value) for name, value in call.keywords.items() if name in by_name)
    if signature.star_kwarg and not call.unpacked:
        others = {name: value for name, value in call.keywords.items() if name not in by_name}
        keys: list[Value] = [Constant(call.node, call.place, name) for name in others]
        arguments[signature.star_kwarg.name.value] = Items(call.node, call.place, list(others.values()), keys)
    if isinstance(signature.star_arg, cst.Param) and not call.unpacked:
        arguments[signature.star_arg.name.value] = Items(call.node, call.place, positional[len(in_order) :])
    return arguments


@query(unknown=lambda call: call)
def expanded(call: Value) -> Call:
    """The call with each `*` and `**` written out, as far as what they unpack is known."""
    assert isinstance(call, Call)
    if not call.unpacked:
        return call
    found = replace(call, arguments=list(call.arguments), keywords=dict(call.keywords), unpacked=[])
    starred = {each.value: each.star for each in getattr(call.node, "args", ())}
    for value in call.unpacked:
        listed = origins.resolve(value)
        if starred.get(value.node) == "**" and (entries := entries_of(value)) is not None:
            found.keywords |= entries
        elif starred.get(value.node) == "*" and isinstance(listed, Items) and not found.unpacked:
            found.arguments += listed.items
        else:
            found.unpacked.append(value)
    return found


def entries_of(mapping: Value, depth: int = 0) -> dict[str, Value] | None:
    """Of a dict whose keys are all known. An entry that only some paths have may also be anything else."""
    found = origins.resolve(mapping)
    parts: list[dict[str, Value] | None] = []
    match found if depth < 6 else None:
        case Items(keys=[*keys], items=items):
            for key, item in zip(keys, items, strict=True):
                is_spread = isinstance(key, Opaque)
                parts.append(entries_of(item, depth + 1) if is_spread else _entry(key, item))
        case Operator(name="setitem", operands=[before, key, item]):
            parts = [entries_of(before, depth + 1), _entry(key, item)]
        case Call(unpacked=[]) as call if origins.called(call) == "builtins.dict":
            parts = [*(entries_of(each, depth + 1) for each in call.arguments), call.keywords]
        case Opaque(parts=[before, Call(function=Attribute(name="update"), unpacked=[]) as call]):
            parts = [*(entries_of(each, depth + 1) for each in (before, *call.arguments)), call.keywords]
        case Choice():
            options = [entries_of(each, depth + 1) for each in found.inputs]
            known = [each for each in options if each is not None]
            absent = Opaque(found.node, found.place, [])
            merged: dict[str, Value] = {
                name: Choice(found.node, found.place, [(each.get(name, absent), None) for each in known])
                for one in known
                for name in one
            }
            parts = [merged if len(known) == len(options) else None]
        case _:
            return None
    return None if None in parts else {name: item for part in parts for name, item in (part or {}).items()}


def _entry(key: Value, item: Value) -> dict[str, Value] | None:
    name = origins.resolve(key)
    return {name.value: item} if isinstance(name, Constant) and isinstance(name.value, str) else None


@query(unknown=lambda _: None)
def returned(call: Value) -> Value | None:
    assert isinstance(call, Call)
    is_fluent = isinstance(call.function, Attribute) and spelling(call) in packages.FLUENT_METHODS
    found = [] if is_fluent or instances.classes_built(call) else targets(call)
    if not 0 < len(found) <= MAX_TARGETS or not _is_exhaustive(call):
        return None
    results = [(scope := follow_into(call, each)) and result_of(scope, call) for each in found]
    options: list[tuple[Value, Region | None]] = [(each, None) for each in results if each]
    return (
        None
        if len(options) < len(found)
        else options[0][0]
        if len(found) == 1
        else Choice(call.node, call.place, options)
    )


def result_of(scope: Scope, site: Value) -> Value | None:
    if scope.is_generator or not scope.returns:
        return None
    if len(scope.returns) == 1:
        return scope.returns[0]
    return Choice(site.node, site.place, [(value, value.place.region) for value in scope.returns])


def is_own_method(call: Call) -> bool:
    """Whether the call is `self.name(...)` of a method that the class defines."""
    callee, function = call.function, call.scope.function
    if not (
        isinstance(callee, Attribute) and function and function.owner and spelling(callee.base) == function.receiver
    ):
        return False
    return method_of(function.owner, callee.name) is not None
