"""Keeps the agent in the programs of a shell script that replaces PYTHONPATH, by way of wrappers on PATH.

They are installed files, each in a folder of its own: a shell remembers their paths, which must outlast trainlint.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from .settings import Settings

WRAPPERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "wrappers")
BASH = "/bin/bash"


def variables(program: str, own: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Those to add to the environment that the command starts with."""
    if not os.access(BASH, os.X_OK):
        return {}
    names = sorted(name for name in os.listdir(WRAPPERS) if os.path.isdir(os.path.join(WRAPPERS, name)))
    startup = os.path.join(WRAPPERS, "startup.bash")
    added = {"TRAINLINT_PYTHONPATH": settings.python_path(None), "TRAINLINT_WRAPPED": " ".join(names)}
    if own.get("BASH_ENV") != startup:
        added |= {"BASH_ENV": startup, "TRAINLINT_BASH_ENV": own.get("BASH_ENV", "")}
    # A Python looks for itself on PATH, and would take the wrapper for its own executable.
    if "PATH" in own and os.path.basename(program) not in names and not program.startswith("python"):
        folders = [os.path.join(WRAPPERS, name) for name in names if _exists(name, own["PATH"])]
        added["PATH"] = os.pathsep.join([*folders, own["PATH"]])
    return added


def _exists(name: str, path: str) -> bool:
    files = (os.path.join(folder, name) for folder in path.split(os.pathsep))
    return any(os.path.isfile(each) and os.access(each, os.X_OK) for each in files)


def with_wrappers(code: str) -> str:
    """For `sh -c`, which reads no startup file. A Python has no wrappers on the PATH that it passes on."""
    if "PYTHONPATH" not in code:
        return code
    folder = "'" + WRAPPERS.replace("'", "'\\''") + "'"  # Importing shlex could hide a module of the job's.
    return f'_trainlint_wrappers={folder}; . "$_trainlint_wrappers/path.sh"; _trainlint_wrap; {code}'
