"""The options that change files: `--fix`, `--diff`, `--add-ignore` and `--write-baseline`."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence

from trainlint.findings.baseline import Baseline
from trainlint.findings.finding import OWN_CODES, Finding
from trainlint.findings.fixes import Change, FixError, is_fixable, require_syntax
from trainlint.linting import registry
from trainlint.linting.checker import Checker
from trainlint.reporters.text import printable, shown_path
from trainlint.source.workspace import Workspace


def by_file(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    grouped: dict[str, list[Finding]] = {}
    for finding in findings:
        grouped.setdefault(finding.span.path, []).append(finding)
    return grouped


def _distinct_files(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """A file that is also reached through a link is changed once."""
    grouped = by_file(findings)
    return {path: grouped[path] for path in {os.path.realpath(path): path for path in grouped}.values()}


def fixes(findings: Sequence[Finding], checker: Checker, errors: list[str]) -> list[Change]:
    changes = []
    for path, found in _distinct_files(findings).items():
        unsafe = checker.configuration.for_file(path).unsafe_fixes
        if any(is_fixable(finding, unsafe) for finding in found):
            try:
                changes.append(checker.fixed(path, unsafe, spared=[finding for finding in found if finding.dismissed]))
            except FixError as error:
                errors.append(str(error))
    return changes


def ignores(findings: Sequence[Finding], checker: Checker, errors: list[str]) -> list[Change]:
    """Where the probe has run, only what it dismissed is suppressed, with its reason."""
    from trainlint.findings.suppressions import Suppressions

    wanted = (
        finding
        for finding in findings
        if finding.code not in OWN_CODES and (not finding.probe or (finding.dismissed and not finding.guarded))
    )
    changes = []
    for path, found in _distinct_files(wanted).items():
        document = checker.workspace.document(path)
        reasons = [
            (
                each,
                f"dismissed by the probe on {each.probe.device}: {each.probe.reason}" if each.probe else "",
            )
            for each in found
        ]
        if not (edits := Suppressions(document, registry.matching).edits_to_ignore(reasons)):
            continue
        edited = document.edited(edits)
        try:
            require_syntax(edited)
            changes.append(Change(edited, sum(edits.values())))
        except FixError as error:
            errors.append(str(error))
    return changes


def diff(changes: Sequence[Change], workspace: Workspace, escape: bool) -> Iterator[str]:
    from difflib import unified_diff

    for document, _ in changes:
        for before, after in zip(workspace.document(document.path).cells, document.cells, strict=True):
            name = printable(shown_path(document.path)) + (f":cell {after.number}" if after.number else "")
            old, new = (re.findall(r"[^\n]*\n|[^\n]+", cell.source) for cell in (before, after))
            for line in unified_diff(old, new, name, name):
                line += "" if line.endswith("\n") else "\n\\ No newline at end of file\n"
                yield ("".join(printable(part) + "\n" for part in re.split(r"\r?\n", line)[:-1]) if escape else line)


def write_baseline(
    name: str, paths: Sequence[str], findings: Sequence[Finding], incomplete: Container[str], checker: Checker
) -> int:
    """Entries for files and rules that this run did not cover are kept."""
    baseline = Baseline.read(name) if os.path.isfile(name) and os.path.getsize(name) else Baseline(name)
    grouped = by_file(finding for finding in findings if not finding.guarded)
    count = 0
    for path in paths:
        found, ran = grouped.get(path, []), checker.configuration.for_file(path).codes(path)
        document = checker.workspace.readable(path) if found else None
        count += baseline.update(path, found, document, ran, is_complete=path not in incomplete)
    baseline.write()
    return count
