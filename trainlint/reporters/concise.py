"""One line for each finding."""

from collections.abc import Sequence
from typing import TextIO

from trainlint.findings.finding import Finding
from trainlint.reporters.text import location, message_with_verdict, printable
from trainlint.source.workspace import Workspace


def write(findings: Sequence[Finding], workspace: Workspace, stream: TextIO, judge: str = "probe") -> None:
    for finding in findings:
        line = f"{location(finding.span)}: {finding.code} {finding.name}: {message_with_verdict(finding, judge)}"
        print(printable(line), file=stream)
