"""What a module's names stand for, through imports. It needs only the index, so LibCST parses nothing for it."""

from __future__ import annotations

import builtins
from functools import lru_cache
from typing import NamedTuple

from trainlint.graph.definitions import Class, Function, Import, Module
from trainlint.graph.memory import indexed
from trainlint.library import packages

MAX_STAR_IMPORTS = 24
MAX_REEXPORTS = 12


class Variable(NamedTuple):
    """One that the code of a module's body assigns."""

    module: Module
    name: str


Meaning = Function | Class | Variable | Import


def _own(module: Module, name: str) -> Meaning | None:
    return Variable(module, name) if module.assigning(name) else module.declared(name)


@indexed
def _star_sources(module: Module) -> list[Module]:
    sources = [module]
    for source in sources:
        stars = [dotted for name, dotted in source.outline.imports if name == "*"]
        # A package that gathers hundreds of modules would have them all read.
        if len(sources) + len(stars) <= MAX_STAR_IMPORTS:
            gathered = (module.project.imported(dotted, source) for dotted in reversed(stars))
            sources += [each for each in dict.fromkeys(gathered) if each and each not in sources]
    return sources[1:]


def from_star_imports(module: Module, name: str) -> Meaning | None:
    return next(filter(None, (_own(source, name) for source in _star_sources(module))), None)


def followed(found: Meaning) -> Meaning:
    """Past the project's re-exports. What is still an import is a module, or lies outside the project."""
    for _ in range(MAX_REEXPORTS):
        if not (isinstance(found, Import) and (member := _member(found))):
            break
        found = member
    return found


def _member(imported: Import) -> Meaning | None:
    package, dot, name = imported.dotted.rpartition(".")
    importer = imported.importer
    module = (
        importer.project.imported(package if package.strip(".") else package + ".", importer) if dot and name else None
    )
    if module is None:
        return None
    found = _own(module, name)
    if found is None and not importer.project.imported(imported.dotted, importer):
        found = from_star_imports(module, name)
    is_submodule = isinstance(found, Import) and found.dotted == f".{name}"
    return None if is_submodule else found


def named(module: Module, path: str) -> Meaning | None:
    """The longest part of a dotted name that means something. An import anywhere in the file counts."""
    head, _, rest = path.partition(".")
    found = _head(module, head)
    while rest and isinstance(found, Import):
        if found.dotted.partition(".")[0] in packages.KNOWN_PACKAGES:
            return Import(f"{found.dotted}.{rest}", found.importer)
        name, _, rest = rest.partition(".")
        found = _through_fallbacks(Import(f"{found.dotted}.{name}", found.importer))
    return found


@indexed
def _head(module: Module, name: str) -> Meaning | None:
    found = _own(module, name) or _as_import(Variable(module, name))
    found = found or (None if hasattr(builtins, name) else from_star_imports(module, name))
    return found and _through_fallbacks(found)


def _through_fallbacks(found: Meaning) -> Meaning:
    found = followed(found)
    return followed(_as_import(found) or found)


def _as_import(found: Meaning) -> Import | None:
    """For a name that is imported in a function, or with a fallback."""
    dotted = _imports(found.module).get(found.name) if isinstance(found, Variable) else None
    return Import(dotted, found.module) if dotted and isinstance(found, Variable) else None


@indexed
def _imports(module: Module) -> dict[str, str]:
    return dict(reversed(module.outline.imports))


@indexed
def packages_used(module: Module) -> set[str]:
    """An import that nothing uses does not count."""
    used = (dotted for name, dotted in module.outline.imports if name == "*" or name in module.outline.words)
    return {dotted.partition(".")[0] for dotted in used}


@indexed
def imports_of(module: Module) -> list[Module]:
    """The project's modules that this one imports."""
    found = []
    for _, dotted in module.outline.imports:
        package = dotted.rpartition(".")[0]
        spellings = filter(None, (dotted, package if package.strip(".") else ""))
        found.append(next(filter(None, (module.project.imported(each, module) for each in spellings)), None))
    return list(filter(None, dict.fromkeys(found)))


@lru_cache(maxsize=4096)
def canonical(dotted: str) -> str | None:
    """The one name under which the tables know a library's member. `None` for a relative import."""
    package, *rest = dotted.split(".")
    if package in packages.FLAT_PACKAGES and rest:
        is_method = len(rest) > 1 and rest[-2][:1].isupper()
        return ".".join([packages.FLAT_PACKAGES[package], *rest[-2 if is_method else -1 :]])
    for flat in packages.FLAT_MODULES:
        if dotted.startswith(flat + "."):
            return f"{flat}.{rest[-1]}"
    return packages.MOVED.get(dotted, dotted) if package else None
