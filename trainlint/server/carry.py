"""Keeps findings on their lines while the text does not parse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from trainlint.findings.finding import Finding, Related
from trainlint.source.document import Document
from trainlint.source.spans import Span

Row = tuple[int | None, int]
"""A cell's number and a row in it."""


def carried(findings: Iterable[Finding], before: Document, after: Document) -> Iterator[Finding]:
    """Those whose lines are untouched, at their new place. Fixes and verdicts were for the old text."""
    old, new = _rows(before), _rows(after)
    old_rows, new_rows = list(old), list(new)
    blocks = SequenceMatcher(None, list(old.values()), list(new.values())).get_matching_blocks()
    moves = {old_rows[a + i]: new_rows[b + i] for a, b, size in blocks for i in range(size)}

    def moved(span: Span) -> Span | None:
        if span.path != before.path:
            return span
        start, end = moves.get((span.cell, span.start.row)), moves.get((span.cell, span.end.row))
        if not (start and end and start[0] == end[0]):
            return None
        return Span(span.path, start[0], span.start._replace(row=start[1]), span.end._replace(row=end[1]))

    for finding in findings:
        if span := moved(finding.span):
            related = tuple(Related(where, note.message) for note in finding.related if (where := moved(note.span)))
            yield replace(finding, span=span, related=related, fix=None, probe=None)


def _rows(document: Document) -> dict[Row, str]:
    return {
        (cell.number, row): line
        for cell in document.cells
        for row, line in enumerate(document.cell_lines(cell.number), 1)
    }
