"""Findings as plain data: what the cache stores and every reporter reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from trainlint.source.spans import Edit, Position, Span

UNREADABLE, UNUSED_SUPPRESSION = "TRN001", "TRN002"

OWN_CODES = (UNREADABLE, UNUSED_SUPPRESSION)
"""The engine reports these itself. They are about the file, and say nothing of what its code does."""

Severity = Literal["error", "warning"]
Outcome = Literal["confirmed", "dismissed", "inconclusive"]


class Related(NamedTuple):
    span: Span
    message: str


class Fix(NamedTuple):
    message: str
    safe: bool
    edits: tuple[Edit, ...]


class Trial(NamedTuple):
    """What the probe saw in one precision."""

    verdict: Outcome
    witness: str | None
    fix_holds: bool | None = None


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    device: str
    reason: str
    precisions: dict[str, Trial] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    repro: str | None = None
    """A standalone script that shows a confirmed failure."""


@dataclass(frozen=True)
class Finding:
    code: str
    name: str
    severity: Severity
    message: str
    span: Span
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    guarded: bool = False
    """A bound or an upcast makes the line safe, as far as the analysis sees. Only the probe lists it."""
    dormant: bool = False
    """It bites only in precisions that the project is not seen to use. The summary counts it, and nothing lists it."""
    probe: Verdict | None = None

    @property
    def dismissed(self) -> bool:
        return self.probe is not None and self.probe.outcome == "dismissed"

    @property
    def is_hidden(self) -> bool:
        return self.guarded or self.dormant

    @property
    def order(self) -> tuple[str, int, Position, str]:
        return self.span.path, self.span.cell or 0, self.span.start, self.code

    def to_row(self) -> list[Any]:
        return [
            self.code,
            self.name,
            self.severity,
            self.message,
            self.span,
            self.related,
            self.fix,
            self.guarded,
            self.dormant,
        ]

    @classmethod
    def from_row(cls, row: list[Any]) -> Finding:
        """The inverse of `to_row`, after a trip through JSON."""
        code, name, severity, message, span, related, fix, guarded, dormant = row
        notes = tuple(Related(_span(where), text) for where, text in related)
        if fix:
            fix = Fix(fix[0], fix[1], tuple(Edit(_span(where), text) for where, text in fix[2]))
        return cls(code, name, severity, message, _span(span), notes, fix, guarded, dormant)


def _span(row: list[Any]) -> Span:
    path, cell, start, end = row
    return Span(path, cell, Position(*start), Position(*end))
