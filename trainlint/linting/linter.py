"""Runs the rules on one file."""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from trainlint.facts.precisions import precisions_in_use
from trainlint.findings.claims import Claim
from trainlint.findings.file import File
from trainlint.findings.finding import UNREADABLE, UNUSED_SUPPRESSION, Finding, Related
from trainlint.findings.report import Report
from trainlint.findings.rewrite.edits import span_of
from trainlint.findings.suppressions import Suppressions
from trainlint.graph.project import Project
from trainlint.graph.values import Value
from trainlint.library.precision import EVERY_PRECISION, Precision
from trainlint.linting import registry
from trainlint.linting.settings import Settings
from trainlint.source.document import Document
from trainlint.source.errors import Unreadable
from trainlint.source.spans import Position, Span
from trainlint.source.workspace import Reads, Workspace

RECURSION_LIMIT = 8000
MAX_SHARED_CHARACTERS = 12_000_000
_TOP = Position(1, 1)


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    reads: Reads = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """Faults of trainlint's own. A file that has any is not known to be clean."""
    claims: dict[tuple[str, Span], Claim] = field(default_factory=dict)
    """By code and span. They hold the analysis, so they stay in this process."""
    precisions: dict[tuple[str, Span], Callable[[], Sequence[Precision]]] = field(default_factory=dict)
    """Likewise: those in which the probe tries the claim."""
    is_complete: bool = True
    """Whether every rule saw all of the file. The findings do not tell where TRN001 is ignored."""

    def add_fault(self, path: str, where: str) -> None:
        """For the exception that is being handled. It is a finding too, so that no report shows the file as clean."""
        self.errors.append(f"internal error {where} on {path}\n{traceback.format_exc(limit=-4)}")
        self.findings.append(unchecked(path, f"internal error {where}, so the file is not fully checked"))
        self.is_complete = False


def lint(path: str, workspace: Workspace, settings: Settings, project: Project | None = None) -> Result:
    """A project that has served other files with the same workspace and settings saves time, and changes nothing."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    project = project or Project(workspace, settings.excludes)
    project.start_file()
    result = Result()
    codes = settings.codes(path)
    refusals = []
    try:
        main = project.open(path)
        document, found = main.document, []
        for module in [main, *(project.open(each.path) for each in document.written)]:
            file = File(module, settings.precisions or EVERY_PRECISION)
            found += [finding for code in codes for finding in _apply(registry.entries()[code], file, settings, result)]
        result.findings += _unsuppressed(document, found, codes)
        refusals = [_unreadable_cell(path, number, error) for number, error in document.unreadable_cells.items()]
    except Unreadable as refusal:
        refusals = [_unreadable(path, workspace, refusal)]
    except Exception:
        result.add_fault(path, "in the analysis")
    result.reads = project.finish_file()
    result.is_complete &= not refusals
    result.findings += refusals if UNREADABLE in codes else []
    result.findings = sorted(dict.fromkeys(result.findings), key=lambda finding: finding.order)
    return result


class Series:
    """Lints files in turn. They share what the index says of their project, until it grows too large."""

    def __init__(self) -> None:
        self._project: Project | None = None
        self._excludes: object = None

    def lint(self, path: str, workspace: Workspace, settings: Settings) -> Result:
        """Without the claims, which hold the analysis."""
        if self._project and self._project.size > MAX_SHARED_CHARACTERS:
            self._project = None
            gc.collect()
        if not self._project or self._excludes != settings.exclusion:
            self._project, self._excludes = Project(workspace, settings.excludes), settings.exclusion
        elif self._project.workspace is not workspace:
            self._project.move_to(workspace)
        result = replace(lint(path, workspace, settings, self._project), claims={}, precisions={})
        self._project.forget_values()
        return result


def _apply(entry: registry.Entry, file: File, settings: Settings, result: Result) -> Iterable[Finding]:
    found: dict[Span, Finding] = {}
    is_inferred = not (settings.precisions or entry.rule.in_every_precision)
    try:
        for report in entry.rule.check(file):
            if not (finding := _finding(entry, report, file)):
                continue
            in_use = partial(_precisions_for, report, file, is_inferred)
            if report.precisions is not None and set(report.precisions).isdisjoint(in_use()):
                finding = replace(finding, dormant=True)
            elif report.precisions and not settings.precisions and entry.rule.in_every_precision:
                finding = _with_a_word_on_precision(finding, report)
            if finding.span not in found or (found[finding.span].is_hidden and not finding.is_hidden):
                found[finding.span] = finding
                if report.claim:
                    result.claims[entry.code, finding.span] = report.claim
                    result.precisions[entry.code, finding.span] = in_use
    except Unreadable:
        raise
    except Exception:
        result.add_fault(file.module.document.saved_in, f"in {entry.code}")
    return found.values()


def _with_a_word_on_precision(finding: Finding, report: Report) -> Finding:
    in_use = precisions_in_use(report.at)
    if set(report.precisions or ()).isdisjoint(in_use):
        listed = " and ".join(each.value for each in in_use)
        return replace(finding, message=f"{finding.message} (so far, the project runs this only in {listed})")
    return finding


def _precisions_for(report: Report, file: File, is_inferred: bool) -> Sequence[Precision]:
    return precisions_in_use(report.at) if is_inferred else file.precisions


def _finding(entry: registry.Entry, report: Report, file: File) -> Finding | None:
    site = next((site for site in report.at.call_chain() if site.scope.module is file.module), None)
    *_, start = report.at.call_chain()
    if site is None and start.scope.function:  # Without a function, it is code that the script's imports run.
        return None
    notes: list[tuple[Value | Span, str]] = [*report.related, (report.at, "it happens here")]
    document = file.module.document
    span = span_of(site) if site else document.span(_TOP, _TOP)
    places = ((at if isinstance(at, Span) else span_of(at), text) for at, text in reversed(notes))
    related = {where: Related(where, text) for where, text in places if not _within(where, span)}
    fix = report.fix if report.fix and document.can_take(report.fix.edits) else None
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


def _unsuppressed(document: Document, findings: list[Finding], codes: list[str]) -> Iterator[Finding]:
    suppressions = Suppressions(document, registry.matching)
    if UNUSED_SUPPRESSION in codes:
        real = [finding for finding in findings if not finding.guarded]
        findings = findings + [
            _own_finding(UNUSED_SUPPRESSION, f"nothing here for `{unused.selector}` to suppress", unused.span)
            for unused in suppressions.unused(real, codes)
        ]
    return (finding for finding in findings if not suppressions.hide(finding))


def unchecked(path: str, cause: str) -> Finding:
    return _own_finding(UNREADABLE, cause, Span(path, None, _TOP, _TOP))


def _unreadable_cell(path: str, number: int | None, error: Unreadable) -> Finding:
    at = Position(error.row, error.column)
    return _own_finding(UNREADABLE, f"this cell is not checked: {error}", Span(path, number, at, at))


def _unreadable(path: str, workspace: Workspace, error: Unreadable) -> Finding:
    at = Position(max(error.row, 1), max(error.column, 1))
    document = workspace.readable(path)
    span = document.span(at, at) if document else Span(path, None, at, at)
    return _own_finding(UNREADABLE, str(error), span)


def _own_finding(code: str, message: str, span: Span) -> Finding:
    entry = registry.entries()[code]
    return Finding(code, entry.name, entry.rule.severity, message, span)
