"""Walks a folder for its Python files, past what git ignores and what belongs to tools."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trainlint.source.globs import Globs
from trainlint.source.ignore_files import Ignores
from trainlint.source.repository import Repository, text_of
from trainlint.source.words import words

SUFFIXES = (".py", ".ipynb")
IGNORE_FILES = (".gitignore", ".ignore")
TOOL_FOLDERS = words(
    ".git .hg .svn .venv .tox .nox .eggs .direnv .pixi .ipynb_checkpoints "
    "node_modules site-packages __pycache__ __pypackages__ .mypy_cache"
)
TOOL_OR_PACKAGE_NAMES = words("venv _build dist")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

Excludes = Callable[[str], Sequence[Globs]]


def project_files(root: str, suffixes: tuple[str, ...] = SUFFIXES) -> Iterator[str]:
    """Those that are excluded from linting too, since they still use the linted ones."""
    return walk(root, lambda _: (), suffixes)


class _Place(NamedTuple):
    """A folder, with what holds for its entries."""

    folder: str
    repository: Repository | None
    ignores: Sequence[Ignores]
    """The one with the last word comes last."""
    is_skipped: bool = False
    """Then it is searched only for the files that git tracks."""

    def skips(self, path: str, is_folder: bool) -> bool:
        if self.is_skipped or (is_folder and belongs_to_a_tool(path)):
            return True
        verdicts = (each.verdict(path, is_folder) for each in reversed(self.ignores))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def entered(self, folder: str, is_skipped: bool = False) -> _Place:
        """A repository within another has ignore files and tracked files of its own."""
        files = (os.path.join(folder, name) for name in IGNORE_FILES)
        own = [_read_ignores(folder, Path(file)) for file in files if os.path.exists(file)]
        if repository := Repository.at(folder):
            return _Place(folder, repository, [_read_ignores(folder, repository.exclude_file), *own])
        return _Place(folder, self.repository, [*self.ignores, *own], is_skipped)


def walk(top: str, excludes: Excludes, suffixes: tuple[str, ...] = SUFFIXES) -> Iterator[str]:
    pending = [_start(top)]
    while pending:
        place = pending.pop()
        excluded = [globs for globs in excludes(place.folder) if not leaves_out(globs, top, True)]
        try:
            entries = list(os.scandir(place.folder))
        except OSError:
            yield place.folder  # Reading it fails again, and that is reported.
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if not (is_folder or _is_source(entry, suffixes)) or any(
                leaves_out(globs, entry.path, is_folder) for globs in excluded
            ):
                continue
            is_skipped = place.skips(entry.path, is_folder)
            if is_skipped and not (place.repository and place.repository.tracks(entry.path)):
                continue
            if is_folder:
                pending.append(place.entered(entry.path, is_skipped))
            else:
                yield entry.path


def _start(top: str) -> _Place:
    """With the ignore files from the repository's root down, less those that would hide the folder that was named."""
    repository = Repository.around(top)
    place = _Place(top, None, [])
    for folder in reversed(Path(top).parents):
        if repository and folder.is_relative_to(repository.root):
            place = place.entered(str(folder))
    folders = [top, *map(str, Path(top).parents)]
    kept = [each for each in place.ignores if not any(each.verdict(folder, True) for folder in folders)]
    return place._replace(ignores=kept).entered(top)


def leaves_out(excludes: Globs, path: str, is_folder: bool) -> bool:
    """pathspec would close every folder of a whitelist, which `!*/` is there to keep open."""
    return bool(excludes.verdict(path, is_folder)) and not (is_folder and "!*/" in excludes.patterns)


def _is_source(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> bool:
    # The listing alone must do for a plain file: in a folder that cannot be entered, nothing else answers.
    return entry.name.lower().endswith(suffixes) and (entry.is_file(follow_symlinks=False) or os.path.isfile(entry))


def belongs_to_a_tool(folder: str) -> bool:
    parent, name = os.path.split(folder)
    if name in TOOL_FOLDERS or any(os.path.exists(os.path.join(folder, marker)) for marker in _ENVIRONMENT_MARKERS):
        return True
    return name in TOOL_OR_PACKAGE_NAMES and not (
        os.path.basename(parent) == "src"
        or any(os.path.exists(os.path.join(each, "__init__.py")) for each in (folder, parent))
    )


def _read_ignores(folder: str, file: Path) -> Ignores:
    return Ignores(folder, text_of(file).replace("\r\n", "\n").split("\n"))
