"""Which library's class, function or framework a value is."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from trainlint.graph.definitions import Import
from trainlint.graph.values import Attribute, Call, Element, Parameter, Value
from trainlint.library import frameworks
from trainlint.library.frameworks import Framework
from trainlint.program.classes import library_bases
from trainlint.program.imports import canonical, named
from trainlint.program.instances import classes_built, objects
from trainlint.program.origins import annotation, called, origin


def receiver_of(call: Call, *methods: str) -> Value | None:
    callee = call.function
    return callee.base if isinstance(callee, Attribute) and callee.name in methods else None


def library_class(value: Value, wanted: Collection[str]) -> str | None:
    """Which of these a call runs: a library's function or method, or a class, itself or as a base of the project's."""
    if not isinstance(value, Call):
        return None
    if name := called(value):
        return name if name in wanted else None
    callee = value.function
    if isinstance(callee, Attribute) and not callee.name[:1].isupper():
        is_listed = any(each.endswith(f".{callee.name}") for each in wanted)
        found = [f"{built_by(each)}.{callee.name}" for each in objects(callee.base)] if is_listed else []
    else:
        found = sorted(base for cls in classes_built(value) for base in library_bases(cls))
    return next((each for each in found if each in wanted), None)


def built_by(value: Value) -> str:
    """The library's name for what makes an object: its constructor, or its annotation."""
    source = value.whole if isinstance(value, Element) and value.index == 0 else value
    if isinstance(source, Parameter) and len(written := annotation(source)) == 1:
        found = named(source.scope.module, written[0])
        return (canonical(found.dotted) if isinstance(found, Import) else None) or ""
    return called(origin(source)) or ""


def framework_of(value: Value) -> tuple[Value, Framework] | None:
    """With the object that stands for it."""
    for each in objects(value):
        if name := library_class(each, frameworks.FRAMEWORKS) or built_by(each):
            if name in frameworks.FRAMEWORKS:
                return each, frameworks.FRAMEWORKS[name]
    return None


def last_names(dotted: Iterable[str]) -> frozenset[str]:
    """For a topic, as the index knows calls by their last name."""
    return frozenset(name.rpartition(".")[2] for name in dotted)
