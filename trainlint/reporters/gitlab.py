"""GitLab's code quality report."""

import json
from collections.abc import Sequence
from typing import TextIO

from trainlint.findings.finding import Finding
from trainlint.reporters.hosts import fingerprints, hosted_path, message_for_hosts
from trainlint.source.workspace import Workspace

SEVERITIES = {"error": "critical", "warning": "major"}


def write(findings: Sequence[Finding], workspace: Workspace, stream: TextIO) -> None:
    issues = [
        {
            "description": f"{finding.code}: {message_for_hosts(finding)}",
            "check_name": finding.name,
            "fingerprint": fingerprint,
            "severity": "info" if finding.dismissed else SEVERITIES[finding.severity],
            "location": {
                "path": hosted_path(finding.span.path),
                "lines": {"begin": 1 if finding.span.cell else finding.span.start.row},
            },
        }
        for finding, fingerprint in zip(findings, fingerprints(findings, workspace), strict=True)
    ]
    print(json.dumps(issues, indent=2), file=stream)
