"""Copied to the front of PYTHONPATH as `sitecustomize`, so that every Python of the command runs it."""

import importlib
import importlib.util
import json
import os
import sys
from typing import Any

PACKAGE = "trainlint_agent"


class AfterTorch:
    """An import hook. The script still decides when torch loads, and under which environment variables."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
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

            def execute_and_watch(module: Any) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._watch()

            spec.loader.exec_module = execute_and_watch
        return spec

    def _watch(self) -> None:
        try:
            with open(os.path.join(self._folder, "settings.json"), encoding="utf-8") as file:
                settings = json.load(file)
            spec: Any = importlib.util.spec_from_file_location(PACKAGE, settings["agent"])
            sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
            importlib.import_module(PACKAGE + ".hooks").install(settings)
        except Exception as error:
            # Going on would train to the end, whatever --steps says.
            raise SystemExit(f"trainlint: cannot watch this torch: {error!r}") from error


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.meta_path.insert(0, AfterTorch(folder))
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # The environment's own, which this one hides.
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
