"""Which Python runs the worker."""

from __future__ import annotations

import os
import shutil
import sys

from trainlint.api import UsageError

_ENVIRONMENT_BINS = [os.path.join(name, folder) for name in (".venv", "venv") for folder in ("bin", "Scripts")]


def find_interpreter(wanted: str | None) -> str:
    """`project` stands for the project's `.venv`, or else the first `python` on PATH that is not trainlint's own."""
    if wanted == "project":
        others = [folder for folder in os.get_exec_path() if folder != os.path.dirname(sys.executable)]
        search = os.pathsep.join([*_ENVIRONMENT_BINS, *others])
        found = shutil.which("python", path=search) or shutil.which("python3", path=search)
    else:
        found = shutil.which(wanted or sys.executable)
    if not found:
        raise UsageError(f"--python {wanted}: no such interpreter")
    return os.path.abspath(found)
