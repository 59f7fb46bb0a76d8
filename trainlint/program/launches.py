"""What the project's launch scripts pass to one of its scripts, and the configuration files that those name."""

from __future__ import annotations

import os
from collections.abc import Iterator

from trainlint.graph.definitions import Module
from trainlint.index.settings import Setting


def flags_for(script: Module, option: str) -> list[Setting]:
    """Each use of the flag in a command that starts the script, by its path or with `-m`."""
    return [each for each in script.project.settings_of(option, script) if _starts(each, script)]


def beside(flag: Setting, option: str, script: Module) -> Setting | None:
    """Another flag of the same command."""
    flags = (each for each in flags_for(script, option) if each.span.path == flag.span.path)
    return next((each for each in flags if each.command == flag.command), None)


def named_file(name: object, named_in: str, word: str, near: Module) -> list[Setting]:
    """The settings of the file at that path, if it has the word. Of several that the path may mean, none."""
    if not isinstance(name, str):
        return []
    files, root = near.project.configs_with(word, near), near.project.root_of(near)
    folders = (os.path.dirname(named_in), os.path.dirname(near.path), root)
    paths = [path for folder in folders if (path := os.path.normpath(os.path.join(folder, name))) in files]
    return files[paths[0]] if paths else []


def _starts(flag: Setting, script: Module) -> bool:
    return script.path in _paths_named(flag, script)


def _paths_named(flag: Setting, script: Module) -> Iterator[str]:
    """A launch script is run from its own folder, from one above, or from that of the script."""
    name, root = os.path.basename(script.path), script.project.root_of(script)
    for word in flag.command:
        path = word if word.endswith(".py") else word.replace(".", os.sep) + ".py"
        if os.path.basename(path) == name and (word.endswith(".py") or "-m" in flag.command):
            folder = os.path.dirname(flag.span.path)
            while True:
                yield os.path.normpath(os.path.join(folder, path))
                if len(folder) <= len(root):
                    break
                folder = os.path.dirname(folder)
