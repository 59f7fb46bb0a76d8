"""What the agent does as a Python starts. It leaves torch alone until the program imports it."""

from __future__ import annotations

import importlib
import importlib.util
import mmap
import sys
from typing import Any

from . import notices
from .children import Children
from .handlers import observe_handlers, reraise_if_from_handler
from .settings import Settings

_mark: mmap.mmap
"""This file, mapped. It shows from outside that a process has the agent: a fork keeps it, and an exec does not."""


def arrive(entry: str) -> None:
    global _mark
    settings = Settings.from_entry(entry)
    observe_handlers(settings)
    Children(settings).observe()
    with open(__file__, "rb") as file:
        _mark = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if "torch" in sys.modules:  # By a .pth file.
        _attach(settings)
    else:
        sys.meta_path.insert(0, AfterTorch(settings))


class AfterTorch:
    """An import hook. The script still decides when torch loads, and under which environment variables."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_attach(module: Any) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    _attach(self._settings)

            spec.loader.exec_module = execute_and_attach
        return spec


def _attach(settings: Settings) -> None:
    try:
        ctypes = importlib.import_module("ctypes")
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_mark))  # Or it would go before torch as Python shuts down.
        importlib.import_module(".hooks", __package__).install(settings)
    except Exception as error:
        reraise_if_from_handler(error)
        notices.send(settings, "uncounted", f"the agent cannot work with this Python or torch: {error!r}")
