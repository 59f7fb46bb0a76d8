"""All the files that a fix could affect, tests and excluded ones too: those that call a function, and their imports."""

from __future__ import annotations

import os
from collections.abc import Callable

import libcst as cst

from trainlint.graph.definitions import Function, Module
from trainlint.graph.memory import query
from trainlint.graph.values import Value
from trainlint.index.survey import Survey
from trainlint.library.packages import PLAIN_DECORATORS
from trainlint.program.callers import as_called, calls_in
from trainlint.program.classes import lineage

MAX_CALLING_FILES = 12
MAX_IMPORTED_FILES = 60


@query(unknown=lambda _: [])
def twins(value: Value) -> list[Value]:
    """The same expression once for each call of its function in the project, with that call's arguments."""
    function = value.scope.function
    if function is None or value.scope.caller:
        return []
    files = _calling_files(function) or [function.module]
    return as_called(value, (call for module in files for call in calls_in(module, function)))


def has_unseen_callers(function: Function) -> bool:
    """Whether the project may run it from a place that `twins` does not find: a registry, a container, a base class."""
    files, name = _calling_files(function), _name_in_callers(function)
    if files is None or isinstance(function.node, cst.Lambda) or not PLAIN_DECORATORS.issuperset(function.decorators):
        return True
    if function.owner and name != function.name:  # Objects travel too freely to follow each one.
        is_registered = bool(cst.ensure_type(function.owner.piece.statements()[1][0], cst.ClassDef).decorators)
        return is_registered or len(lineage(function.owner)) > 1 or any(each.survey.mentions(name) for each in files)
    return any(each.survey.mentions(name) > len(calls_in(each, function)) for each in files)


def _name_in_callers(function: Function) -> str:
    is_implicit = function.name == "forward" or function.name.startswith("__")
    return function.owner.name if function.owner and is_implicit else function.name


def _calling_files(function: Function) -> list[Module] | None:
    """`None` where they are too many to read."""
    module, project = function.module, function.module.project
    if function.outer or module.document.is_notebook:
        return [module]
    paths = set(project.paths_mentioning(_name_in_callers(function), module)) - {module.path}
    if paths and not function.owner:  # A function has to be imported, from its file or its package.
        folder, file_name = os.path.split(module.path)
        words = os.path.splitext(file_name)[0], os.path.basename(folder)
        paths &= {path for word in words for path in project.paths_mentioning(word, module)}
    return [module, *filter(None, map(project.module, sorted(paths)))] if len(paths) <= MAX_CALLING_FILES else None


def is_imported(module: Module) -> bool:
    stem = os.path.splitext(os.path.basename(module.path))[0]
    paths = {
        path
        for form in ("import {}", "{} import")
        for path in module.project.paths_mentioning(form.format(stem), module)
    }
    others = filter(None, map(module.project.module, sorted(paths - {module.path})))
    return any(module.project.imported(dotted, other) is module for other in others for dotted in other.survey.imports)


def any_file_near(value: Value, holds: Callable[[Survey], object]) -> bool:
    """Whether something may be true of the value's file, of one that calls its function, or of what those import."""
    function = value.scope.function
    return any_file_from((_calling_files(function) if function else None) or [value.scope.module], holds)


def any_file_from(start: list[Module], holds: Callable[[Survey], object]) -> bool:
    """Whether something may be true of these files, or of the project's files that their imports lead to."""
    modules = list(start)
    for module in modules:
        names = module.survey
        if holds(names) or not names.is_complete or len(modules) > MAX_IMPORTED_FILES:
            return True
        imported = (module.project.imported(dotted, module) for dotted in sorted(names.imports))
        modules += [each for each in dict.fromkeys(imported) if each and each not in modules]
    return False
