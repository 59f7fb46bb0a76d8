"""The files around the one being linted, opened on demand."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from trainlint.graph.definitions import Module
from trainlint.graph.values import Value
from trainlint.library.libraries import KNOWN_PACKAGES
from trainlint.source.document import file_of
from trainlint.source.errors import Unreadable
from trainlint.source.workspace import Reads, Workspace, root_key, search_key

MAX_QUERY_DEPTH = 120


class Project:
    """Made anew for each linted file, so that its findings and `reads` do not depend on other files' turn."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.reads: Reads = {}
        self.answers: dict[Hashable, Any] = {}
        self.query_depth = 0
        self._modules: dict[str, Module | None] = {}

    def open(self, path: str) -> Module:
        """The path is a file's, or that of a module which a notebook writes."""
        file = file_of(path)
        try:
            saved = self.workspace.document(file)
        finally:
            self._note(file)
        document = next((each for each in (saved, *saved.written) if each.path == path), None)
        if document is None:
            raise Unreadable("the notebook no longer writes this module")
        module = self._modules[path] = Module(document, self)
        return module

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            try:
                self.open(path)
            except Unreadable:
                self._modules[path] = None
        return self._modules[path]

    def _note(self, key: str) -> bool:
        self.reads[key] = self.workspace.digest(key)
        return bool(self.reads[key])

    def imported(self, dotted: str, importer: Module) -> Module | None:
        """The project's module of that name."""
        name = dotted.lstrip(".")
        own_path = importer.document.import_path
        folder = os.path.dirname(own_path)
        if dots := len(dotted) - len(name):
            folders = [os.path.normpath(os.path.join(folder, *[".."] * (dots - 1)))]
        elif name.partition(".")[0] in KNOWN_PACKAGES:
            return None
        else:
            folders = self._import_folders(folder)
        # What a notebook writes takes the place of any file of that name.
        host = self.module(importer.document.saved_in) or importer
        written = {each.import_path: each.path for each in host.document.written}
        for start in folders:
            stem = os.path.join(start, *name.split(".")) if name else start
            for path in (os.path.join(stem, "__init__.py"), stem + ".py"):
                if path != own_path or dots or path.endswith("__init__.py"):
                    if module := self.module(written.get(path, path)):
                        return module
        return None

    def _import_folders(self, folder: str) -> list[str]:
        """Scripts often put a parent on `sys.path`, so every folder up to the root counts."""
        root = self.root(folder)
        folders = [folder]
        while folders[-1] != root:
            folders.append(os.path.dirname(folders[-1]))
        is_package = self._note(os.path.join(root, "__init__.py"))
        return [*folders, os.path.dirname(root) if is_package else os.path.join(root, "src")]

    def root(self, folder: str) -> str:
        """The project's root or, where nothing marks one, the outermost package."""
        self._note(root_key(folder))
        if marked := self.workspace.project_root(folder):
            return marked
        while (parent := os.path.dirname(folder)) != folder and self._note(os.path.join(parent, "__init__.py")):
            folder = parent
        return folder

    def paths_mentioning(self, word: str, near: Module) -> list[str]:
        root = self.root(os.path.dirname(near.document.saved_in))
        self._note(search_key(root, word))
        return self.workspace.files_mentioning(root, word)

    def modules_mentioning(self, word: str, near: Module) -> list[Module]:
        paths = dict.fromkeys([near.document.saved_in, *self.paths_mentioning(word, near)])
        saved = [module for path in paths if (module := self.module(path))]
        written = (self.module(each.path) for module in saved for each in module.document.written)
        return [*saved, *filter(None, written)]


P = ParamSpec("P")
R = TypeVar("R")
Query = Callable[Concatenate[Value, P], R]


def query(unknown: Callable[[Value], Any]) -> Callable[[Query[P, R]], Query[P, R]]:
    """Remembers the answer for each value. A cycle, or a chain that is too long, gets the `unknown` answer."""

    def decorate(compute: Query[P, R]) -> Query[P, R]:
        @wraps(compute)
        def ask(value: Value, /, *arguments: P.args, **keywords: P.kwargs) -> R:
            project = value.place.scope.module.project
            key = (compute, value, *arguments)
            if key not in project.answers:
                if project.query_depth >= MAX_QUERY_DEPTH:
                    return unknown(value)  # type: ignore[no-any-return]
                project.answers[key] = unknown(value)
                project.query_depth += 1
                try:
                    project.answers[key] = compute(value, *arguments, **keywords)
                finally:
                    project.query_depth -= 1
            return project.answers[key]  # type: ignore[no-any-return]

        return ask

    return decorate
