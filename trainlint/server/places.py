"""Turns the engine's spans into the editor's, whose columns may count UTF-8 or UTF-16 units."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from trainlint.findings.finding import Finding
from trainlint.server.buffers import Buffer, Buffers
from trainlint.server.pygls_repairs import lines_of
from trainlint.source.document import Document
from trainlint.source.spans import Span
from trainlint.source.workspace import Workspace

_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


@dataclass
class Places:
    buffers: Buffers
    workspace: Workspace
    codec: PositionCodec

    def __post_init__(self) -> None:
        self._lines: dict[tuple[str, int | None], list[str]] = {}

    def location(self, span: Span) -> types.Location:
        buffer = self.buffers.by_path.get(span.path)
        if buffer and span.cell in buffer.texts:
            return types.Location(buffer.texts[span.cell].uri, self._range(span, buffer.document))
        # The cells of a closed notebook have no URI.
        document = None if span.cell or buffer else self.workspace.readable(span.path)
        return types.Location(Path(span.path).as_uri(), self._range(span, document) if document else _TOP)

    def _range(self, span: Span, document: Document) -> types.Range:
        key = span.path, span.cell
        if key not in self._lines:
            self._lines[key] = document.cell_lines(span.cell)
        start, end = (types.Position(at.row - 1, at.column - 1) for at in (span.start, span.end))
        return self.codec.range_to_client_units(self._lines[key], types.Range(start, end))

    def touching(self, findings: Iterable[Finding], uri: str, wanted: types.Range) -> list[Finding]:
        located = ((finding, self.location(finding.span)) for finding in findings)
        return [
            finding
            for finding, at in located
            if at.uri == uri and at.range.start <= wanted.end and wanted.start <= at.range.end
        ]

    def edit(self, buffer: Buffer, wanted: Document) -> types.WorkspaceEdit:
        """Replaces only the lines that differ, so that the cursor, marks and folds stay."""
        changes = {
            buffer.texts[old.number].uri: self._line_edits(lines_of(old.source), lines_of(new.source))
            for old, new in zip(buffer.document.cells, wanted.cells, strict=True)
            if old != new
        }
        return types.WorkspaceEdit(changes=changes)

    def _line_edits(self, old: list[str], new: list[str]) -> list[types.TextEdit]:
        def start_of(line: int) -> types.Position:
            if line == len(old) and old and not old[-1].endswith(("\r", "\n")):
                return types.Position(line - 1, self.codec.client_num_units(old[-1]))
            return types.Position(line, 0)

        return [
            types.TextEdit(types.Range(start_of(first), start_of(end)), "".join(new[new_first:new_end]))
            for change, first, end, new_first, new_end in SequenceMatcher(None, old, new).get_opcodes()
            if change != "equal"
        ]
