"""Options: what argparse, a parser of dataclasses, Hydra or a YAML file may put into a program."""

from __future__ import annotations

from trainlint.graph.definitions import Class
from trainlint.graph.values import (
    Attribute,
    Call,
    Constant,
    Defined,
    Element,
    Items,
    Operator,
    Parameter,
    Value,
    spelling,
)
from trainlint.index.uses import NOT_A_LITERAL
from trainlint.library import packages
from trainlint.program.imports import packages_used
from trainlint.program.instances import field_default
from trainlint.program.origins import called, origin, present, resolve
from trainlint.program.reach import reach_around


def option_values(read: Value) -> list[object] | None:
    """Its default, its choices and what configs and launch scripts give it. `None` for what is no option.

    Whoever starts the run can pass any other value.
    """
    given = _all_values(read)
    return None if given is None else [each for each in given if each is not NOT_A_LITERAL]


def settled_values(read: Value) -> list[object] | None:
    """The same, where the project gives the option a value and writes each one out."""
    given = _all_values(read)
    return given if given and NOT_A_LITERAL not in given else None


def _all_values(read: Value) -> list[object] | None:
    name, holder = _key_and_holder(read)
    if not name or holder is None:
        return None
    sources = [found for option in present(holder) for found in _defaults(option, name)]
    if not sources:
        return None
    defaults = [each for found in sources for each in found]
    configured = (each.value for each in read.scope.module.project.settings_of(name, read.scope.module))
    return [*defaults, *(value for _, value in dict.fromkeys((type(each), each) for each in configured))]


def _key_and_holder(read: Value) -> tuple[str, Value | None]:
    match read:
        case Attribute():
            return read.name, read.base
        case Operator(name="getitem", operands=[holder, key]) if isinstance(found := resolve(key), Constant):
            return found.value if isinstance(found.value, str) else "", holder
    return "", None


def _defaults(holder: Value, name: str, depth: int = 0) -> list[list[object]]:
    """Nothing where the holder is not a set of options, else one list."""
    match holder:
        case Call() | Element(index=0, whole=Call()) if (
            spelling(getattr(holder, "whole", holder)) in packages.ARGUMENT_PARSERS
        ):
            parts = reach_around(holder.scope).parts
            return [[each for part in parts for each in part.piece.uses.options.get(name, ())]]
        case Element(index=int(index), whole=Call(function=Attribute(name=method, base=parser))) if (
            method in packages.DATACLASS_PARSERS
        ):
            return [_of_dataclass(origin(parser), index, name)]
        case Call(arguments=[inner]) if called(holder) == "builtins.vars":
            return _defaults(origin(inner), name, depth + 1)
        case Call() if called(holder) in packages.CONFIG_LOADERS:
            return [[]]
        case Parameter() if function := holder.scope.function:
            return [[]] if "main" in function.decorators and "hydra" in packages_used(function.module) else []
    _, section = _key_and_holder(holder)
    return [[]] if section and depth < 4 and _defaults(origin(section), name, depth + 1) else []


def _of_dataclass(parser: Value, index: int, name: str) -> list[object]:
    listed = origin(parser.arguments[0]) if isinstance(parser, Call) and parser.arguments else None
    given = listed.items if isinstance(listed, Items) else [listed] if listed else []
    chosen = resolve(given[index]) if 0 <= index < len(given) else None
    cls = chosen.definition if isinstance(chosen, Defined) else None
    default = field_default(cls, name) if isinstance(cls, Class) else None
    return [literal.value] if default and isinstance(literal := resolve(default), Constant) else []
