"""Tells from its source whether a Python program trains. That is all there is to go by where it has no agent."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from .agent.children import python_arguments

Answer = Literal["trains", "may train", "does not train"]
TRAINING_CALLS = {"backward", "grad", "grad_and_value", "zero_grad", "train_batch", "LightningCLI"}
OPEN_ENDED_CALLS = {
    *("fit", "learn", "train", "main", "cli_main"),
    *("exec", "__import__", "import_module", "run_module", "run_path", "instantiate", "Fire"),
}
"""Where the project does not define them, they run code that cannot be read here."""
MOST_FILES = 500
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def whether_it_trains(words: Sequence[str], folder: Path, python_path: Iterable[str]) -> Answer:
    roots = [folder / entry for entry in python_path]
    try:
        match python_arguments(words)[1]:
            case ["-c", code, *_]:
                return Program(code, folder, [folder, *roots]).answer()
            case ["-m", module, *_]:
                script = [*_files_of(f"{module}.__main__", [folder, *roots])][-1]
                return Program(script.read_bytes(), script.parent, [folder, *roots]).answer()
            case [path, *_] if (script := (folder / path).resolve()).is_file():
                return Program(script.read_bytes(), script.parent, [script.parent, *roots, folder]).answer()
    except (OSError, SyntaxError, ValueError, IndexError, RecursionError):
        pass
    return "may train"


class Program:
    """The code that a script can reach in its own project. A name stands for every definition that bears it."""

    def __init__(self, source: str | bytes, folder: Path, roots: list[Path]) -> None:
        self._roots = roots
        self._read: set[Path] = set()
        self._definitions: dict[str, list[ast.AST]] = defaultdict(list)
        self._aliases: dict[str, str] = {}
        self._running: list[ast.AST] = []
        self._add(source, folder, is_main=True)

    def answer(self) -> Answer:
        called, waiting, named = set(), list(self._running), set()
        while waiting:
            for node in ast.walk(waiting.pop()):
                if isinstance(node, ast.Call):
                    called.add(self._name(node.func))
                if (name := self._name(node)) not in named:
                    named.add(name)
                    waiting += self._definitions.get(name, [])
        if called & TRAINING_CALLS or any(name.endswith("Trainer") for name in called):
            return "trains"
        is_open = called & OPEN_ENDED_CALLS - self._definitions.keys() or len(self._read) > MOST_FILES
        return "may train" if is_open else "does not train"

    def _name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Name):
            return self._aliases.get(node.id, node.id)
        return node.attr if isinstance(node, ast.Attribute) else ""

    def _add(self, source: str | bytes, folder: Path, is_main: bool) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(source)
        for statement in module.body:
            if isinstance(statement, _DEFINITIONS):
                self._definitions[statement.name].append(statement)
                if is_main and not isinstance(statement, ast.ClassDef) and statement.decorator_list:  # A subcommand.
                    self._running.append(statement)
            elif is_main or not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
                self._running.append(statement)
        for path in self._imported(module, folder):
            if path not in self._read and len(self._read) <= MOST_FILES:
                self._read.add(path)
                self._add(path.read_bytes(), path.parent, is_main=False)

    def _imported(self, module: ast.Module, folder: Path) -> Iterator[Path]:
        for node in ast.walk(module):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from _files_of(alias.name, self._roots)
            elif isinstance(node, ast.ImportFrom):
                roots = [folder.joinpath(*[".."] * (node.level - 1)).resolve()] if node.level else self._roots
                for alias in node.names:
                    self._aliases |= {alias.asname: alias.name} if alias.asname else {}
                    yield from _files_of(f"{node.module or ''}.{alias.name}".lstrip("."), roots)


def _files_of(module: str, roots: list[Path]) -> Iterator[Path]:
    """Those of the packages around it too, outermost first. Its last part may be a name inside a module."""
    parts = module.split(".")
    for root in roots:
        for length in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:length])
            yield from filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py")))
