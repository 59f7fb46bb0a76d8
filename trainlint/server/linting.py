"""Keeps the findings of each open buffer, and lints one again only when something it depends on has changed."""

from __future__ import annotations

from dataclasses import dataclass, field

from trainlint.findings.finding import UNREADABLE, Finding
from trainlint.linting.checker import Checker
from trainlint.linting.config import Configuration
from trainlint.linting.linter import Result, Series
from trainlint.linting.selection import is_excluded
from trainlint.server.buffers import Buffer, Buffers
from trainlint.server.carry import carried
from trainlint.source.document import Document
from trainlint.source.errors import UsageError
from trainlint.source.workspace import Reads, Workspace


@dataclass
class Report:
    document: Document
    findings: list[Finding] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why findings may be missing: a broken configuration, or a fault of trainlint's own."""
    reads: Reads = field(default_factory=dict)
    conditions: object = None
    """All that bears on the findings, besides `document` and `reads`."""


class Linting:
    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self._reports: dict[str, Report] = {}
        self._last_parsed: dict[str, Document] = {}
        self._series = Series()
        self.forget_disk()

    def forget_disk(self) -> None:
        """Between calls the disk is read only once, so that a keystroke does not search the project again."""
        self._configuration = Configuration()
        self._disk = Workspace()

    def checker(self) -> Checker:
        """Sees a half-typed buffer as it last parsed, or the findings of the files that use it would flicker."""
        buffers = self._buffers.by_path
        self._reports = {path: report for path, report in self._reports.items() if path in buffers}
        self._last_parsed = {path: document for path, document in self._last_parsed.items() if path in buffers}
        self._last_parsed |= {path: buffer.document for path, buffer in buffers.items() if buffer.parses}
        workspace = self._disk
        for document in self._last_parsed.values():
            workspace = workspace.with_overlay(document)
        return Checker(self._configuration, workspace)

    def report(self, buffer: Buffer) -> Report:
        path = buffer.document.path
        try:
            report = self._current(buffer, self.checker())
        except UsageError as error:
            report = Report(buffer.document, problems=[str(error)])
        except Exception:
            failed = Result()
            failed.add_fault(path, "in the server")
            report = Report(buffer.document, failed.findings, failed.errors)
        self._reports[path] = report
        return report

    def _current(self, buffer: Buffer, checker: Checker) -> Report:
        document, path = buffer.document, buffer.document.path
        if is_excluded(path, checker.configuration):
            return Report(document)
        settings = checker.configuration.for_file(path)
        workspace = checker.workspace.with_overlay(document)
        # A syntax error is news in a saved file, and noise between two keystrokes.
        should_lint = buffer.parses or buffer.is_saved
        conditions = settings.cache_key(path), settings.baseline and workspace.digest(settings.baseline), should_lint
        old = self._reports.get(path) or Report(document)
        if old.document is document and old.conditions == conditions and workspace.is_current(old.reads):
            return old
        report = Report(document, conditions=conditions)
        if not buffer.parses and (kept := [each for each in old.findings if each.code != UNREADABLE]):
            report.findings += carried(kept, old.document, document)
        if should_lint:
            result = self._series.lint(path, workspace, settings)
            new = checker.beyond_baseline(path, result.findings, workspace)
            report.findings += [finding for finding in new if not finding.is_hidden]
            report.problems, report.reads = result.errors, result.reads
        return report
