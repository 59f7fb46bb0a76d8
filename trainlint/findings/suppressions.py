"""Reads and writes `# trainlint: ignore[TRN101] reason`, and reads coded `# noqa`."""

from __future__ import annotations

import io
import re
import sys
import tokenize
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from trainlint.findings.finding import UNREADABLE, UNUSED_SUPPRESSION, Finding
from trainlint.source.document import Document
from trainlint.source.spans import Edit, Position, Span

_MAY_SUPPRESS = re.compile(r"#\s*(?:trainlint\s*:|noqa\s*:[^\n]*TRN)", re.IGNORECASE)
_OWN = re.compile(r"#\s*trainlint\s*:\s*ignore(?P<file>-file)?\s*\[(?P<selectors>[^\]]*)\]", re.IGNORECASE)
_NOQA = re.compile(
    r"#\s*(?P<file>trainlint\s*:\s*)?noqa\s*:\s*(?P<selectors>[A-Z]+\d+(?:[,\s]+[A-Z]+\d+)*)", re.IGNORECASE
)
_WHOLE_FILE = range(1, sys.maxsize)
_LAYOUT = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


Matching = Callable[[str], Sequence[str]]
"""The codes that a selector stands for."""


class Comment(NamedTuple):
    text: str
    start: Position


@dataclass
class LogicalLine:
    """A statement or the header of one, with the comments on it and on the lines above it."""

    rows: range = range(0)
    comments: list[Comment] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)
    """The rows that can end in a comment."""


class Suppression(NamedTuple):
    selector: str
    rows: range
    span: Span
    module: Document

    def reaches(self, finding: Finding, module: Document) -> bool:
        """`module` holds the finding. What a notebook ignores everywhere, it ignores in the files that it writes."""
        if module is self.module:
            return module.row_in_text(finding.span) in self.rows
        return self.rows == _WHOLE_FILE and self.module.is_notebook


class Suppressions:
    """Of a file, with the modules that it writes."""

    def __init__(self, document: Document, matching: Matching) -> None:
        self._document = document
        self._matching = matching
        self._comments = {module: _Comments(module) for module in (document, *document.written)}

    @cached_property
    def _all(self) -> list[Suppression]:
        return [found for comments in self._comments.values() for found in comments.suppressions()]

    def _covers(self, suppression: Suppression, finding: Finding) -> bool:
        is_within = suppression.reaches(finding, self._document.holding(finding.span.cell))
        return is_within and finding.code in self._matching(suppression.selector)

    def hide(self, finding: Finding) -> bool:
        return any(self._covers(suppression, finding) for suppression in self._all)

    def unused(self, findings: Sequence[Finding], judged: Iterable[str]) -> Iterator[Suppression]:
        for suppression in self._all:
            codes = set(self._matching(suppression.selector))
            is_judged = codes <= set(judged) and UNUSED_SUPPRESSION not in codes
            if is_judged and not any(self._covers(suppression, finding) for finding in findings):
                yield suppression

    def edits_to_ignore(self, reasons: Iterable[tuple[Finding, str]]) -> dict[Edit, int]:
        """One comment for each row that can take one, at its end, with the number of findings that it hides."""
        wanted: dict[tuple[Document, int], list[tuple[str, str]]] = {}
        for finding, reason in reasons:
            module = self._document.holding(finding.span.cell)
            row = self._comments[module].next_break(module.row_in_text(finding.span))
            if row and finding.code != UNREADABLE:
                wanted.setdefault((module, row), []).append((finding.code, " ".join(reason.split())))
        edits = {}
        for (module, row), found in wanted.items():
            if module.can_take([edit := self._comments[module].added(row, dict(found))]):
                edits[edit] = len(found)
        return edits


class _Comments:
    """Of one module."""

    def __init__(self, document: Document) -> None:
        self._document = document

    @cached_property
    def _lines(self) -> list[LogicalLine]:
        lines = [LogicalLine()]
        # An old interpreter may stumble on new syntax; the comments up to there still count.
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(self._document.text).readline):
                line, row = lines[-1], token.start[0]
                if token.type == tokenize.COMMENT:
                    line.comments.append(Comment(token.string, Position(row, token.start[1] + 1)))
                elif token.type not in _LAYOUT:
                    line.rows = range(line.rows.start if line.rows else row, token.end[0] + 1)
                if token.type in (tokenize.NL, tokenize.NEWLINE) and line.rows:
                    line.breaks.append(row)
                if token.type == tokenize.NEWLINE:
                    lines.append(LogicalLine())
        return lines

    def suppressions(self) -> list[Suppression]:
        lines = self._lines if _MAY_SUPPRESS.search(self._document.text) else []
        return [found for line in lines for comment in line.comments for found in self._read(comment, line)]

    def _read(self, comment: Comment, line: LogicalLine) -> Iterator[Suppression]:
        for directive in (*_OWN.finditer(comment.text), *_NOQA.finditer(comment.text)):
            is_noqa = directive.re is _NOQA
            if is_noqa and not directive["file"] and comment.start.row not in line.rows:
                continue
            start, end = (comment.start._replace(column=comment.start.column + at) for at in directive.span())
            for selector in re.findall(r"[\w-]+", directive["selectors"]):
                if not is_noqa or selector.upper().startswith("TRN"):
                    yield Suppression(
                        selector,
                        _WHOLE_FILE if directive["file"] else line.rows,
                        self._document.span(start, end),
                        self._document,
                    )

    def next_break(self, first: int) -> int | None:
        return next((row for line in self._lines for row in line.breaks if row >= first), None)

    def added(self, row: int, reasons: dict[str, str]) -> Edit:
        text, codes = self._document.lines[row - 1], ", ".join(sorted(reasons))
        reason = "; ".join(filter(None, dict.fromkeys(reasons.values())))
        comments = (comment for line in self._lines for comment in line.comments if comment.start.row == row)
        own = next((_OWN.search(text, comment.start.column - 1) for comment in comments), None)
        if own and not own["file"] and not reason:
            at, content = own.end("selectors"), f", {codes}"
        else:
            at, content = len(text), f"  # trainlint: ignore[{codes}] {reason}".rstrip()
        return Edit(self._document.span(Position(row, at + 1), Position(row, at + 1)), content)
