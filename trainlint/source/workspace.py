"""The one door to users' files. It remembers what it read, and lets an editor's text stand in."""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Callable, Sequence
from functools import lru_cache

from trainlint.source.document import Document
from trainlint.source.errors import Unreadable
from trainlint.source.search import Search

MAX_FILE_BYTES = {".py": 5_000_000, ".ipynb": 200_000_000}
PROJECT_MARKERS = ("pyproject.toml", "trainlint.toml", ".trainlint.toml", "setup.py", ".git")

Reads = dict[str, str]
"""What a result depends on: a path, or one of the keys below, with a digest of the answer."""


def root_key(folder: str) -> str:
    return f"{folder}\0root"


def search_key(root: str, word: str, importing: Sequence[str] = ()) -> str:
    return "\0".join([root, "code", word, *importing])


def nearness_key(root: str, path: str, word: str, levels: int) -> str:
    return "\0".join([root, "near", path, word, str(levels)])


def config_key(root: str, word: str) -> str:
    return "\0".join([root, "config", word])


class Workspace:
    """A view of the disk at one moment. Make a new one to see later changes."""

    def __init__(self, overlays: dict[str, Document] | None = None, contents: dict[str, bytes] | None = None) -> None:
        """Both arguments stand in for the files at their paths."""
        self.overlays = overlays or {}
        self._contents = contents or {}
        self._digests: dict[str, str] = {}
        self._roots: dict[str, str | None] = {}
        self._searches: dict[str, Search] = {}
        self._saved: Callable[[str], Document] = lru_cache(maxsize=256)(self._load)

    def document(self, path: str) -> Document:
        return self.overlays.get(path) or self._saved(path)

    def readable(self, path: str) -> Document | None:
        try:
            return self.document(path)
        except Unreadable:
            return None

    def with_overlay(self, document: Document) -> Workspace:
        """The same view of the disk, with one file's text replaced."""
        view = copy.copy(self)
        view.overlays = {**self.overlays, document.path: document}
        return view

    def _load(self, path: str) -> Document:
        content = self._read(path)
        self._digests[path] = _digest(content)
        return Document.decode(path, content)

    def _read(self, path: str) -> bytes:
        return self._contents[path] if path in self._contents else read_bytes(path)

    def has_read(self, path: str, content: bytes) -> bool:
        return self._digests.get(path) == _digest(content)

    def digest(self, key: str) -> str:
        """The present answer to one entry of `Reads`."""
        if key in self.overlays:
            return _digest(_sources(self.overlays[key]).encode(errors="replace"))
        match key.split("\0"):
            case [folder, "root"]:
                return _digest(os.fsencode(self.project_root(folder) or ""))
            case [root, "code", word, *importing]:
                return _digest(os.fsencode("\0".join(self.files_mentioning(root, word, importing))))
            case [root, "near", path, word, levels]:
                return "yes" if self.search(root).is_imported_with(path, word, int(levels)) else ""
            case [root, "config", word]:
                return _digest(repr(self.search(root).configs_mentioning(word)).encode())
        if key not in self._digests:
            try:
                self._digests[key] = _digest(self._read(key))
            except Unreadable:
                self._digests[key] = ""
        return self._digests[key]

    def is_current(self, reads: Reads) -> bool:
        return all(self.digest(key) == digest for key, digest in reads.items())

    def project_root(self, folder: str) -> str | None:
        if folder not in self._roots:
            parent = os.path.dirname(folder)
            if any(os.path.exists(os.path.join(folder, marker)) for marker in PROJECT_MARKERS):
                self._roots[folder] = folder
            elif parent == folder or os.path.basename(folder) == "site-packages":
                self._roots[folder] = None
            else:
                self._roots[folder] = self.project_root(parent)
        return self._roots[folder]

    def search(self, root: str) -> Search:
        if root not in self._searches:
            self._searches[root] = Search(root, _searchable)
        return self._searches[root]

    def files_mentioning(self, root: str, word: str, importing: Sequence[str] = ()) -> list[str]:
        saved = self.search(root).mentioning(word, importing)
        unsaved = {path for path, document in self.overlays.items() if word in _sources(document)}
        return sorted((saved - self.overlays.keys()) | {path for path in unsaved if path.startswith(root + os.sep)})


def read_bytes(path: str) -> bytes:
    limit = MAX_FILE_BYTES[".ipynb" if path.lower().endswith(".ipynb") else ".py"]
    try:
        if os.stat(path).st_size > limit:
            raise Unreadable(f"the file is larger than the limit of {limit // 1_000_000} MB")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise Unreadable(f"cannot read the file: {error.strerror}") from error


def _searchable(path: str) -> bytes:
    try:
        content = read_bytes(path)
        if path.lower().endswith(".ipynb"):  # Its outputs are most of its size and none of its code.
            return _sources(Document.decode(path, content)).encode(errors="replace")
        return content
    except Unreadable:
        return b""


def _sources(document: Document) -> str:
    return "".join(f"\0{number or 0}\0{source}" for number, source in document.cells)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
