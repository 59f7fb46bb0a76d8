"""A file's text, as the analysis reads it and as a fix writes it back."""

from __future__ import annotations

import io
import os
import re
import tokenize
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from trainlint.source import notebook
from trainlint.source.errors import Unreadable
from trainlint.source.ipython_cells import code_of
from trainlint.source.ipython_lines import text_of
from trainlint.source.notebook_modules import CellLines, NotebookModules
from trainlint.source.spans import Edit, Position, Span

LINE_END = re.compile(r"\r\n?|\n")
_WRITTEN_PATH = re.compile(r"(.*\.ipynb)#cell-\w+[/\\][^/\\]*", re.IGNORECASE | re.DOTALL)


class Cell(NamedTuple):
    """A notebook's code cell, numbered among all its cells, or the whole of a Python file."""

    number: int | None
    source: str


class Document:
    def __init__(self, path: str, cells: Sequence[Cell]) -> None:
        self.path = path
        self.cells = cells
        self.is_notebook = path.lower().endswith(".ipynb")
        self.saved_in = path
        """The file that spans name. It differs from `path` only for a module that a notebook writes."""
        self.import_path = path
        """Where imports find it."""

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
    def _modules(self) -> NotebookModules:
        sources = {cell.number: _with_newlines(cell.source) for cell in self.cells} if self.is_notebook else {}
        return NotebookModules.of(sources)

    @cached_property
    def _code(self) -> CellLines:
        """Empty for a Python file, whose text is the user's own."""
        return self._modules.kernel

    @cached_property
    def text(self) -> str:
        """Python source with `\\n` line ends. The cells of a notebook follow one another."""
        if self._code or self.is_notebook:
            return "\n".join(map(text_of, self._code.values()))
        return _with_newlines(self.cells[0].source)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def written(self) -> list[Document]:
        """The modules that a notebook's cells write to files, or run apart from the kernel."""
        return [_WrittenModule(self, name, code) for name, code in self._modules.written]

    def holding(self, cell: int | None) -> Document:
        """This document or the written module, whichever has the cell in its text."""
        return next((module for module in self.written if cell in module._code), self)

    @property
    def unreadable_cells(self) -> dict[int | None, Unreadable]:
        """They are in no module's text. Rows and columns count in the cell."""
        return self._modules.refusals

    @cached_property
    def _rows_above(self) -> dict[int | None, int]:
        return dict(zip(self._code, accumulate(map(len, self._code.values()), initial=0), strict=False)) or {None: 0}

    def span(self, start: Position, end: Position) -> Span:
        """The span that users see for a range of `text`."""
        number, above = next(each for each in reversed(self._rows_above.items()) if each[1] < start.row)
        lines = self._code.get(number, ())

        def in_cell(at: Position) -> Position:
            row = at.row - above
            return Position(row, at.column + (lines[row - 1].shift if row <= len(lines) else 0))

        return Span(self.saved_in, number, in_cell(start), in_cell(end))

    def row_in_text(self, span: Span) -> int:
        return self._rows_above.get(span.cell, 0) + span.start.row

    def can_take(self, edits: Sequence[Edit]) -> bool:
        """Whether the edits lie in this module, and do to what the user wrote what they do to `text`."""
        if not all(self._has(edit.span) for edit in edits):
            return False
        if not self._code:
            return True
        for number in {edit.span.cell for edit in edits}:
            source = "\n".join(self.cell_lines(number))
            if not _keeps_its_meaning(source, [edit for edit in edits if edit.span.cell == number]):
                return False
        return self.edited(edits).unreadable_cells.keys() <= self.unreadable_cells.keys()

    def _has(self, span: Span) -> bool:
        return span.path == self.saved_in and span.cell in self._rows_above and self.holding(span.cell) is self

    def cell_lines(self, number: int | None) -> list[str]:
        """The lines of one cell as the user wrote them."""
        return LINE_END.split(next((cell.source for cell in self.cells if cell.number == number), ""))

    def edited(self, edits: Iterable[Edit]) -> Document:
        """The saved file after edits that do not overlap."""
        edits = list(edits)
        cells = [
            Cell(number, _splice(source, [edit for edit in edits if edit.span.cell == number]))
            for number, source in self.cells
        ]
        return Document(self.saved_in, cells)

    def encode(self, original: bytes) -> bytes:
        """The bytes of this document, which is an edited form of the file `original`."""
        encoding = _encoding(original)
        before = original.decode(encoding)
        if before.encode(encoding) != original:
            raise UnicodeError(f"{encoding} would not write the untouched text back as it is")
        if self.is_notebook:
            return notebook.with_sources(before, {cell.number: cell.source for cell in self.cells}).encode(encoding)
        return self.cells[0].source.encode(encoding)


class _WrittenModule(Document):
    """Its path is no file's. It tells the module from the notebook's others, and ends in the name that it is given."""

    def __init__(self, host: Document, name: str, code: CellLines) -> None:
        super().__init__(os.path.join(f"{host.path}#cell-{next(iter(code))}", os.path.basename(name)), host.cells)
        self.saved_in = host.path
        self.import_path = os.path.normpath(os.path.join(os.path.dirname(host.path), name or "-"))
        self._modules = NotebookModules(code, refusals=host.unreadable_cells)


def file_of(module_path: str) -> str:
    """The `saved_in` of the document with this `path`."""
    written = _WRITTEN_PATH.fullmatch(module_path)
    return written[1] if written else module_path


def _keeps_its_meaning(source: str, edits: Sequence[Edit]) -> bool:
    """Whether the cell, once edited, reads as its Python does after the same edits."""
    lines = code_of(source).lines
    in_python = []
    for span, content in edits:
        if span.end.row > len(lines):
            return False
        rows = lines[span.start.row - 1 : span.end.row]
        if any(line.frozen is not None for line in rows):
            if len(rows) > 1 or "\n" in content or span.start.column <= (rows[0].frozen or 0):
                return False
        start, end = (at._replace(column=at.column - rows[0].shift) for at in (span.start, span.end))
        in_python.append(Edit(span._replace(start=start, end=end), content))
    return text_of(code_of(_splice(source, edits)).lines) == _splice(text_of(lines), in_python)


def _with_newlines(source: str) -> str:
    return source.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(content: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(content).readline)[0]


def _splice(source: str, edits: Sequence[Edit]) -> str:
    if not edits:
        return source
    line_ends = list(LINE_END.finditer(source))
    starts = [0, *(match.end() for match in line_ends), len(source)]
    newline = line_ends[0].group() if line_ends else "\n"
    for span, content in sorted(edits, key=lambda edit: (edit.span.start, edit.span.end), reverse=True):
        start, end = (starts[at.row - 1] + at.column - 1 for at in (span.start, span.end))
        source = source[:start] + content.replace("\n", newline) + source[end:]
    return source
