"""One value in a configuration file or a launch script."""

from __future__ import annotations

from typing import NamedTuple

from trainlint.source.spans import Span


class Setting(NamedTuple):
    keys: tuple[str, ...]
    """From the outermost section."""
    value: object
    """A flag without a value is `True`."""
    span: Span
    command: tuple[str, ...] = ()
    """In a launch script, the words of the command that it is a part of."""

    @property
    def option(self) -> str:
        return self.keys[-1].replace("-", "_")
