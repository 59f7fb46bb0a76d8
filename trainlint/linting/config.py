"""Finds and reads `[tool.trainlint]` and `trainlint.toml`, and lays the command line over them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import tomli

from trainlint.library.precision import Precision
from trainlint.linting import registry
from trainlint.linting.settings import Selection, Settings
from trainlint.source.errors import UsageError
from trainlint.source.globs import Globs

FILE_NAMES = (".trainlint.toml", "trainlint.toml", "pyproject.toml")
KEYS: dict[str, type] = {
    "select": list,
    "extend-select": list,
    "ignore": list,
    "per-file-ignores": dict,
    "exclude": list,
    "extend-exclude": list,
    "precision": list,
    "baseline": str,
    "unsafe-fixes": bool,
    "extend": str,
}
_EXPECTED = {list: "a list of strings", dict: "a table", str: "a string", bool: "true or false"}


class Configuration:
    """Gives each file the settings of the nearest configuration file above it."""

    def __init__(self, flags: Mapping[str, Any] | None = None, file: str | None = None, isolated: bool = False) -> None:
        self._flags = flags or {}
        self._by_folder: dict[str, Settings] = {}
        self._fixed: Settings | None = None
        self._defaults = self._with_flags(Settings(os.getcwd()))
        if file:
            self._fixed = self._with_flags(_load(os.path.abspath(file), _table(file) or {}))
        elif isolated:
            self._fixed = self._defaults

    def for_file(self, path: str) -> Settings:
        return self.for_folder(os.path.dirname(path))

    def for_folder(self, folder: str) -> Settings:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._fixed or self._nearest(folder)
        return self._by_folder[folder]

    def _nearest(self, folder: str) -> Settings:
        for path in (os.path.join(folder, name) for name in FILE_NAMES):
            if os.path.isfile(path) and (table := _table(path)) is not None:
                return self._with_flags(_load(path, table))
        parent = os.path.dirname(folder)
        return self._defaults if parent == folder else self.for_folder(parent)

    def _with_flags(self, settings: Settings) -> Settings:
        return _overlay(settings, self._flags, os.getcwd(), "the command line")


def _table(path: str) -> dict[str, Any] | None:
    """`None` for a `pyproject.toml` that does not configure trainlint."""
    is_shared = os.path.basename(path) == "pyproject.toml"
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        if is_shared and "trainlint" not in text:
            return None  # Another tool's mistake is not ours to report.
        content = tomli.loads(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from error
    tools = content.get("tool")
    table = (tools.get("trainlint") if isinstance(tools, dict) else None) if is_shared else content
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{path}: tool.trainlint must be a table")
    return table


def _load(path: str, table: Mapping[str, Any], extended_by: tuple[str, ...] = ()) -> Settings:
    folder = os.path.dirname(path)
    base = Settings(folder)
    if isinstance(parent := table.get("extend"), str):
        parent = os.path.normpath(os.path.join(folder, os.path.expanduser(parent)))
        if parent in (path, *extended_by):
            raise UsageError(f"{path}: `extend` goes round in a circle")
        base = replace(_load(parent, _table(parent) or {}, (path, *extended_by)), folder=folder)
    return _overlay(base, table, folder, path)


def _overlay(base: Settings, table: Mapping[str, Any], folder: str, source: str) -> Settings:
    if isinstance(table.get("precision"), str):
        table = {**table, "precision": split(table["precision"])}
    for key, value in table.items():
        if key not in KEYS:
            raise UsageError(f"{source}: unknown key `{key}`{_suggestion(key, KEYS)}")
        _require(value, KEYS[key], f"{source}: `{key}`")

    def selectors(value: Any, key: str) -> tuple[str, ...]:
        _require(value, list, f"{source}: each value of `{key}`")
        for selector in value:
            if not registry.matching(selector):
                known = [word for entry in registry.entries().values() for word in (entry.code, entry.name)]
                raise UsageError(f"{source}: unknown rule `{selector}` in `{key}`{_suggestion(selector, known)}")
        return tuple(value)

    select, extend, ignore = (selectors(table.get(key, []), key) for key in ("select", "extend-select", "ignore"))
    per_file = table.get("per-file-ignores", {}).items()
    excluded = Globs(folder, [*table.get("exclude", []), *table.get("extend-exclude", [])])
    return replace(
        base,
        selections=(*base.selections, Selection(select if "select" in table else None, extend, ignore)),
        per_file_ignores=(
            *base.per_file_ignores,
            *((Globs(folder, [pattern]), selectors(value, "per-file-ignores")) for pattern, value in per_file),
        ),
        exclude=(*(() if "exclude" in table else base.exclude), excluded),
        precisions=_precisions(table["precision"], source) if "precision" in table else base.precisions,
        baseline=os.path.join(folder, table["baseline"]) if "baseline" in table else base.baseline,
        unsafe_fixes=table.get("unsafe-fixes", base.unsafe_fixes),
    )


def _require(value: Any, kind: type, what: str) -> None:
    if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
        raise UsageError(f"{what} must be {_EXPECTED[kind]}")
    if isinstance(value, str) and "\0" in value:
        raise UsageError(f"{what} must not hold a NUL character")


def _precisions(names: list[str], source: str) -> tuple[Precision, ...]:
    known = [*(precision.value for precision in Precision), "all"]
    if not names or not set(names) <= set(known):
        raise UsageError(f"{source}: `precision` takes any of {', '.join(known)}; got `{', '.join(names)}`")
    return tuple(precision for precision in Precision if precision.value in names or "all" in names)


def split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"; did you mean `{match}`?" for match in get_close_matches(word, list(known), n=1))
