"""Turns the positions in Python's frames into the engine's spans."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trainlint.api import Position, Span, Workspace

from .agent.messages import Frame, Stack

UNKNOWN = Span("<unknown>", None, Position(1, 1), Position(1, 1))


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


class Cell(NamedTuple):
    path: str
    number: int | None
    rows_above: int


class Spans:
    def __init__(self, workspace: Workspace, notebooks: Sequence[str]) -> None:
        self._workspace = workspace
        self._notebooks = notebooks
        self._cells: dict[str, Cell] = {}

    def learn_cells(self, sources: Mapping[str, str]) -> None:
        """A kernel compiles each cell under the name of a temporary file, with its magics rewritten."""
        documents = list(filter(None, map(self._workspace.readable, self._notebooks)))
        for path in sources.keys() - self._cells.keys():
            ran = sources[path].splitlines()
            equal = {
                Cell(document.path, number, above): _equal_lines(ran, source.splitlines()[above:])
                for document in documents
                for number, source in document.cells
                # Blank lines and a cell magic are dropped from the top.
                for above in range(max(len(source.splitlines()) - len(ran), 0) + 1)
            }
            if equal and 2 * max(equal.values()) >= _equal_lines(ran, ran) > 0:
                self._cells[path] = max(equal, key=equal.__getitem__)

    def innermost(self, stack: Stack) -> Span:
        return self.of(stack[0]) if stack else UNKNOWN

    def users_own(self, stack: Stack) -> Span:
        """The nearest frame outside installed libraries, if there is one."""
        return self.innermost([frame for frame in stack if not is_installed(frame[0])] or stack)

    def of(self, frame: Frame) -> Span:
        path, row, column, end_row, end_column = frame
        path, cell, above = self._cells.get(path) or Cell(path, None, 0)
        row, end_row = row + above, end_row + above
        first, last = self._line(path, cell, row), self._line(path, cell, end_row)
        start = len(first) - len(first.lstrip()) if column is None else _characters(first, column)
        end = len(last) if end_column is None else _characters(last, end_column)
        if first.startswith("for ", start):  # Python 3.11 places the fetching of an item at the whole loop.
            end_row, end = row, len(first)
        return Span(path, cell, Position(row, start + 1), Position(end_row, end + 1))

    def passes_through(self, stack: Stack, span: Span) -> bool:
        """Without columns, any operator on the span's rows counts."""
        for frame in stack:
            path, cell, above = self._cells.get(frame[0]) or (frame[0], None, 0)
            if (path, cell) == (span.path, span.cell) and span.start.row <= frame[3] + above <= span.end.row:
                if frame[2] is None or (span.start <= (own := self.of(frame)).start and own.end <= span.end):
                    return True
        return False

    def _line(self, path: str, cell: int | None, row: int) -> str:
        document = self._workspace.readable(path)
        lines = document.cell_lines(cell) if document else []
        return lines[row - 1] if row <= len(lines) else ""


def _equal_lines(one: list[str], other: list[str]) -> int:
    return sum(bool(a.strip()) and a == b for a, b in zip(one, other, strict=False))


def _characters(line: str, byte_count: int) -> int:
    return len(line.encode(errors="replace")[:byte_count].decode(errors="ignore"))
