"""Runs the rules on one file."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainlint import registry
from trainlint.analysis.file import File
from trainlint.analysis.project import Project
from trainlint.analysis.values import Value
from trainlint.claims import Claim
from trainlint.errors import Unreadable
from trainlint.findings import Finding, Position, Related, Span
from trainlint.rewrite import span_of
from trainlint.rule import Report
from trainlint.settings import Settings
from trainlint.suppressions import Suppressions
from trainlint.workspace import Reads, Workspace

RECURSION_LIMIT = 8000


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    reads: Reads = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """Faults of trainlint's own. A file that has any is not known to be clean."""
    claims: dict[tuple[str, Span], Claim] = field(default_factory=dict)
    """By code and span. They hold the analysis, so they stay in this process."""


def lint(path: str, workspace: Workspace, settings: Settings) -> Result:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    project = Project(workspace)
    result = Result(reads=project.reads)
    codes = settings.codes(path)
    try:
        file = File(project.open(path), settings.precisions)
        for code in codes:
            _apply(registry.entries()[code], file, result)
        result.findings = sorted(_unsuppressed(file, result.findings, codes), key=lambda finding: finding.order)
    except Unreadable as refusal:
        result.findings = [unreadable(path, workspace, refusal)] if registry.UNREADABLE in codes else []
    return result


def _apply(entry: registry.Entry, file: File, result: Result) -> None:
    found: dict[Span, Finding] = {}
    try:
        for report in entry.rule.check(file):
            finding = _finding(entry, report, file)
            if finding.span not in found or (found[finding.span].guarded and not finding.guarded):
                found[finding.span] = finding
                if report.claim:
                    result.claims[entry.code, finding.span] = report.claim
    except Unreadable:
        raise
    except Exception:
        result.errors.append(f"internal error in {entry.code} on {file.module.path}\n{traceback.format_exc(limit=-4)}")
    result.findings += found.values()


def _finding(entry: registry.Entry, report: Report, file: File) -> Finding:
    site = next((site for site in report.at.call_chain() if site.scope.module is file.module), None)
    notes: list[tuple[Value, str]] = [*report.related, (report.at, "it happens here")]
    span = span_of(site) if site else Span(file.module.path, None, Position(1, 1), Position(1, 1))
    related = {
        where: Related(where, text) for value, text in reversed(notes) if not _within(where := span_of(value), span)
    }
    fix = report.fix if report.fix and all(edit.span.path == span.path for edit in report.fix.edits) else None
    severity = report.severity or entry.rule.severity
    return Finding(
        entry.code,
        entry.name,
        severity,
        report.message,
        span,
        tuple(reversed(related.values())),
        fix,
        report.guarded,
    )


def _within(inner: Span, outer: Span) -> bool:
    return inner[:2] == outer[:2] and outer.start <= inner.start and inner.end <= outer.end


def _unsuppressed(file: File, findings: list[Finding], codes: list[str]) -> Iterator[Finding]:
    suppressions = Suppressions(file.module.document)
    if registry.UNUSED_SUPPRESSION in codes:
        real = [finding for finding in findings if not finding.guarded]
        findings = findings + [
            _own_finding(registry.UNUSED_SUPPRESSION, f"nothing here for `{unused.selector}` to suppress", unused.span)
            for unused in suppressions.unused(real, codes)
        ]
    return (finding for finding in findings if not suppressions.hide(finding))


def unreadable(path: str, workspace: Workspace, error: Unreadable) -> Finding:
    at = Position(max(error.row, 1), max(error.column, 1))
    document = workspace.readable(path)
    span = document.span(at, at) if document else Span(path, None, at, at)
    return _own_finding(registry.UNREADABLE, str(error), span)


def _own_finding(code: str, message: str, span: Span) -> Finding:
    entry = registry.entries()[code]
    return Finding(code, entry.name, entry.rule.severity, message, span)
