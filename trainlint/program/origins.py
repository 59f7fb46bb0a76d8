"""Where a value comes from: through variables, attributes, containers, imports and calls."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Hashable

import libcst as cst

from trainlint.graph.definitions import Class, Function, Import
from trainlint.graph.memory import query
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
    Overwritten,
    Parameter,
    Region,
    Value,
)
from trainlint.library import packages
from trainlint.program import calls, instances
from trainlint.program.classes import class_member
from trainlint.program.imports import Meaning, Variable, canonical, followed, from_star_imports
from trainlint.source.chunks import text_of


@query(unknown=lambda value: value)
def resolve(value: Value) -> Value:
    """What the value is another name for. Calls are left as they are, which keeps this cheap."""
    while type(value) is Name and value.target:
        value = value.target
    step = one_step(value)
    return resolve(step) if step else value


@query(unknown=lambda value: value)
def origin(value: Value) -> Value:
    """Like `resolve`, and a call into the project gives way to what it returns."""
    value = resolve(value)
    result = calls.returned(value) if isinstance(value, Call) else None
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
        case Call(function=Attribute(name=method)) if method in packages.PREPARING_METHODS and isinstance(key, int):
            if isinstance(site, Element) and 0 <= key < len(container.arguments):
                return container.arguments[key]
        case Choice() if all(_is_a_display(origin(option)) for option in container.inputs):
            picked = [(item_of(site, option, key), region) for option, region in container.options]
            options = [(item or Opaque(site.node, site.place, []), region) for item, region in picked]
            return Choice(site.node, site.place, options)
    return None


def _is_a_display(value: Value, depth: int = 0) -> bool:
    """Or one with items set since."""
    if isinstance(value, Operator) and value.name == "setitem" and depth < 8:
        return _is_a_display(origin(value.operands[0]), depth + 1)
    return isinstance(value, Items | Constant)


def _is_import(value: Value) -> bool:
    return isinstance(value, Imported | Defined) or (isinstance(value, Constant) and value.value is None)


def called(value: Value) -> str | None:
    """The `api` name of the function, where the value is a call."""
    return api(value.function) if isinstance(value, Call) else None


def identity(value: Value, depth: int = 0) -> Hashable:
    """Equal for two expressions that read the same thing, such as `batch["ids"]` written twice."""
    value = origin(value)
    match value:
        case Constant():
            return type(value.value), value.value
        case Attribute() if depth < 8:
            return "attribute", identity(value.base, depth + 1), value.name
        case Operator(name="getitem" | "slice" | "neg") | Items(items=[_, *_]) if depth < 8:
            return getattr(value, "name", "items"), *(identity(part, depth + 1) for part in value.inputs)
        case Element() if depth < 8:
            return "element", identity(value.whole, depth + 1), value.index
    return value


def one_step(value: Value) -> Value | None:
    """What the value directly stands for."""
    match value:
        case Name():
            return _from_outside(value)
        case Parameter():
            return value.argument
        case Attribute():
            return value.target or _attribute(value)
        case Overwritten():
            scope = calls.follow(value.call)
            return (scope and scope.variables.get(value.parameter)) or value.before
        case Imported():
            found = followed(Import(value.dotted, value.importer))
            return None if found == (value.dotted, value.importer) else _as_value(found, value)
        case Choice():
            distinct = {resolve(option) for option in value.inputs} - {value}
            names = {option.dotted if isinstance(option, Imported) else option for option in distinct}
            return resolve(value.inputs[0]) if len(names) == 1 else None
        case Element(index=None) if isinstance(source := origin(value.whole), Call) and not called(source):
            scope = calls.follow(source) if isinstance(source.function, Name) else None
            return scope.yields[0] if scope and len(scope.yields) == 1 else None
        case Element(index=int(index)):
            return item_of(value, value.whole, index)
        case Operator(name="getitem", operands=[whole, key]):
            constant = resolve(key)
            if isinstance(constant, Constant) and isinstance(constant.value, int | str):
                return item_of(value, whole, constant.value)
    return None


def _as_value(found: Meaning | Value | None, site: Value) -> Value | None:
    match found:
        case Variable(module, name):
            return None if name in module.outline.rebound_globals else _as_value(module.member(name), site)
        case Import(dotted, importer):
            return Imported(site.node, site.place, dotted, importer)
        case Function() | Class():
            return Defined(site.node, site.place, found)
    return found


def _from_outside(name: Name) -> Value | None:
    scope, module = name.scope, name.scope.module
    outer = scope.outer
    while outer:
        if found := outer.variables.get(name.name):
            return found
        outer = outer.outer
    if name.name in module.outline.rebound_globals:
        return None
    # The module's own code has not yet assigned the name, or the read would have a target.
    in_module_body = scope.function is None and scope.outer is None and scope is module.scope
    member = module.declared(name.name) if in_module_body else module.member(name.name)
    if member is None and hasattr(builtins, name.name):
        return Imported(name.node, name.place, f"builtins.{name.name}", module)
    return _as_value(member or from_star_imports(module, name.name), name)


def _attribute(read: Attribute) -> Value | None:
    base = resolve(read.base)
    if isinstance(base, Imported):
        return Imported(read.node, read.place, f"{base.dotted}.{read.name}", base.importer)
    if isinstance(base, Defined) and isinstance(base.definition, Class):
        member = class_member(base.definition, read.name)
        return member if isinstance(member, Value) else None
    if isinstance(base, Attribute) and base.name == "hparams":
        return instances.hyperparameter(base.base, read)
    if isinstance(base, Call) and (result := _record(base, read.name)) and read.name in result.keywords:
        return result.keywords[read.name]
    owner = instances.instance(base)
    return instances.field_of(owner, read) if owner else None


def _record(call: Call, field_name: str) -> Call | None:
    """A library's holder of fields, such as the output of a transformers model, that the call builds or returns."""
    result = origin(call)
    name = (called(result) or "").rpartition(".")[2]
    is_an_output = field_name in ("loss", "logits") and not instances.candidates(result)
    return (
        result
        if isinstance(result, Call) and ((is_an_output and result is not call) or name in packages.RECORDS)
        else None
    )


def api(value: Value) -> str | None:
    """The canonical dotted name of something imported from outside the project, or of a builtin."""
    imported = resolve(value)
    if isinstance(imported, Choice) and all(_is_import(option) for option in imported.inputs):  # With a fallback.
        imported = next((option for option in map(resolve, imported.inputs) if isinstance(option, Imported)), imported)
    return canonical(imported.dotted) if isinstance(imported, Imported) else None


def annotation(parameter: Parameter) -> list[str]:
    """The dotted names in it, outermost first, less `Optional` and `None`."""
    written = cst.ensure_type(parameter.node, cst.Param).annotation
    found = re.findall(r"[\w.]+", text_of(written.annotation)) if written else []
    return [name for name in found if name.rpartition(".")[2] not in ("Optional", "None", "Union")]
