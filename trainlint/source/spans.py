"""Places in a file, and edits of them."""

from __future__ import annotations

from typing import NamedTuple


class Position(NamedTuple):
    """Both count from 1; a column counts code points."""

    row: int
    column: int


class Span(NamedTuple):
    """A range with an exclusive end. In a notebook, rows count within the cell."""

    path: str
    cell: int | None
    start: Position
    end: Position


class Edit(NamedTuple):
    span: Span
    content: str
