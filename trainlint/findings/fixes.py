"""Applies fixes to a document until none is left."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from trainlint.findings.finding import Finding
from trainlint.source.document import Document
from trainlint.source.errors import Unreadable
from trainlint.source.spans import Edit

MAX_PASSES = 20


class FixError(Exception):
    """A fault of trainlint's own. The document stays as it was."""


class Change(NamedTuple):
    document: Document
    applied: int


def is_fixable(finding: Finding, unsafe: bool) -> bool:
    return finding.fix is not None and (unsafe or finding.fix.safe) and not (finding.guarded or finding.dismissed)


def fix_all(document: Document, findings_in: Callable[[Document], list[Finding]], unsafe: bool) -> Change:
    """A fix that overlaps another waits for the next pass."""
    applied = 0
    for _ in range(MAX_PASSES):
        findings = findings_in(document)
        edits, count = _compatible(finding for finding in findings if is_fixable(finding, unsafe))
        if not edits:
            return Change(document, applied)
        document, applied = document.edited(edits), applied + count
        require_syntax(document)
    raise FixError(f"the fixes for {document.path} do not settle, so it is unchanged")


def require_syntax(document: Document) -> None:
    from trainlint.index.outline import outline

    try:
        outline(document.text)
    except Unreadable as error:
        raise FixError(f"an edit would break the syntax of {document.path}, so it is unchanged") from error


def _compatible(findings: Iterable[Finding]) -> tuple[list[Edit], int]:
    taken: list[Edit] = []
    count = 0
    for finding in findings:
        assert finding.fix is not None
        new = [edit for edit in finding.fix.edits if edit not in taken]  # Two fixes may add one import.
        if not any(_touch(edit, other) for edit in new for other in taken):
            taken += new
            count += 1
    return taken, count


def _touch(one: Edit, other: Edit) -> bool:
    return one.span.cell == other.span.cell and one.span.start <= other.span.end and other.span.start <= one.span.end
