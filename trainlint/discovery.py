"""Which files a path on the command line stands for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trainlint.config import Configuration
from trainlint.errors import UsageError
from trainlint.knowledge.operations import words
from trainlint.settings import Globs

SUFFIXES = (".py", ".ipynb")
IGNORE_FILES = (os.path.join(".git", "info", "exclude"), ".gitignore", ".ignore")
SKIPPED_FOLDERS = words(
    ".git .hg .svn .venv venv .tox .nox .eggs .direnv .pixi .ipynb_checkpoints "
    "node_modules site-packages __pycache__ __pypackages__ .mypy_cache _build dist"
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

Excludes = Callable[[str], Sequence[Globs]]


def find_files(paths: Sequence[str], configuration: Configuration, force_exclude: bool) -> list[str]:
    """A path that is named is linted even where it is excluded, unless `force_exclude` is set."""
    found: list[str] = []
    for named in paths:
        path = os.path.abspath(named)
        if not os.path.lexists(path):
            raise UsageError(f"{named}: no such file or folder")
        is_folder = os.path.isdir(path)
        if force_exclude and is_excluded(path, configuration, is_folder):
            continue
        if is_folder:
            found += _walk(path, lambda folder: configuration.for_folder(folder).exclude)
        elif os.path.isfile(path) or os.path.islink(path):
            found.append(path)
        else:
            raise UsageError(f"{named}: not a regular file")
    return sorted(set(found))


def is_excluded(path: str, configuration: Configuration, is_folder: bool = False) -> bool:
    settings = configuration.for_file(path)
    inside = [
        folder
        for folder in Path(path).parents
        if folder.is_relative_to(settings.folder) and str(folder) != settings.folder
    ]
    if any(folder.name in SKIPPED_FOLDERS or _is_environment(str(folder)) for folder in inside):
        return True
    return any(globs.verdict(path, is_folder) for globs in settings.exclude)


def project_files(root: str) -> Iterator[str]:
    """Those that are excluded from linting too, since they still use the linted ones."""
    return _walk(root, lambda _: ())


def _walk(top: str, excludes: Excludes) -> Iterator[str]:
    pending = [(top, [globs for globs in _ignores_above(top) if not globs.verdict(top, True)])]
    while pending:
        folder, inherited = pending.pop()
        ignores = [*inherited, *_ignores_in(folder)]
        excluded = [globs for globs in excludes(folder) if not globs.verdict(top, True)]
        try:
            entries = list(os.scandir(folder))
        except OSError:
            yield folder  # Reading it fails again, and that is reported.
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder:
                wanted = entry.name not in SKIPPED_FOLDERS and not _is_environment(entry.path)
            else:
                wanted = entry.name.lower().endswith(SUFFIXES) and os.path.isfile(entry.path)
            if not wanted or any(globs.verdict(entry.path, is_folder) for globs in excluded):
                continue
            verdicts = (globs.verdict(entry.path, is_folder) for globs in reversed(ignores))
            if next((verdict for verdict in verdicts if verdict is not None), False):
                continue
            if is_folder:
                pending.append((entry.path, ignores))
            else:
                yield entry.path


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in _ENVIRONMENT_MARKERS)


def _ignores_above(folder: str) -> list[Globs]:
    chain = [Path(folder), *Path(folder).parents]
    top = next((index for index, each in enumerate(chain) if os.path.exists(each / ".git")), 0)
    return [globs for each in reversed(chain[1 : top + 1]) for globs in _ignores_in(str(each))]


def _ignores_in(folder: str) -> Iterator[Globs]:
    for name in IGNORE_FILES:
        try:
            yield Globs(folder, Path(folder, name).read_text("utf-8-sig", "replace").splitlines())
        except OSError:
            continue
