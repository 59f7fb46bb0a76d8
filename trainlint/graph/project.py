"""The files around the one being linted, opened on demand."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from trainlint.graph.definitions import Module, is_test_file
from trainlint.graph.scope import Scope
from trainlint.index.settings import Setting
from trainlint.library.packages import KNOWN_PACKAGES
from trainlint.source.document import file_of
from trainlint.source.errors import Unreadable
from trainlint.source.search import WHOLE
from trainlint.source.workspace import Reads, Workspace, config_key, nearness_key, read_bytes, root_key, search_key

MAX_IMPORTERS = 12
_ADD_TO_THE_PATH = ("sys.path.append", "sys.path.insert")


class Project:
    """It serves one linted file after another, and each gets the findings and `reads` that it would get alone."""

    def __init__(self, workspace: Workspace, is_excluded: Callable[[str], bool] = lambda _: False) -> None:
        self.workspace = workspace
        self._is_excluded = is_excluded
        self.answers: dict[Hashable, Any] = {}
        """About values. A cycle or a limit can make one depend on what was asked before, so they last for one file."""
        self.scopes: list[Scope] = []
        """Those that were made for this file."""
        self.query_depth = 0
        self.size = 0
        """The characters of the modules that it holds."""
        self._indexed: dict[Hashable, tuple[Any, tuple[str, ...]]] = {}
        self._read: set[str] = set()
        self._modules: dict[str, Module | None] = {}
        self._digests: Reads = {}

    def start_file(self) -> None:
        self.forget_values()
        self._read = set()

    def forget_values(self) -> None:
        """None of them may be used afterwards."""
        for scope in self.scopes:
            scope.release()
        self.answers, self.scopes = {}, []

    def move_to(self, workspace: Workspace) -> None:
        """To a later view of the files. What it knew stays, unless it rests on something that has changed."""
        changed = {key for key, digest in self._digests.items() if workspace.digest(key) != digest}
        self._indexed = {key: found for key, found in self._indexed.items() if changed.isdisjoint(found[1])}
        self._digests = {key: digest for key, digest in self._digests.items() if key not in changed}
        for path in [each for each in self._modules if file_of(each) in changed]:
            if module := self._modules.pop(path):
                self.size -= len(module.document.text)
                module.release()
        self.workspace = workspace

    def finish_file(self) -> Reads:
        """What was read since the file was started."""
        self._digests |= {key: self.workspace.digest(key) for key in self._read if key not in self._digests}
        return {key: self._digests[key] for key in sorted(self._read)}

    def from_index(self, about: Module, key: Hashable, compute: Callable[..., R], *arguments: Any) -> R:
        """Keeps an answer for later files, which then count as having read all that it did."""
        if (found := self._indexed.get(key)) is None:
            outer, self._read = self._read, {about.document.saved_in}
            try:
                found = self._indexed[key] = compute(*arguments), tuple(self._read)
            finally:
                self._read, inner = outer, self._read
                outer |= inner
        self._read.update(found[1])
        return found[0]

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
        if not (module := self._modules.get(path)):
            module = self._modules[path] = Module(document, self)
            self.size += len(document.text)
        return module

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            try:
                self.open(path)
            except Unreadable:
                self._modules[path] = None
        self._read.add(file_of(path))
        return self._modules[path]

    def _note(self, key: str) -> bool:
        self._read.add(key)
        return bool(self.workspace.digest(key))

    def imported(self, dotted: str, importer: Module) -> Module | None:
        """The project's module of that name."""
        return self.from_index(importer, (dotted, importer), self._find, dotted, importer)

    def _find(self, dotted: str, importer: Module) -> Module | None:
        name = dotted.lstrip(".")
        own_path = importer.document.import_path
        folder = os.path.dirname(own_path)
        if dots := len(dotted) - len(name):
            folders = [os.path.normpath(os.path.join(folder, *[".."] * (dots - 1)))]
        elif name.partition(".")[0] in KNOWN_PACKAGES:
            return None
        else:
            folders = [*self._import_folders(folder, name.partition(".")[0]), *self._added_to_the_path(importer)]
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

    def _import_folders(self, folder: str, package: str) -> list[str]:
        """Scripts often put a parent on `sys.path`, so every folder up to the root counts."""
        root = self.root(folder)
        folders = [folder]
        while folders[-1] != root:
            folders.append(os.path.dirname(folders[-1]))
        is_package = self._note(os.path.join(root, "__init__.py"))
        if not is_package:
            return [*folders, os.path.join(root, "src")]
        above, name = os.path.split(root)
        is_installed = os.path.basename(above) == "site-packages"  # Then its neighbours are other projects.
        return folders if is_installed and package != name else [*folders, above]

    def _added_to_the_path(self, importer: Module) -> list[str]:
        """The folders that it may name in `sys.path.append`, from its own or from the root."""
        if "sys" not in importer.outline.words:
            return []
        adding = (
            each.piece.uses for each in importer.statements if not each.piece.uses.paths.isdisjoint(_ADD_TO_THE_PATH)
        )
        written = sorted(
            {word for uses in adding for word in uses.words - uses.attributes if re.fullmatch(r"[\w./-]+", word)}
        )
        folder = os.path.dirname(importer.document.import_path)
        found = (
            os.path.normpath(os.path.join(start, word)) for word in written for start in (folder, self.root(folder))
        )
        return [each for each in dict.fromkeys(found) if each.startswith(os.path.join(self.root(folder), ""))]

    def root(self, folder: str) -> str:
        """The project's root or, where nothing marks one, the outermost package."""
        self._read.add(root_key(folder))
        if marked := self.workspace.project_root(folder):
            return marked
        while (parent := os.path.dirname(folder)) != folder and self._note(os.path.join(parent, "__init__.py")):
            folder = parent
        return folder

    def root_of(self, module: Module) -> str:
        return self.root(os.path.dirname(module.document.saved_in))

    def paths_mentioning(self, word: str, near: Module, importing: Sequence[str] = ()) -> list[str]:
        root = self.root_of(near)
        self._read.add(search_key(root, word, importing))
        return self.workspace.files_mentioning(root, word, importing)

    def importing_paths(self, module: Module, name: str, is_method: bool = False) -> list[str]:
        """The other files that may import the module and use that name, nearest first, less tests and excluded ones."""
        return self.from_index(
            module, (module, "importers", name, is_method), self._importing_paths, module, name, is_method
        )

    def _importing_paths(self, module: Module, name: str, is_method: bool) -> list[str]:
        root, path = self.root_of(module), Path(module.document.import_path)
        packages = [folder.name for folder in path.parents if folder.is_relative_to(root) and str(folder) != root]
        # Any import from the package may give an object, but only one of the whole package can give another name.
        packages = packages if is_method else [WHOLE + each for each in packages]
        stems = [path.stem] if path.stem != "__init__" else [path.parent.name]
        paths = self.paths_mentioning(name, module, list(dict.fromkeys([*stems, *packages, *filter(None, [name])])))
        paths = [each for each in paths if each != module.path and not (is_test_file(each) or self._is_excluded(each))]
        return sorted(paths, key=lambda each: -len(os.path.commonpath([each, module.path])))

    def importers(self, module: Module, name: str, is_method: bool = False) -> list[Module]:
        """The nearest of those, with the modules that notebooks write."""
        paths = self.importing_paths(module, name, is_method)[:MAX_IMPORTERS]
        saved = filter(None, map(self.module, dict.fromkeys([module.document.saved_in, *paths])))
        inside = (self.module(document.path) for each in saved for document in (each.document, *each.document.written))
        return [each for each in inside if each and each is not module]

    def is_imported_with(self, module: Module, word: str, levels: int) -> bool:
        """Whether it, or a saved file up to that many imports above, has the word or imports a file that has."""
        return self._note(nearness_key(self.root_of(module), module.document.saved_in, word, levels))

    def settings_of(self, option: str, near: Module) -> list[Setting]:
        """Where the project's configuration files and launch scripts give the option a value, in whichever section."""
        return self.from_index(near, (near, "settings", option), self._settings_of, option, near)

    def _settings_of(self, option: str, near: Module) -> list[Setting]:
        files = self.configs_with(option, near).values()
        return [each for settings in files for each in settings if each.option == option]

    def configs_with(self, word: str, near: Module) -> dict[str, list[Setting]]:
        """All that the configuration files and launch scripts which have the word set, by their paths."""
        if not self.is_in_a_config(word, near):
            return {}
        from trainlint.index.configs import settings_in  # Few runs need YAML, which is slow to import.

        files = self.workspace.search(self.root_of(near)).configs_mentioning(word)
        return {path: settings_in(path, content) for path, content in files.items()}

    def is_in_a_config(self, word: str, near: Module) -> bool:
        root = self.root_of(near)
        self._read.add(config_key(root, word))
        return bool(self.workspace.search(root).configs_mentioning(word))

    def text_of_file(self, path: str) -> str:
        """Of a file that is not code. Empty where there is none."""
        with suppress(Unreadable):
            return read_bytes(path).decode(errors="replace") if self._note(path) else ""
        return ""


R = TypeVar("R")
