"""What a git repository says of its files.

It is read from the disk. Running git would start the programs that the repository's configuration names, and would
fail where a CI container lacks git or runs as another user than the checkout's owner.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

# The layout of the index is in git's manual, under gitformat-index.
_HEADER = struct.Struct(">4sII")
_EXTENSION = struct.Struct(">4sI")
_STAT_BYTES = 40
_HAS_MORE_FLAGS = 0x40
_SHA256 = re.compile(r"^\s*objectformat\s*=\s*sha256", re.IGNORECASE | re.MULTILINE)


class Repository:
    """A clone, a linked worktree or a submodule."""

    def __init__(self, root: str) -> None:
        self.root = root

    @classmethod
    def at(cls, folder: str) -> Repository | None:
        return cls(folder) if os.path.exists(os.path.join(folder, ".git")) else None

    @classmethod
    def around(cls, folder: str) -> Repository | None:
        """The nearest one that holds the folder."""
        return next(filter(None, map(cls.at, [folder, *map(str, Path(folder).parents)])), None)

    @cached_property
    def _own_folder(self) -> Path:
        link = text_of(Path(self.root, ".git")).strip()
        return Path(self.root, link.removeprefix("gitdir: ") or ".git")

    @cached_property
    def _common_folder(self) -> Path:
        """What a linked worktree shares with the main one."""
        return self._own_folder / text_of(self._own_folder / "commondir").strip()

    @property
    def exclude_file(self) -> Path:
        return self._common_folder / "info" / "exclude"

    def tracks(self, path: str) -> bool:
        """A folder is tracked if it holds a tracked file, or is a submodule."""
        return os.fsencode(Path(path).relative_to(self.root).as_posix()) in self._tracked

    @cached_property
    def _tracked(self) -> set[bytes]:
        index = self._own_folder / "index"
        hash_bytes = 32 if _SHA256.search(text_of(self._common_folder / "config")) else 20
        try:
            state = index.stat()
            return _paths_in(index, hash_bytes, (state.st_ino, state.st_mtime_ns, state.st_size))
        except (OSError, ValueError, IndexError, struct.error):
            return set()  # There is no index before the first `git add`, and a damaged one tells git nothing either.


def text_of(path: Path) -> str:
    """Of one of git's optional files, so empty where there is none."""
    with suppress(OSError):
        if path.is_file():
            return path.read_bytes().decode("utf-8-sig", "surrogateescape")
    return ""


@lru_cache(maxsize=4)
def _paths_in(index: Path, hash_bytes: int, _state: object) -> set[bytes]:
    """The files and their folders. The hook asks for each file, and the editor at each keystroke."""
    paths: set[bytes] = set()
    for name in _names_in(index, hash_bytes):
        while name and name not in paths:
            paths.add(name)
            name = name.rpartition(b"/")[0]
    return paths


def _names_in(index: Path, hash_bytes: int, follows_link: bool = True) -> Iterator[bytes]:
    content = index.read_bytes()
    _, version, count = _HEADER.unpack_from(content)
    at, name = _HEADER.size, b""
    for _ in range(count):
        flags = at + _STAT_BYTES + hash_bytes
        start = flags + (4 if content[flags] & _HAS_MORE_FLAGS else 2)
        kept = b""
        if version >= 4:  # Each name is written as a change to the end of the one before.
            dropped, start = _variable_integer(content, start)
            kept = name[: len(name) - dropped]
        end = content.index(0, start)
        name = kept + content[start:end]
        at = end + (1 if version >= 4 else 8 - (end - at) % 8)
        yield name
    while follows_link and at + _EXTENSION.size <= len(content) - hash_bytes:
        kind, size = _EXTENSION.unpack_from(content, at)
        at += _EXTENSION.size
        if kind == b"link":  # A split index. What it has removed from the shared part is taken as still tracked.
            shared = index.with_name(f"sharedindex.{content[at : at + hash_bytes].hex()}")
            yield from _names_in(shared, hash_bytes, follows_link=False)
        at += size


def _variable_integer(content: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = content[at] & 0x7F
    while content[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | content[at] & 0x7F
    return value, at + 1
