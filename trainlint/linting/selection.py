"""Which files a path on the command line stands for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from trainlint.linting.config import Configuration
from trainlint.source.discovery import belongs_to_a_tool, leaves_out, walk
from trainlint.source.errors import UsageError
from trainlint.source.repository import Repository
from trainlint.source.search import CONFIG_SUFFIXES
from trainlint.source.workspace import Workspace


def find_files(paths: Sequence[str], configuration: Configuration, force_exclude: bool) -> list[str]:
    """A path that is named is linted even where it is excluded, unless `force_exclude` is set."""
    found: list[str] = []
    workspace = Workspace()
    for named in paths:
        path = os.path.abspath(named)
        if not os.path.lexists(path):
            raise UsageError(f"{named}: no such file or folder")
        is_folder = os.path.isdir(path)
        if force_exclude and is_excluded(path, configuration, is_folder):
            continue
        if is_folder:
            found += walk(path, lambda folder: configuration.for_folder(folder).exclude)
        elif path.lower().endswith(CONFIG_SUFFIXES):
            root = workspace.project_root(os.path.dirname(path)) or os.path.dirname(path)
            configured = workspace.search(root).code_configured_by(path)
            found += (each for each in configured if not is_excluded(each, configuration))
        elif os.path.isfile(path) or os.path.islink(path):
            found.append(path)
        else:
            raise UsageError(f"{named}: not a regular file")
    return sorted(set(found))


def is_excluded(path: str, configuration: Configuration, is_folder: bool = False) -> bool:
    """By the user, or as an untracked part of a tool's folder. Ignore files have no say about a path that is named."""
    settings = configuration.for_file(path)
    if any(leaves_out(globs, path, is_folder) for globs in settings.exclude):
        return True
    folders = [*[Path(path)] * is_folder, *Path(path).parents]
    inside = (str(folder) for folder in folders if folder.parent.is_relative_to(settings.folder))
    if not any(map(belongs_to_a_tool, inside)):
        return False
    repository = Repository.around(os.path.dirname(path))
    return not (repository and repository.tracks(path))
