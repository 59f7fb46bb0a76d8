"""Which code mentions which, and who mentions a definition. It needs only the index."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import NamedTuple

from trainlint.graph.definitions import Class, Function, Import, Module, Part, Statement
from trainlint.graph.memory import indexed
from trainlint.program.classes import lineage, method_of
from trainlint.program.imports import Meaning, Variable, named


class References(NamedTuple):
    parts: list[Part]
    """The functions, and the statements that assign the variables, which it names."""
    classes: list[Class]
    calls_an_object: bool
    """A variable or a field, rather than a function, a class or a method."""


@indexed
def references(part: Part) -> References:
    uses, module = part.piece.uses, part.module
    found: dict[Meaning, None] = {}
    calls_an_object = "" in uses.calls or _calls_a_field(part)
    for path in uses.outer_paths:
        head = path.partition(".")[0]
        is_local = isinstance(part, Function) and head in uses.assigns and head not in uses.globals
        meant = None if is_local else named(module, path)
        if meant and not isinstance(meant, Import):
            found[meant] = None
        if path in uses.calls and not hasattr(builtins, path):
            calls_an_object |= meant is None or isinstance(meant, Variable)
    functions = [each for each in found if isinstance(each, Function)]
    statements = [one for each in found if isinstance(each, Variable) for one in each.module.assigning(each.name)]
    return References(
        [*functions, *(each for each in statements if each.piece.kind != "main" or each.module is module)],
        [each for each in found if isinstance(each, Class)],
        calls_an_object,
    )


def _calls_a_field(part: Part) -> bool:
    owner = part.owner
    own = (name for name, sites in part.piece.uses.calls.items() if any(site.path == f"self.{name}" for site in sites))
    return owner is not None and any(not method_of(owner, name) for name in own)


def own_methods(part: Part) -> list[Function]:
    """Those of its class and bases that it calls on `self` or `super()`."""
    calls = part.piece.uses.calls.items() if part.owner else ()
    called = {name for name, sites in calls if any(site.path in (f"self.{name}", f".{name}") for site in sites)}
    classes = lineage(part.owner) if part.owner and called else ()
    return [method for cls in classes for method in cls.methods() if method.name in called and method is not part]


def helpers(part: Part, depth: int = 3) -> Iterator[Part]:
    """The part, then what it runs by name, nearest first."""
    level, seen = [part], {part}
    for _ in range(depth + 1):
        yield from level
        further = (each for one in level for each in (*references(one).parts, *own_methods(one)))
        level = [each for each in dict.fromkeys(further) if each not in seen]
        seen.update(level)


def parts_mentioning(module: Module, wanted: frozenset[str]) -> list[Part]:
    """Under another name that the file gives to one of the words, too."""
    synonyms = module.outline.synonyms(wanted)
    if module.outline.words.isdisjoint(synonyms):
        return []
    return [part for part in module.parts if part.piece.uses.mentions(synonyms)]


@indexed
def users(meant: Function | Class | Variable) -> list[Part]:
    """The code in the project that names a function, a class or a variable of a module."""
    owner = meant.owner if isinstance(meant, Function) else None
    found: list[Part] = []
    for module in (meant.module, *meant.module.project.importers(meant.module, meant.name, bool(owner))):
        for part in parts_mentioning(module, frozenset([meant.name])):
            if part is not meant and (owner or _names(part, meant)):
                found.append(part)
    return found


def _names(part: Part, meant: Function | Class | Variable) -> bool:
    spellings = part.module.outline.synonyms(frozenset([meant.name]))
    paths = (path for path in part.piece.uses.paths if not spellings.isdisjoint(path.split(".")))
    return any(named(part.module, path) == meant for path in paths)


def subclasses(cls: Class) -> list[Class]:
    headers = (part for part in users(cls) if isinstance(part, Statement) and part.piece.kind == "class")
    defined = (header.body.definition(header.piece) for header in headers)
    return [each for each in defined if isinstance(each, Class) and cls in lineage(each)]


def project_mentions(near: Module, wanted: frozenset[str]) -> bool:
    paths = {near.path, *(path for word in wanted for path in near.project.paths_mentioning(word, near))}
    return any(
        not module.outline.words.isdisjoint(wanted) for module in map(near.project.module, sorted(paths)) if module
    )
