"""Finds the files of a project that can hold a word. It only spares the index the others."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from trainlint.source.discovery import project_files

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".sh", ".slurm", ".sbatch")
MAX_CONFIG_BYTES = 100_000
MAX_CONFIG_FILES = 2000
"""Beyond these limits they are data. The files nearest to the root are kept."""
MAX_PACKAGE_IMPORTERS = 40
"""Beyond this, importing the package says nothing about one of its files."""
WHOLE = "import "
"""Before a word of an import, where the import gives that module or all of its names."""
_IMPORTED = re.compile(rb"import\b[ \t]*(?:\((?:[^)#]|#[^\n]*)*\)|(?:[^\n\r\\]|\\\r?\n?)*)")
_FROM_A_PARENT = re.compile(rb"from[ \t]*(\.+)[ \t]*$")
_IDENTIFIER = re.compile(rb"[\w\x80-\xff]+")
_LONGEST_LINE = 300


class Search:
    """The saved files under one root, each read once."""

    def __init__(self, root: str, code_of: Callable[[str], bytes]) -> None:
        self._root = root
        self._code_of = code_of
        self._answers: dict[str, set[str]] = {}

    @cached_property
    def _code(self) -> dict[str, bytes]:
        return {path: self._code_of(path) for path in project_files(self._root)}

    @cached_property
    def _importers(self) -> dict[bytes, set[str]]:
        """By each word of their import statements."""
        found = defaultdict(set)
        for path, text in self._code.items():
            for word in _import_words(path, text):
                found[word].add(path)
        return found

    @cached_property
    def configs(self) -> dict[str, bytes]:
        """Configuration files and launch scripts."""
        paths = sorted(project_files(self._root, CONFIG_SUFFIXES), key=lambda path: (path.count(os.sep), path))
        found = {}
        for path in paths[:MAX_CONFIG_FILES]:
            with suppress(OSError), open(path, "rb") as file:
                if len(content := file.read(MAX_CONFIG_BYTES + 1)) <= MAX_CONFIG_BYTES:
                    found[path] = content
        return found

    def mentioning(self, word: str, importing: Sequence[str] = ()) -> set[str]:
        """With `importing`, only those that have one of these words in an import."""
        needle = word.encode()
        if importing:
            if (key := " ".join([word, *importing])) not in self._answers:
                paths = {path for each in importing for path in self._importers.get(os.fsencode(each), ())}
                self._answers[key] = {path for path in paths if needle in self._code[path]}
            return self._answers[key]
        if word not in self._answers:
            self._answers[word] = {path for path, text in self._code.items() if needle in text}
        return self._answers[word]

    def is_imported_with(self, path: str, word: str, levels: int) -> bool:
        """Whether the file, or one up to that many imports above it, has the word or imports a file that has."""
        if (key := f"near {word}") not in self._answers:
            holders = self.mentioning(word)
            self._answers[key] = holders.union(*map(self._importers_of, holders))
        level = {path}
        for _ in range(levels):
            level = level.union(*map(self._importers_of, level))
        return not level.isdisjoint(self._answers[key])

    def _importers_of(self, path: str) -> set[str]:
        if (key := f"\0{path}") not in self._answers:
            self._answers[key] = self._find_importers(path)
        return self._answers[key]

    def _find_importers(self, path: str) -> set[str]:
        """A package's `__init__.py` passes on what it imports, so its importers count."""
        folder, name = os.path.split(path)
        found = self._importers.get(os.fsencode(os.path.splitext(name)[0]), set())
        is_passed_on = name == "__init__.py" or os.path.join(folder, "__init__.py") in found
        package = self._importers.get(os.fsencode(os.path.basename(folder)), set()) if is_passed_on else set()
        return found | package if len(package) <= MAX_PACKAGE_IMPORTERS else found

    def code_configured_by(self, path: str) -> set[str]:
        """The code that names the file, or that it names, also by way of launch scripts and other configurations."""
        chain = [path]
        for each in chain:
            chain += [other for other in self.configs_mentioning(os.path.basename(each)) if other not in chain]
        named = {os.fsdecode(word) for each in chain for word in _IDENTIFIER.findall(self.configs.get(each, b""))}
        started = {each for each in self._code if os.path.splitext(os.path.basename(each))[0] in named}
        return started.union(*(self.mentioning(os.path.basename(each)) for each in chain))

    def configs_mentioning(self, word: str) -> dict[str, bytes]:
        """A flag may have dashes where its option has underscores."""
        spellings = {word.encode(), word.replace("_", "-").encode()}
        return {path: text for path, text in self.configs.items() if any(each in text for each in spellings)}


def _import_words(path: str, text: bytes) -> set[bytes]:
    statements, whole = [], []
    for match in _IMPORTED.finditer(text):
        start = match.start()
        before = text[max(0, start - _LONGEST_LINE) : start].rpartition(b"\n")[2]
        if dots := _FROM_A_PARENT.search(before):
            before += os.fsencode(os.path.basename(os.path.normpath(path + "/.." * len(dots[1]))))
        statements += [before, match[0]]
        whole += [before, match[0]] if b"*" in match[0] else [match[0]]
    marked = {WHOLE.encode() + word for word in set(_IDENTIFIER.findall(b" ".join(whole)))}
    return marked.union(_IDENTIFIER.findall(b" ".join(statements)))
