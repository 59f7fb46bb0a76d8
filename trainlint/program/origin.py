"""Where a value comes from: through variables, attributes, containers, imports and calls."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Hashable
from typing import NamedTuple

import libcst as cst

from trainlint.graph.definitions import Class, Function, Module
from trainlint.graph.project import query
from trainlint.graph.scope import Scope
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Defined,
    Element,
    Imported,
    Items,
    Name,
    Opaque,
    Operator,
    Parameter,
    Region,
    Value,
    spelling,
)
from trainlint.library import libraries
from trainlint.source.chunks import text_of

MAX_CALL_DEPTH = 8
MAX_STAR_IMPORTS = 24


class Instance(NamedTuple):
    """An object of one of the project's classes: a call of the class, or a method's `self`."""

    of: Class
    value: Value


class Target(NamedTuple):
    """What a call runs."""

    function: Function
    receiver: Value | None = None


@query(unknown=lambda value: value)
def resolve(value: Value) -> Value:
    """What the value is another name for. Calls are left as they are, which keeps this cheap."""
    while type(value) is Name and value.target:
        value = value.target
    step = _one_step(value)
    return resolve(step) if step else value


@query(unknown=lambda value: value)
def origin(value: Value) -> Value:
    """Like `resolve`, and a call into the project gives way to what it returns."""
    value = resolve(value)
    result = returned(value) if isinstance(value, Call) else None
    return origin(result) if result else value


def alternatives(value: Value, possible: Callable[[Region], bool] | None = None) -> list[Value]:
    """The origins on every path, or on those whose branches are `possible`."""
    found: dict[Value, None] = {}
    pending = [value]
    while pending and len(found) < 64:
        if (current := origin(pending.pop())) not in found:
            found[current] = None
            if isinstance(current, Choice):
                options = reversed(current.options)
                pending += [option for option, region in options if not (possible and region) or possible(region)]
    return [option for option in found if not isinstance(option, Choice)] if not pending else [origin(value)]


def present(value: Value) -> list[Value]:
    """The alternatives other than `None`, which would raise where the value is used."""
    return [option for option in alternatives(value) if not (isinstance(option, Constant) and option.value is None)]


def _one_step(value: Value) -> Value | None:
    match value:
        case Name():
            return _from_outside(value)
        case Parameter():
            return value.argument
        case Attribute():
            return value.target or _attribute(value)
        case Imported():
            return _project_member(value)
        case Choice():
            distinct = {resolve(option) for option in value.inputs} - {value}
            names = {option.dotted if isinstance(option, Imported) else option for option in distinct}
            return resolve(value.inputs[0]) if len(names) == 1 else None
        case Element(index=int(index)):
            return item_of(value, value.whole, index)
        case Operator(name="getitem", operands=[whole, key]):
            constant = resolve(key)
            if isinstance(constant, Constant) and isinstance(constant.value, int | str):
                return item_of(value, whole, constant.value)
    return None


def _as_value(found: Value | Function | Class | None, site: Value) -> Value | None:
    return Defined(site.node, site.place, found) if isinstance(found, Function | Class) else found


def _from_outside(name: Name) -> Value | None:
    scope, module = name.scope, name.scope.module
    outer = scope.outer
    while outer:
        if found := outer.variables.get(name.name):
            return found
        outer = outer.outer
    if name.name in module.rebound_globals:
        return None
    # The module's own code has not yet assigned the name, or the read would have a target.
    in_module_body = scope.function is None and scope.outer is None
    member = module.declared(name.name) if in_module_body else module.member(name.name)
    if member is None and hasattr(builtins, name.name):
        return Imported(name.node, name.place, f"builtins.{name.name}")
    return _as_value(member or _from_star_import(module, name.name), name)


def _from_star_import(module: Module, name: str) -> Value | Function | Class | None:
    sources = [module]
    for source in sources:
        if source is not module and (found := source.member(name)):
            return found
        # A package that gathers hundreds of modules would have them all read.
        if len(sources) + len(source.star_imports) <= MAX_STAR_IMPORTS:
            gathered = (module.project.imported(star.dotted, source) for star in reversed(source.star_imports))
            sources += [each for each in gathered if each and each not in sources]
    return None


def _project_member(imported: Imported) -> Value | None:
    package, dot, name = imported.dotted.rpartition(".")
    importer = imported.scope.module
    if not dot or not name:
        return None
    module = importer.project.imported(package if package.strip(".") else package + ".", importer)
    if module is None:
        return None
    found = module.member(name)
    if found is None and not importer.project.imported(imported.dotted, importer):
        found = _from_star_import(module, name)
    is_submodule = isinstance(found, Imported) and found.dotted == f".{name}"
    return None if is_submodule else _as_value(found, imported)


def _attribute(read: Attribute) -> Value | None:
    base = resolve(read.base)
    if isinstance(base, Imported):
        return Imported(read.node, base.place, f"{base.dotted}.{read.name}")
    if isinstance(base, Defined) and isinstance(base.definition, Class):
        member = class_member(base.definition, read.name)
        return member if isinstance(member, Value) else None
    if isinstance(base, Call) and not (callee_class(base) or api(base.function) == "builtins.dict"):
        # A dataclass of transformers that a project function returns: `outputs.loss`.
        result = origin(base) if read.name in ("loss", "logits") else base
        return result.keywords.get(read.name) if isinstance(result, Call) and result is not base else None
    owner = instance(base)
    return _instance_attribute(owner, read) if owner else None


def _instance_attribute(owner: Instance, read: Attribute) -> Value | None:
    member = class_member(owner.of, read.name)
    if isinstance(member, Function):
        is_property = {"property", "cached_property"} & set(member.decorators)
        return _result_of(member.scope, read) if is_property else None
    stored = attribute_values(owner.value, read.name)
    options = [*stored, *([member] if isinstance(member, Value) else [])]
    return Choice(read.node, read.place, [(option, None) for option in options]) if options else None


@query(unknown=lambda _: [])
def attribute_values(value: Value, name: str) -> list[Value]:
    """What the methods of an instance's class assign to `self.name`."""
    owner = instance(value)
    assigns = re.compile(
        rf"""\.{name}\b(?:\s*[-+*/]?=(?!=)|\s*:[^\n]+=|,[\w., ]+=(?!=))|register_buffer\(\s*["']{name}\b"""
    )
    stored: list[Value] = []
    for cls in lineage(owner.of) if owner else ():
        for method in cls.methods():
            if name in method.piece.text and assigns.search(method.piece.text) and method.receiver:
                built = follow(value) if isinstance(value, Call) and method.name == "__init__" else None
                scope = built if built and built.function is method else method.scope_for(assigns)
                stored += [assigned for _, assigned in scope.bindings.get(f"{method.receiver}.{name}", ())]
        if stored:
            break  # A subclass overwrites what its base assigned.
    return stored


def item_of(site: Value, whole: Value, key: int | str) -> Value | None:
    container = origin(whole)
    match container:
        case Items(keys=None) if isinstance(key, int) and -len(container.items) <= key < len(container.items):
            return container.items[key]
        case Items(keys=[*keys]):
            for candidate, item in reversed(list(zip(keys, container.items, strict=True))):
                if not isinstance(constant := resolve(candidate), Constant):
                    break
                if constant.value == key:
                    return item
        case Operator(name="setitem", operands=[before, Constant(value=str(stored)), item]) if isinstance(key, str):
            return item if stored == key else item_of(site, before, key)
        case Call() if api(container.function) == "builtins.dict" and isinstance(key, str):
            return container.keywords.get(key)
        case Call(function=Attribute(name=method)) if method in libraries.PREPARING_METHODS and isinstance(key, int):
            if isinstance(site, Element) and 0 <= key < len(container.arguments):
                return container.arguments[key]
        case Choice() if all(isinstance(origin(option), Items | Constant) for option in container.inputs):
            picked = [(item_of(site, option, key), region) for option, region in container.options]
            options = [(item or Opaque(site.node, site.place, []), region) for item, region in picked]
            return Choice(site.node, site.place, options)
    return None


def api(value: Value) -> str | None:
    """The canonical dotted name of something imported from outside the project, or of a builtin."""
    imported = resolve(value)
    if isinstance(imported, Choice) and all(_is_import(option) for option in imported.inputs):  # With a fallback.
        imported = next((option for option in map(resolve, imported.inputs) if isinstance(option, Imported)), imported)
    if not isinstance(imported, Imported) or imported.dotted.startswith("."):
        return None
    package, *rest = imported.dotted.split(".")
    if package in libraries.FLAT_PACKAGES and rest:
        is_method = len(rest) > 1 and rest[-2][:1].isupper()
        return ".".join([libraries.FLAT_PACKAGES[package], *rest[-2 if is_method else -1 :]])
    for flat in libraries.FLAT_MODULES:
        if imported.dotted.startswith(flat + "."):
            return f"{flat}.{rest[-1]}"
    return libraries.MOVED.get(imported.dotted, imported.dotted)


def _is_import(value: Value) -> bool:
    return isinstance(value, Imported | Defined) or (isinstance(value, Constant) and value.value is None)


def called(value: Value) -> str | None:
    """The `api` name of the function, where the value is a call."""
    return api(value.function) if isinstance(value, Call) else None


def lineage(cls: Class) -> list[Class]:
    """The class and those of its bases that the project defines."""
    found = [cls]
    for current in found:
        for base in map(resolve, current.bases):
            if isinstance(base, Defined) and isinstance(base.definition, Class) and base.definition not in found:
                found.append(base.definition)
    return found


def library_bases(cls: Class) -> set[str]:
    return {name for current in lineage(cls) for base in current.bases if (name := api(base))}


def class_member(cls: Class, name: str) -> Value | Function | Class | None:
    return cls.member(name) or next(filter(None, (base.member(name) for base in lineage(cls)[1:])), None)


def callee_class(call: Call) -> Class | None:
    callee = resolve(call.function)
    if isinstance(callee, Parameter) and (function := callee.scope.function) and callee.name == function.receiver:
        return function.owner if "classmethod" in function.decorators else None
    return callee.definition if isinstance(callee, Defined) and isinstance(callee.definition, Class) else None


@query(unknown=lambda value: [value])
def objects(value: Value) -> list[Value]:
    """The objects that a value may be, seen through `.to(device)`, DDP, `accelerator.prepare` and the like."""
    found: list[Value] = []
    for option in present(value):
        inner = wrapped(option)
        found += objects(inner) if inner else [option]
    return list(dict.fromkeys(found))


def wrapped(value: Value) -> Value | None:
    match value:
        case Call(function=Attribute(name=method, base=base)) if not isinstance(resolve(base), Imported):
            if method in libraries.FLUENT_METHODS:
                return base
            return value.argument(0) if method in libraries.PREPARING_METHODS and len(value.arguments) == 1 else None
        case Call() if called(value) in libraries.MODEL_WRAPPERS:
            return value.argument(0, "module", "model")
        case Attribute(name="module" | "_orig_mod"):
            return value.base
    return None


@query(unknown=lambda _: None)
def instance(value: Value) -> Instance | None:
    """Where every alternative is an object of the same class of the project."""
    value = resolve(value)
    if isinstance(value, Parameter):
        function = value.scope.function
        is_self = function and value.name == function.receiver and "classmethod" not in function.decorators
        return Instance(function.owner, value) if is_self and function and function.owner else None
    if isinstance(value, Call):
        if cls := callee_class(value):
            return Instance(cls, value)
    elif not isinstance(value, Choice):
        return None
    options = objects(value)
    found = [instance(option) for option in options if option is not value]
    return found[0] if found and all(other and found[0] and other.of is found[0].of for other in found) else None


@query(unknown=lambda _: None)
def target(call: Value) -> Target | None:
    """The project's function that a call runs."""
    assert isinstance(call, Call)
    if cls := callee_class(call):
        return _method(cls, "__init__", call)
    callee = resolve(call.function)
    if isinstance(callee, Defined) and isinstance(callee.definition, Function):
        return Target(callee.definition)
    if isinstance(callee, Attribute):
        return _method_target(callee)
    if owner := instance(callee):
        return _method(owner.of, "__call__", owner.value) or _method(owner.of, "forward", owner.value)
    return None


def _method_target(callee: Attribute) -> Target | None:
    base = resolve(callee.base)
    if isinstance(base, Defined) and isinstance(base.definition, Class):
        found = _method(base.definition, callee.name, base)
        return found if found and "classmethod" in found.function.decorators else found and Target(found.function)
    if called(base) == "builtins.super":
        function = base.scope.function
        if function and function.owner and function.receiver:
            receiver = base.scope.bindings[function.receiver][0][1]
            inherited = (_method(cls, callee.name, receiver) for cls in lineage(function.owner)[1:])
            return next(filter(None, inherited), None)
        return None
    owner = instance(base)
    return _method(owner.of, callee.name, owner.value) if owner else None


def _method(cls: Class, name: str, receiver: Value) -> Target | None:
    member = class_member(cls, name)
    return Target(member, receiver if member.receiver else None) if isinstance(member, Function) else None


@query(unknown=lambda _: None)
def follow(call: Value) -> Scope | None:
    """The body of the called function, with its parameters bound to this call's arguments."""
    assert isinstance(call, Call)
    found = target(call)
    if not found or call.scope.depth >= MAX_CALL_DEPTH:
        return None
    if any(site.scope.function is found.function for site in call.call_chain()):
        return None
    signature = found.function.node.params
    positional = [parameter.name.value for parameter in (*signature.posonly_params, *signature.params)]
    named = [*positional, *(parameter.name.value for parameter in signature.kwonly_params)]
    arguments: dict[str, Value | None] = {} if call.unpacked else dict.fromkeys(named)
    arguments.update(zip(positional, [*filter(None, [found.receiver]), *call.arguments], strict=False))
    arguments.update((name, value) for name, value in call.keywords.items() if name in named)
    return found.function.scope_with(arguments, call)


@query(unknown=lambda _: None)
def returned(call: Value) -> Value | None:
    assert isinstance(call, Call)
    if callee_class(call) or (isinstance(call.function, Attribute) and spelling(call) in libraries.FLUENT_METHODS):
        return None
    scope = follow(call)
    return _result_of(scope, call) if scope else None


def _result_of(scope: Scope, site: Value) -> Value | None:
    if scope.is_generator or not scope.returns:
        return None
    if len(scope.returns) == 1:
        return scope.returns[0]
    return Choice(site.node, site.place, [(value, value.place.region) for value in scope.returns])


def annotation(parameter: Parameter) -> str:
    written = cst.ensure_type(parameter.node, cst.Param).annotation
    return text_of(written.annotation) if written else ""


def identity(value: Value, depth: int = 0) -> Hashable:
    """Equal for two expressions that read the same thing, such as `batch["ids"]` written twice."""
    value = origin(value)
    match value:
        case Constant():
            return type(value.value), value.value
        case Attribute() if depth < 8:
            return "attribute", identity(value.base, depth + 1), value.name
        case Operator(name="getitem" | "slice" | "neg") | Items() if depth < 8:
            return getattr(value, "name", "items"), *(identity(part, depth + 1) for part in value.inputs)
        case Element() if depth < 8:
            return "element", identity(value.whole, depth + 1), value.index
    return value


def is_own_method(call: Call) -> bool:
    """Whether the call is `self.name(...)` of a method that the class defines."""
    callee, function = call.function, call.scope.function
    if not (
        isinstance(callee, Attribute) and function and function.owner and spelling(callee.base) == function.receiver
    ):
        return False
    return isinstance(class_member(function.owner, callee.name), Function)
