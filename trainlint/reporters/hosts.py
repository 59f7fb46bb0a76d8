"""What the formats for GitHub and GitLab share."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainlint.findings.finding import Finding
from trainlint.findings.fingerprints import stable_key
from trainlint.reporters.text import message_with_verdict, shown_path
from trainlint.source.repository import Repository
from trainlint.source.workspace import Workspace

_CHECKOUT_VARIABLES = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR")


def hosted_path(path: str) -> str:
    """Relative to the repository, wherever the command runs. The working folder's comes before a submodule."""
    repositories = map(Repository.around, (os.getcwd(), os.path.dirname(path)))
    # A checkout that was unpacked from an archive has no `.git`.
    roots = [*(each.root for each in repositories if each), *filter(None, map(os.environ.get, _CHECKOUT_VARIABLES))]
    root = next((root for root in roots if Path(path).is_relative_to(root)), None)
    return Path(path).relative_to(root).as_posix() if root else shown_path(path)


def message_for_hosts(finding: Finding) -> str:
    """For services that know no cells, and so get a notebook's finding on its first line."""
    span = finding.span
    return (f"cell {span.cell}, line {span.start.row}: " if span.cell else "") + message_with_verdict(finding)


def fingerprints(findings: Sequence[Finding], workspace: Workspace) -> Iterator[str]:
    """Distinct for each finding, and the same after its line has moved."""
    seen: Counter[object] = Counter()
    for finding in findings:
        key = hosted_path(finding.span.path), stable_key(finding, workspace.readable(finding.span.path))
        seen[key] += 1
        yield hashlib.sha256(ascii((key, seen[key])).encode()).hexdigest()[:32]
