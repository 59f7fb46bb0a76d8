"""The project's classes: their bases, their members, and what kind of thing each is."""

from __future__ import annotations

import builtins

from trainlint.graph.definitions import Class, Function, Import
from trainlint.graph.memory import indexed
from trainlint.graph.values import Defined, Value
from trainlint.library import packages
from trainlint.program.imports import canonical, named


@indexed
def _bases(cls: Class) -> list[Class | str]:
    """A library's class is its name, and one that is not known is empty."""
    found: list[Class | str] = []
    for path in cls.piece.bases:
        local = cls.outer.variables.get(path) if cls.outer else None
        base = local.definition if isinstance(local, Defined) else named(cls.module, path) if path else None
        if isinstance(base, Import):
            found.append(canonical(base.dotted) or "")
        elif not hasattr(builtins, path):
            found.append(base if isinstance(base, Class) else "")
    return found


@indexed
def lineage(cls: Class) -> list[Class]:
    """The class and those of its bases that the project defines."""
    found = [cls]
    for current in found:
        found += [base for base in _bases(current) if isinstance(base, Class) and base not in found]
    return found


@indexed
def library_bases(cls: Class) -> set[str]:
    return {base for current in lineage(cls) for base in _bases(current) if isinstance(base, str)}


def class_member(cls: Class, name: str) -> Value | Function | Class | None:
    found = cls.member(name) or next(filter(None, (base.member(name) for base in lineage(cls)[1:])), None)
    return None if isinstance(found, Import) else found


def method_of(cls: Class, name: str) -> Function | None:
    found = cls.declared(name) or next(filter(None, (base.declared(name) for base in lineage(cls)[1:])), None)
    return found if isinstance(found, Function) else None


@indexed
def is_module_class(cls: Class) -> bool:
    """By a base or, where that cannot be read, by its `forward`."""
    bases = library_bases(cls)
    if any(base.startswith("torch.nn.") or base.endswith(packages.MODULE_BASES) for base in bases):
        return True
    return any(base.partition(".")[0] not in ("abc", "typing", "torch") for base in bases) and bool(
        method_of(cls, "forward")
    )


def is_dataset_class(cls: Class) -> bool:
    return any(base.endswith("Dataset") for base in library_bases(cls))
