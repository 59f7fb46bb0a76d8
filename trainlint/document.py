"""A file's text, as the analysis reads it and as a fix writes it back."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from trainlint import notebook
from trainlint.errors import Unreadable
from trainlint.findings import Edit, Position, Span

LINE_END = re.compile(r"\r\n?|\n")


class Cell(NamedTuple):
    """A notebook's code cell, numbered among all its cells, or the whole of a Python file."""

    number: int | None
    source: str


class Document:
    def __init__(self, path: str, cells: Sequence[Cell]) -> None:
        self.path = path
        self.cells = cells
        self.is_notebook = path.lower().endswith(".ipynb")
        parts = [cell.source.replace("\r\n", "\n").replace("\r", "\n") for cell in cells]
        if self.is_notebook:
            parts = [notebook.mask_magics(part) for part in parts]
        self.text = "\n".join(parts)
        """Python source with `\\n` line ends. The cells of a notebook follow one another."""
        self._first_rows = list(accumulate((part.count("\n") + 1 for part in parts[:-1]), initial=1))

    @classmethod
    def decode(cls, path: str, content: bytes) -> Document:
        try:
            text = content.decode(_encoding(content))
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise Unreadable(f"cannot decode the file: {error}") from error
        if path.lower().endswith(".ipynb"):
            return cls(path, [Cell(*cell) for cell in notebook.code_cells(text)])
        return cls(path, [Cell(None, text)])

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def span(self, start: Position, end: Position) -> Span:
        """The span that users see for a range of `text`."""
        index = max(i for i, first in enumerate(self._first_rows) if first <= start.row)
        above = self._first_rows[index] - 1
        number = self.cells[index].number if self.cells else None
        return Span(self.path, number, start._replace(row=start.row - above), end._replace(row=end.row - above))

    def row_in_text(self, span: Span) -> int:
        index = next((i for i, cell in enumerate(self.cells) if cell.number == span.cell), 0)
        return self._first_rows[index] + span.start.row - 1

    def cell_lines(self, number: int | None) -> list[str]:
        """The lines of one cell as the user wrote them."""
        return LINE_END.split(next((cell.source for cell in self.cells if cell.number == number), ""))

    def edited(self, edits: Iterable[Edit]) -> Document:
        """The document after edits that do not overlap."""
        ordered = sorted(edits, key=lambda edit: (edit.span.start, edit.span.end), reverse=True)
        cells = [
            Cell(number, _splice(source, [edit for edit in ordered if edit.span.cell == number]))
            for number, source in self.cells
        ]
        return Document(self.path, cells)

    def encode(self, original: bytes) -> bytes:
        """The bytes of this document, which is an edited form of the file `original`."""
        encoding = _encoding(original)
        before = original.decode(encoding)
        if before.encode(encoding) != original:
            raise UnicodeError(f"{encoding} would not write the untouched text back as it is")
        if self.is_notebook:
            return notebook.with_sources(before, {cell.number: cell.source for cell in self.cells}).encode(encoding)
        return self.cells[0].source.encode(encoding)


def _encoding(content: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(content).readline)[0]


def _splice(source: str, last_first: Sequence[Edit]) -> str:
    if not last_first:
        return source
    line_ends = list(LINE_END.finditer(source))
    starts = [0, *(match.end() for match in line_ends), len(source)]
    newline = line_ends[0].group() if line_ends else "\n"
    for span, content in last_first:
        start, end = (starts[at.row - 1] + at.column - 1 for at in (span.start, span.end))
        source = source[:start] + content.replace("\n", newline) + source[end:]
    return source
