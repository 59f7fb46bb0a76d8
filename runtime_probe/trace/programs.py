"""Tells from its source whether a Python program trains. That is all there is to go by where it has no agent."""

from __future__ import annotations

import ast
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from .agent.children import python_arguments

Answer = Literal["trains", "may train", "does not train"]
TRAINING_CALLS = {"backward", "grad", "grad_and_value", "zero_grad", "LightningCLI"}
TOKENIZER_TRAINERS = {"BpeTrainer", "UnigramTrainer", "WordLevelTrainer", "WordPieceTrainer", "SentencePieceTrainer"}
DYNAMIC_CALLS = {"exec", "globals", "__import__", "import_module", "run_module", "run_path", "instantiate", "Fire"}
FAMILIAR_LIBRARIES = {
    *("torch", "torchvision", "torchaudio", "transformers", "datasets", "accelerate", "peft", "trl", "diffusers"),
    *("timm", "lightning", "pytorch_lightning", "numpy", "scipy", "pandas", "sklearn", "matplotlib", "wandb"),
    *("tokenizers", "sentencepiece", "huggingface_hub"),
}
"""They train only through a trainer or one of the calls above."""
MOST_FILES = 500
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def whether_it_trains(words: Sequence[str], folder: Path, python_path: Iterable[str], libraries: Path) -> Answer:
    """`libraries` is the folder that torch is installed in."""
    roots = [folder, *(folder / entry for entry in python_path)]
    try:
        match python_arguments(words)[1]:
            case ["-c", code, *_]:
                return Program(code, folder, roots).answer(libraries)
            case ["-m", module, *_] if files := [*_files_of(f"{module}.__main__", roots)]:
                return Program(files[-1].read_bytes(), files[-1].parent, roots).answer(libraries)
            case [path, *_] if (script := (folder / path).resolve()).is_file():
                return Program(script.read_bytes(), script.parent, [script.parent, *roots]).answer(libraries)
    except (OSError, SyntaxError, ValueError, RecursionError):
        pass
    return "may train"


class Program:
    """The code that a script can reach in its own project. A name stands for every definition that bears it."""

    def __init__(self, source: str | bytes, folder: Path, roots: list[Path]) -> None:
        self._roots = roots
        self._read: set[Path] = set()
        self._foreign: set[str] = set()
        self._definitions: dict[str, list[ast.AST]] = defaultdict(list)
        self._aliases: dict[str, str] = {}
        self._running: list[ast.AST] = []
        self._add(source, folder, is_main=True)

    def answer(self, libraries: Path) -> Answer:
        called = self._called()
        if called & TRAINING_CALLS or any(name.endswith("Trainer") for name in called - TOKENIZER_TRAINERS):
            return "trains"
        unfamiliar = self._foreign - FAMILIAR_LIBRARIES - sys.stdlib_module_names
        if called & DYNAMIC_CALLS or len(self._read) > MOST_FILES or any(_may_train(libraries / n) for n in unfamiliar):
            return "may train"
        return "does not train"

    def _called(self) -> set[str]:
        called, named, waiting = set(), set(), list(self._running)
        while waiting:
            for node in ast.walk(waiting.pop()):
                if isinstance(node, ast.Call):
                    called.add(self._name(node.func))
                if (name := self._name(node)) not in named:
                    named.add(name)
                    waiting += self._definitions.get(name, [])
        return called

    def _name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Name):
            return self._aliases.get(node.id, node.id)
        return node.attr if isinstance(node, ast.Attribute) else ""

    def _add(self, source: str | bytes, folder: Path, is_main: bool) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(source)
        for statement in module.body:
            if isinstance(statement, _DEFINITIONS) and not statement.decorator_list:  # A decorator may register it.
                self._definitions[statement.name].append(statement)
            elif is_main or not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
                self._running.append(statement)
        for name, roots in self._imports(module, folder):
            paths = set(_files_of(name, roots))
            if not paths and roots is self._roots:
                self._foreign.add(name.partition(".")[0])
            for path in paths:
                if path not in self._read and len(self._read) <= MOST_FILES:
                    self._read.add(path)
                    self._add(path.read_bytes(), path.parent, is_main=False)

    def _imports(self, module: ast.Module, folder: Path) -> Iterator[tuple[str, list[Path]]]:
        """Each dotted name with the folders in which to look for it."""
        for node in ast.walk(module):
            if isinstance(node, ast.Import):
                yield from ((alias.name, self._roots) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                roots = [folder.joinpath(*[".."] * (node.level - 1)).resolve()] if node.level else self._roots
                for alias in node.names:
                    self._aliases |= {alias.asname: alias.name} if alias.asname else {}
                    yield f"{node.module or ''}.{alias.name}".lstrip("."), roots


def _files_of(module: str, roots: list[Path]) -> Iterator[Path]:
    """Those of the packages around it too, outermost first. Its last part may be a name inside a module."""
    parts = module.split(".")
    for root in roots:
        for length in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:length])
            yield from filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py")))


def _may_train(library: Path) -> bool:
    """One that is not installed beside torch comes from a place that cannot be known here."""
    sources = [*library.rglob("*.py"), *library.parent.glob(f"{library.name}.py")]
    signs = b".backward(", b"autograd.grad(", b"Trainer("
    return not sources or any(sign in text for text in map(Path.read_bytes, sources) for sign in signs)
