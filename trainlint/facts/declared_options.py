"""The options that a file declares to argparse, and whether anything reads them."""

from __future__ import annotations

from typing import NamedTuple

from trainlint.graph.definitions import Import, Module, Part, part_of, scopes_of
from trainlint.graph.memory import remembered
from trainlint.graph.values import Attribute, Call, Element, Value, spelling
from trainlint.index.uses import PARAMETER
from trainlint.library import names, packages
from trainlint.program.calls import targets
from trainlint.program.constants import constant
from trainlint.program.entry_points import is_entry_point, starts_of
from trainlint.program.flow import carriers
from trainlint.program.imports import imports_of
from trainlint.program.naming import is_named
from trainlint.program.origins import api, called
from trainlint.program.reach import reach_of
from trainlint.program.references import parts_mentioning

MAX_FILES = 60


class Option(NamedTuple):
    call: Call
    flag: str
    name: str
    """Of the attribute that holds its value."""


def option_of(call: Call) -> Option | None:
    """For a call of `add_argument`."""
    flags = [each for each in map(constant, call.arguments) if isinstance(each, str)]
    if not flags or call.unpacked or targets(call):
        return None
    flag = next((each for each in flags if each.startswith("--")), flags[0])
    name = constant(call.keywords["dest"]) if "dest" in call.keywords else flag.lstrip("-").replace("-", "_")
    return Option(call, flag, name) if isinstance(name, str) else None


def scripts_with(option: Option) -> list[Module]:
    """Those that parse it."""
    module, function = option.call.scope.module, part_of(option.call.scope)
    if function:
        return starts_of([function]).scripts
    importers = [] if is_entry_point(module) else module.project.importers(module, "")
    return [each for each in (module, *importers) if is_entry_point(each)]


def may_be_read(option: Option, scripts: list[Module]) -> bool:
    """By any file but the scripts that have options of their own."""
    module = option.call.scope.module
    paths = module.project.paths_mentioning(option.name, module)
    if len(paths) > MAX_FILES or any(map(_lets_its_options_escape, scripts)):
        return True
    imported = {each for script in scripts for each in (script, *imports_of(script))}
    modules = (
        each for each in map(module.project.module, paths) if each and (each in imported or not _has_its_own(each))
    )
    has_a_dict = any(
        part.piece.uses.mentions(["vars", "__dict__"]) for each in scripts for part in reach_of(each).parts
    )
    parts = (part for each in modules for part in parts_mentioning(each, frozenset([option.name])))
    return any(_may_read(part, option.name, has_a_dict) for part in parts)


def _has_its_own(module: Module) -> bool:
    return is_entry_point(module) and "add_argument" in module.outline.words


def _may_read(part: Part, name: str, has_a_dict: bool) -> bool:
    uses = part.piece.uses
    paths = [path.split(".") for path in uses.paths if name in path.split(".")[1:]]
    if any(not _is_a_librarys(path[0], part) for path in paths):
        return True
    is_a_string = name in uses.attributes and not paths and name not in uses.options
    if "_" not in name:  # The index does not tell such a string from a variable or a keyword.
        is_a_string = name in uses.words and (has_a_dict or "getattr" in uses.calls) and name not in uses.options
    return is_a_string or (has_a_dict and (name, PARAMETER) in uses.sources)


def _is_a_librarys(head: str, part: Part) -> bool:
    found = part.module.declared(head)
    return isinstance(found, Import) and found.dotted.partition(".")[0] in packages.KNOWN_PACKAGES


@remembered
def _lets_its_options_escape(script: Module) -> bool:
    """To a library that may read any, or to code that computes their names."""
    reach = reach_of(script)
    parsing = reach.calling(*packages.ARGUMENT_PARSERS)
    calls = [each for scope in scopes_of(parsing) for each in scope.values if isinstance(each, Call)]
    parsed = [each for each in calls if spelling(each) in packages.ARGUMENT_PARSERS]
    parsed += [user for each in parsed for user in each.users if isinstance(user, Element) and user.index == 0]  # type: ignore[misc]
    if not (parsed and reach.is_complete) or any(map(_goes_to_a_library, parsed)):
        return True
    reflecting = [part for part in reach.parts if part.piece.uses.mentions(["vars", "__dict__", "getattr"])]
    return any(_reads_any(each) for scope in scopes_of(reflecting) for each in scope.values)


def _goes_to_a_library(options: Value) -> bool:
    users = (user for holder in carriers(options) for user in holder.users if isinstance(user, Call))
    return any(not (targets(each) or _only_records(each) or spelling(each) in ("vars", "getattr")) for each in users)


def _only_records(call: Call) -> bool:
    package = (called(call) or "").partition(".")[0]
    return package in packages.RECORDERS or spelling(call) in packages.RECORDING_CALLS


def _reads_any(value: Value) -> bool:
    """`getattr(args, name)`, or `vars(args)` that is unpacked or handed to a library."""
    if isinstance(value, Call) and called(value) == "builtins.getattr" and len(value.arguments) > 1:
        is_printed = any(
            isinstance(each, Call) and _only_records(each) for each in value.scope.values[value.order :][:8]
        )
        return (
            is_named(value.arguments[0], names.OPTIONS)
            and not isinstance(constant(value.arguments[1]), str)
            and not is_printed
        )
    whole = value.base if isinstance(value, Attribute) and value.name == "__dict__" else None
    whole = value.argument(0) if isinstance(value, Call) and called(value) == "builtins.vars" else whole
    users = (
        (user for holder in carriers(value) for user in holder.users)
        if whole and spelling(whole) != "self" and not api(whole)
        else ()
    )
    return any(isinstance(each, Call) and not _only_records(each) for each in users)
