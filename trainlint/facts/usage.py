"""Code that a project of scripts carries along and never runs."""

from __future__ import annotations

from pathlib import Path

from trainlint.facts.neighbours import is_imported
from trainlint.facts.precisions import is_exported
from trainlint.graph.definitions import Class, Function, Module, Part, Statement
from trainlint.library.packages import PLAIN_DECORATORS
from trainlint.program.classes import library_bases
from trainlint.program.entry_points import is_entry_point
from trainlint.program.reach import is_implicit
from trainlint.program.references import parts_mentioning, users

MAX_CLIMBED, MAX_FILES = 60, 20
_CALL_NO_HOOKS = {"torch.nn.Module", "builtins.object"}
Climbed = dict[Function | Class, bool]


def is_unused(function: Function) -> bool:
    """Whether nothing leads to it from a script. A library's users are elsewhere, and so are a loose file's."""
    module, project = function.module, function.module.project
    if module.is_test or module.document.is_notebook or is_exported(module):
        return False
    scripts = {path for word in ("__main__", "argparse") for path in project.paths_mentioning(word, module)}
    if _is_in_a_package(module.path, module):  # A project that is all packages is a library.
        is_among_scripts = not all(_is_in_a_package(each, module) for each in scripts)
    else:
        is_among_scripts = is_entry_point(module) or bool(scripts and is_imported(module))
    return is_among_scripts and not _is_used(function, {})


def _is_in_a_package(path: str, near: Module) -> bool:
    root = near.project.root_of(near)
    folders = (each for each in Path(path).parents if each.is_relative_to(root))
    return any(near.project.module(str(each / "__init__.py")) for each in folders)


def _is_used(code: Part | Class, climbed: Climbed) -> bool:
    if isinstance(code, Statement):
        defined = code.body.definition(code.piece) if code.piece.kind == "class" else code.owner
        return _is_used(defined, climbed) if isinstance(defined, Class) else True
    if code not in climbed:
        climbed[code] = False  # Code that only calls itself is not used.
        climbed[code] = len(climbed) > MAX_CLIMBED or _has_a_user(code, climbed)
    return climbed[code]


def _has_a_user(code: Function | Class, climbed: Climbed) -> bool:
    is_registered = not PLAIN_DECORATORS.issuperset(code.piece.decorators)
    if isinstance(code, Function) and code.owner:
        is_a_hook = is_implicit(code) or code.name == "forward" or library_bases(code.owner) - _CALL_NO_HOOKS
        is_called = is_registered or bool(is_a_hook) or _is_named(code.name, code.module, climbed)
        return is_called and _is_used(code.owner, climbed)
    return is_registered or _is_chosen_by_name(code) or any(_is_used(each, climbed) for each in users(code))


def _is_named(method: str, near: Module, climbed: Climbed) -> bool:
    """Objects travel freely, so any attribute of that name may be the method."""
    parts = _parts_with(method, near)
    return parts is None or any(method in each.piece.uses.attributes and _is_used(each, climbed) for each in parts)


def _is_chosen_by_name(code: Function | Class) -> bool:
    """A string or a config may pick it, or its file."""
    project, stem = code.module.project, Path(code.module.path).stem
    loads_files = project.paths_mentioning("import_module", code.module) and not is_imported(code.module)
    if loads_files or project.is_in_a_config(code.name, code.module) or stem == "hubconf":
        return True
    parts = _parts_with(code.name, code.module)
    return parts is None or any(_has_as_a_string(each, code.name) for each in parts)


def _has_as_a_string(part: Part, word: str) -> bool:
    uses = part.piece.uses
    is_code = any(word in path.split(".") for path in uses.paths) or word in uses.binds or part.piece.name == word
    return not is_code and "__all__" not in uses.binds


def _parts_with(word: str, near: Module) -> list[Part] | None:
    """`None` where too many files have it."""
    paths = near.project.paths_mentioning(word, near)
    modules = filter(None, map(near.project.module, paths if len(paths) <= MAX_FILES else ()))
    parts = [part for module in modules for part in parts_mentioning(module, frozenset([word]))]
    return [each for each in parts if word in each.piece.uses.words] if len(paths) <= MAX_FILES else None
