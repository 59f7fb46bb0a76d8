"""The patterns of a configuration."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Globs:
    """Patterns in the syntax of `.gitignore`, relative to a folder."""

    def __init__(self, folder: str, patterns: Iterable[str]) -> None:
        self.folder = folder
        self.patterns = [pattern.replace("./", "/", 1) if pattern.startswith("./") else pattern for pattern in patterns]

    @cached_property
    def _spec(self) -> GitIgnoreSpec:
        from pathspec import GitIgnoreSpec

        usable: list[Any] = []
        for pattern in self.patterns:
            try:
                usable += GitIgnoreSpec.from_lines([pattern]).patterns
            except ValueError:
                continue  # git, too, lets a malformed pattern match nothing.
        return GitIgnoreSpec(usable)

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True where a pattern matches, False where a `!` pattern does, else `None`."""
        prefix = self.folder.rstrip(os.sep) + os.sep
        if not self.patterns or not path.startswith(prefix):
            return None
        return self._spec.check_file(path.removeprefix(prefix) + "/" * is_folder).include
