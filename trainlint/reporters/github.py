"""Workflow commands, which GitHub Actions shows as annotations."""

from collections.abc import Sequence
from typing import TextIO

from trainlint.findings.finding import Finding
from trainlint.reporters.hosts import hosted_path
from trainlint.reporters.text import location, message_with_verdict, printable
from trainlint.source.workspace import Workspace

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def write(findings: Sequence[Finding], workspace: Workspace, stream: TextIO) -> None:
    for finding in findings:
        span = finding.span
        properties: dict[str, object] = {
            "title": f"trainlint {finding.code} {finding.name}",
            "file": hosted_path(span.path),
        }
        if span.cell is None:
            properties |= {"line": span.start.row, "endLine": span.end.row}
            if span.start.row == span.end.row:  # GitHub takes columns on a single line only.
                properties |= {"col": span.start.column, "endColumn": span.end.column}
        listed = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
        message = f"{location(span, hosted_path)}: {finding.code} {message_with_verdict(finding)}".translate(
            _IN_MESSAGE
        )
        print(
            printable(f"::{'notice' if finding.dismissed else finding.severity} {listed}::{message}"),
            file=stream,
        )
