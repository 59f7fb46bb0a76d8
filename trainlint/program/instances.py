"""Objects: which ones a value may be, of which of the project's classes, and what their fields hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from trainlint.graph.definitions import Class, Function, Module
from trainlint.graph.memory import indexed, query
from trainlint.graph.scope import Scope
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Defined,
    Element,
    Imported,
    Items,
    Name,
    Opaque,
    Operator,
    Parameter,
    Receiver,
    Value,
    spelling,
)
from trainlint.library import packages
from trainlint.program import callers, calls, origins
from trainlint.program.classes import class_member, lineage, method_of
from trainlint.program.imports import named
from trainlint.program.references import helpers

MAX_CANDIDATES = 40


class Instance(NamedTuple):
    """An object of one of the project's classes: a call of the class, or a method's `self`."""

    of: Class
    value: Value


def objects(value: Value) -> list[Value]:
    """The objects that a value may be, seen through `.to(device)`, DDP, `accelerator.prepare`, registries and lists."""
    return _objects(value, False)


def callables(callee: Value) -> list[Value]:
    """Like `objects`, and a constructor's parameter gives way to what the project's callers pass."""
    return _objects(callee, True)


@query(unknown=lambda value: [value])
def _objects(value: Value, from_callers: bool) -> list[Value]:
    found: list[Value] = []
    for option in origins.present(value):
        inner = _stands_for(option, from_callers)
        found += [each for one in inner for each in _objects(one, from_callers)] if inner else [option]
    return list(dict.fromkeys(found)) if len(found) <= MAX_CANDIDATES else [origins.origin(value)]


def _stands_for(value: Value, from_callers: bool) -> Sequence[Value]:
    match value:
        case Parameter() if from_callers and value.scope.function and value.scope.function.name == "__init__":
            return () if _is_self(value) else callers.in_callers(value)
        case Operator(name="getitem", operands=[whole, key]) if not isinstance(origins.resolve(key), Operator):
            return _members(whole)
        case Call(function=Attribute(name="get", base=whole), arguments=[_]) if isinstance(
            origins.resolve(whole), Items
        ):
            return _members(whole)
        case Element(index=int(index), whole=Element(index=None, whole=Call() as pairs)):
            zipped = {"builtins.zip": pairs.arguments, "builtins.enumerate": [pairs, *pairs.arguments]}
            given = zipped.get(origins.called(pairs) or "", [])
            return _members(given[index]) if 0 <= index < len(given) else ()
        case Opaque(parts=[before, Call(function=Attribute())]) if candidates(before):
            return [before]  # Its `update` or `append` is its own.
        case Element():
            return _members(value.whole)
        case Attribute() if value.name[:1].isupper() and (bases := objects(value.base)) != [origins.origin(value.base)]:
            return [Attribute(value.node, value.place, base, value.name) for base in bases]  # A registry of modules.
    return list(filter(None, [wrapped(value)]))


def _members(container: Value) -> list[Value]:
    found = origins.origin(container)
    if isinstance(found, Call) and isinstance(found.function, Attribute) and found.function.name == "values":
        found = found.function.base
    members = list(islice(contents(found), MAX_CANDIDATES + 1))
    return members if len(members) <= MAX_CANDIDATES else []


def contents(container: Value, depth: int = 0) -> Iterator[Value]:
    """What a list, a tuple or a dict was built with, and what was added to it on the way to this value."""
    for found in origins.alternatives(container) if depth < 6 else ():
        match found:
            case Items():
                yield from found.items
            case Operator(name="comprehension"):
                yield found.operands[-1]
            case Operator(name="add" | "mul") if found.in_place or any(
                isinstance(each, Items) for each in found.operands
            ):
                yield from (item for each in found.operands for item in contents(each, depth + 1))
            case Operator(name="setitem", operands=[before, _, item]):
                yield from (item, *contents(before, depth + 1))
            case Opaque(
                parts=[before, Call(function=Attribute(name="append" | "insert" | "extend" as method)) as call]
            ):
                yield from contents(call.arguments[-1], depth + 1) if method == "extend" else call.arguments[-1:]
                yield from contents(before, depth + 1)
            case Call(arguments=[factory]) if origins.called(found) == "collections.defaultdict":
                made = replace(found, function=factory, arguments=[])
                yield from [made] if classes_built(made) else []
            case Call(arguments=[inner]) if origins.called(found) in ("builtins.list", "builtins.tuple"):
                yield from contents(inner, depth + 1)


def appended_to(read: Value) -> Iterator[Value]:
    """What the methods of an object append to this field of it."""
    owner = instance(read.base) if isinstance(read, Attribute) else None
    if owner and isinstance(read, Attribute):
        path = f"self.{read.name}.append"
        for method in (each for cls in lineage(owner.of) for each in cls.methods() if path in each.piece.uses.paths):
            for call in _run_on(owner.value, method).values:
                if (
                    isinstance(call, Call)
                    and spelling(call) == "append"
                    and spelling(call.function.inputs[0]) == read.name
                ):
                    yield from call.arguments


def wrapped(value: Value) -> Value | None:
    match value:
        case Call(function=Attribute(name=method, base=base)) if not isinstance(origins.resolve(base), Imported):
            if method in packages.FLUENT_METHODS or (method.endswith("_") and not method.endswith("__")):
                return base
            return value.argument(0) if method in packages.PREPARING_METHODS and len(value.arguments) == 1 else None
        case Call() if origins.called(value) in packages.MODEL_WRAPPERS:
            return value.argument(0, "module", "model")
        case Attribute(name="module" | "_orig_mod"):
            return value.base
    return None


def _is_self(parameter: Parameter) -> bool:
    function = parameter.scope.function
    return function is not None and parameter.name == function.receiver


@query(unknown=lambda _: [])
def classes_built(call: Value) -> list[Class]:
    """The project's classes that the call may build. Empty unless it surely builds one of them."""
    assert isinstance(call, Call)
    callee = origins.resolve(call.function)
    if isinstance(callee, Parameter) and _is_self(callee) and (function := callee.scope.function):
        return [function.owner] if function.owner and "classmethod" in function.decorators else []
    options = [callee] if isinstance(callee, Defined | Imported) else callables(callee)
    found = [each.definition for each in options if isinstance(each, Defined) and isinstance(each.definition, Class)]
    return list(dict.fromkeys(found)) if len(found) == len(options) else []


def callee_class(call: Call) -> Class | None:
    found = classes_built(call)
    return found[0] if len(found) == 1 else None


@query(unknown=lambda _: [])
def candidates(value: Value, from_callers: bool = False) -> list[Instance]:
    """The alternatives that are objects of the project's classes."""
    value = origins.resolve(value)
    if isinstance(value, Receiver):
        return [Instance(value.of, value)]
    if isinstance(value, Parameter) and _is_self(value) and (function := value.scope.function):
        return [Instance(function.owner, value)] if function.owner and "classmethod" not in function.decorators else []
    if isinstance(value, Parameter) and value.name == "self":  # A function that is used as a method.
        return [each for twin in callers.in_callers(value) for each in candidates(twin)]
    if isinstance(value, Call) and (classes := classes_built(value)):
        return [Instance(cls, value if len(classes) == 1 else _as_one_of(value, cls)) for cls in classes]
    others = (option for option in _objects(value, from_callers) if option is not value)
    return [each for option in others for each in candidates(option)]


def _as_one_of(call: Call, cls: Class) -> Call:
    """The call, had the registry given this class."""
    return replace(call, function=Defined(call.function.node, call.place, cls))


def instance(value: Value) -> Instance | None:
    """Where every alternative is an object of the same class of the project."""
    found = candidates(value)
    is_one = found and all(each.of is found[0].of for each in found)
    return found[0] if is_one and (found[0].value is value or all(map(candidates, objects(value)))) else None


def annotated(value: Value) -> list[Instance]:
    """For a parameter that nothing is seen to pass."""
    parameter = origins.resolve(value)
    written = origins.annotation(parameter) if isinstance(parameter, Parameter) else []
    cls = named(parameter.scope.module, written[0]) if len(written) == 1 else None
    return [Instance(cls, Receiver(parameter.node, parameter.place, cls))] if isinstance(cls, Class) else []


def field_of(owner: Instance, read: Attribute) -> Value | None:
    if method := method_of(owner.of, read.name):
        is_property = {"property", "cached_property"} & set(method.decorators)
        return calls.result_of(_run_on(owner.value, method), read) if is_property else None
    options = attribute_values(owner.value, read.name)
    if not method_of(owner.of, "__init__") and any(read.name in cls.piece.fields for cls in lineage(owner.of)):
        options = [*_record_field(owner, read), *options]
    elif isinstance(member := class_member(owner.of, read.name), Value):
        options = [*options, member]
    return Choice(read.node, read.place, [(option, None) for option in options]) if options else None


def _record_field(owner: Instance, read: Attribute) -> list[Value]:
    """Of a dataclass or a named tuple: its argument, or else its default."""
    unknown = Opaque(read.node, read.place, [])
    if not isinstance(owner.value, Call):
        return [*filter(None, [field_default(owner.of, read.name)]), unknown]
    built = calls.expanded(owner.value)
    order = list(dict.fromkeys(name for cls in reversed(lineage(owner.of)) for name in cls.piece.fields))
    if given := built.argument(order.index(read.name), read.name):
        return [given]
    return [field_default(owner.of, read.name) or unknown, *[unknown] * bool(built.unpacked)]


def field_default(cls: Class, name: str) -> Value | None:
    member = class_member(cls, name)
    if isinstance(member, Call) and origins.called(member) == "dataclasses.field":
        return member.keywords.get("default")
    return member if isinstance(member, Value) else None


@query(unknown=lambda _: [])
def attribute_values(value: Value, name: str) -> list[Value]:
    """What an instance's constructor, its other methods and their helpers assign to `self.name`."""
    owner = instance(value)
    if owner is None:
        return []
    storing = _methods_storing(owner.of, name)
    built = calls.follow(value) if isinstance(value, Call) and storing else None
    scopes = list(_storing_scopes(built, value, name, storing)) if built else []
    classes, stored = lineage(owner.of), []
    for index, cls in enumerate(classes):
        for method in (each for each in storing if each.owner is cls):
            if all(each.function is not method for each in scopes):
                is_plain = not isinstance(value, Call) and name in method.piece.uses.stores
                scopes += _storing_scopes(
                    method.scope_storing(name) if is_plain else _run_on(value, method), None, name, [method]
                )
        own = (scope for scope in scopes if scope.function and scope.function.owner not in classes[index + 1 :])
        if stored := [each for scope in own for each in _stored_in(scope, name)]:
            break  # A subclass overwrites what its base assigned.
    return [*stored, *_replaced_from_outside(value, name)]


def _replaced_from_outside(built: Value, name: str) -> Iterator[Value]:
    """`model.head = ...`, in the code that builds the object or calls its factory, or in a helper that is given it."""
    scopes = [site.scope for site in built.call_chain()] if isinstance(built, Call) else []
    for scope in (*scopes, *(each for outer in scopes for each in _helpers_replacing(outer, name))):
        for key in (
            each for each in scope.bindings if each.endswith(f".{name}") and each.partition(".")[0] in scope.bindings
        ):
            holders = (each for _, holder in scope.bindings[key.partition(".")[0]] for each in objects(holder))
            yield from (
                (assigned for _, assigned in scope.bindings[key]) if key[:5] != "self." and built in holders else ()
            )


def _helpers_replacing(scope: Scope, name: str, depth: int = 3) -> Iterator[Scope]:
    if not depth or (scope.function and scope.function.owner):
        return
    wanted = _called_to_store(scope.function or scope.module).get(name)
    for call in (each for each in scope.values if type(each) is Call and spelling(each) in wanted) if wanted else ():
        if inner := calls.follow(call):
            yield from (inner, *_helpers_replacing(inner, name, depth - 1))


@indexed
def _called_to_store(code: Function | Module) -> dict[str, set[str]]:
    """For each attribute, the functions that the code calls and that assign it, by themselves or through a helper."""
    module, uses = (code, code.running) if isinstance(code, Module) else (code.module, code.piece.uses)
    found: dict[str, set[str]] = {}
    for spelled in uses.calls:
        function = named(module, spelled)
        for part in helpers(function, 2) if isinstance(function, Function) else ():
            for name in part.piece.uses.stores if part.owner is None else ():
                found.setdefault(name, set()).add(spelled)
    return found


@indexed
def _methods_storing(cls: Class, name: str) -> list[Function]:
    classes = (each for each in lineage(cls) if name in each.module.outline.words)
    return [method for each in classes for method in each.methods() if _may_store(method, name) and method.receiver]


def _may_store(function: Function, name: str) -> bool:
    """Itself, or in a function that it hands `self` to."""
    uses = function.piece.uses
    if name in uses.stores or "self" not in uses.reads:
        return name in uses.stores
    statements = (site.path for sites in uses.calls.values() for site in sites if site.is_discarded and site.positional)
    called = [
        *map(function.module.declared, uses.calls),
        *(named(function.module, each) for each in statements if "." not in each),
    ]
    return any(isinstance(each, Function) and name in each.piece.uses.stores for each in called)


def _storing_scopes(scope: Scope, built: Value | None, name: str, storing: list[Function]) -> Iterator[Scope]:
    """A method's scope, and those of the calls in it that are given its `self` and may assign the field."""
    yield scope
    function = scope.function
    if function is None or not function.parameters or (storing == [function] and name in function.piece.uses.stores):
        return
    own = origins.resolve(scope.bindings[_name_of_self(scope)][0][1])
    methods = {"__init__", *(each.name for each in storing)} if built else set()
    for call in (each for each in scope.values if isinstance(each, Call)):
        is_given = isinstance(call.function, Name) and any(origins.resolve(each) is own for each in call.arguments)
        found = (
            calls.target(call)
            if is_given or (isinstance(call.function, Attribute) and spelling(call) in methods)
            else None
        )
        is_on_self = found and (is_given or (found.receiver and origins.resolve(found.receiver) is own))
        if found and is_on_self and (found.function.name == "__init__" or _may_store(found.function, name)):
            yield from _storing_scopes(inner, built, name, storing) if (inner := calls.follow(call)) else ()


def _stored_in(scope: Scope, name: str) -> list[Value]:
    return [assigned for _, assigned in scope.bindings.get(f"{_name_of_self(scope)}.{name}", ())]


def _name_of_self(scope: Scope) -> str:
    """In a helper, the parameter that is given its caller's `self`."""
    assert scope.function
    if scope.function.receiver or not scope.caller:
        return scope.function.parameters[0]
    outer = _name_of_self(scope.caller.scope)
    given = (each for each in scope.values if isinstance(each, Parameter) and isinstance(each.argument, Name))
    return next((each.name for each in given if spelling(each.argument or each) == outer), scope.function.parameters[0])


@query(unknown=lambda value: value.scope)
def _run_on(instance_value: Value, method: Function) -> Scope:
    """The method with its `self` known, and no other argument."""
    is_own = isinstance(instance_value, Parameter) and method.owner is getattr(
        instance_value.scope.function, "owner", None
    )
    return method.scope if is_own or not method.receiver else method.scope_with({method.receiver: instance_value})


def hyperparameter(holder: Value, read: Attribute) -> Value | None:
    """`self.hparams.name`, which Lightning takes from the constructor's parameters or from the one that is named."""
    owner = instance(holder)
    constructor = method_of(owner.of, "__init__") if owner else None
    if not (owner and constructor and "save_hyperparameters" in constructor.piece.uses.calls):
        return None
    scope = (calls.follow(owner.value) if isinstance(owner.value, Call) else None) or constructor.scope
    if read.name in constructor.parameters:
        return scope.bindings[read.name][0][1]
    given = constructor.parameters[1:]
    return Attribute(read.node, read.place, scope.bindings[given[0]][0][1], read.name) if len(given) == 1 else None
