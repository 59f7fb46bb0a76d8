"""Lints the files that the run used, and gives each finding its verdict."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trainlint.api import OWN_CODES, Finding, Trial, Verdict
from trainlint.linting.checker import Checker
from trainlint.linting.progress import tracked
from trainlint.linting.selection import is_excluded

from .evidence import Evidence
from .limits import Gauge
from .recording import Recording
from .spans import is_installed
from .verdicts import judge
from .wording import dtype_text


@dataclass(frozen=True)
class Judged:
    finding: Finding
    verdict: Verdict
    gauges: Sequence[Gauge]

    def with_verdict(self, pictures: bool) -> Finding:
        trials = {
            dtype_text(gauge.dtype): Trial(self.verdict.outcome, f"{gauge.picture() * pictures} {gauge.text()}".strip())
            for gauge in self.gauges
        }
        return replace(self.finding, probe=replace(self.verdict, precisions=trials))


def judged_findings(words: Sequence[str], evidence: Evidence, checker: Checker, errors: list[str]) -> Iterator[Judged]:
    """A finding that looks guarded, or lies outside the project, is listed only if it failed."""
    own = _project_files(words, evidence.recording, checker)
    paths = sorted(own | _failing_files(evidence.recording))
    for path in tracked(paths, len(paths), "Linting"):
        result = checker.lint(path)
        errors += result.errors
        for finding in result.findings:
            if finding.code in OWN_CODES:
                continue
            outcome, reason, gauges = judge(finding, result.claims.get((finding.code, finding.span)), evidence)
            if outcome == "confirmed" or (path in own and not finding.is_hidden):
                yield Judged(finding, Verdict(outcome, evidence.recording.device, reason), gauges)


def _project_files(words: Sequence[str], recording: Recording, checker: Checker) -> set[str]:
    named = {os.path.abspath(word) for word in words if word.endswith((".py", ".ipynb")) and os.path.isfile(word)}
    folders = {os.getcwd(), *map(os.path.dirname, named)}
    roots = tuple(os.path.join(checker.workspace.project_root(folder) or folder, "") for folder in folders)
    imported = {path for process in recording.processes for path in process["files"] if path.startswith(roots)}
    return named | {path for path in imported if not (is_installed(path) or is_excluded(path, checker.configuration))}


def _failing_files(recording: Recording) -> set[str]:
    sites = (site for process in recording.processes for site in process["sites"])
    frames = (frame for site in sites if site["harmed"] or site["error"] for frame in site["stack"][:1])
    return {path for path, *_ in frames if os.path.isfile(path)}
