"""One array. Outside scripts depend on its shape, which docs/output.md describes."""

import json
from collections.abc import Sequence
from typing import Any, TextIO

from trainlint.findings.finding import Finding, Fix, Related, Verdict
from trainlint.reporters.text import shown_path
from trainlint.source.spans import Span
from trainlint.source.workspace import Workspace


def write(findings: Sequence[Finding], workspace: Workspace, stream: TextIO) -> None:
    print(json.dumps([finding_data(finding) for finding in findings], indent=2), file=stream)


def finding_data(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "message": finding.message,
        **place_data(finding.span),
        "related": related_data(finding.related),
        "fix": _fix_data(finding.fix) if finding.fix else None,
        "probe": verdict_data(finding.probe) if finding.probe else None,
    }


def place_data(span: Span) -> dict[str, Any]:
    return {"filename": shown_path(span.path), **_range_data(span)}


def related_data(related: Sequence[Related]) -> list[dict[str, Any]]:
    return [{**place_data(span), "message": message} for span, message in related]


def _range_data(span: Span) -> dict[str, Any]:
    return {"cell": span.cell, "location": span.start._asdict(), "end_location": span.end._asdict()}


def _fix_data(fix: Fix) -> dict[str, Any]:
    edits = [{"content": content, **_range_data(span)} for span, content in fix.edits]
    return {"applicability": "safe" if fix.safe else "unsafe", "message": fix.message, "edits": edits}


def verdict_data(verdict: Verdict) -> dict[str, Any]:
    return {
        "verdict": verdict.outcome,
        "device": verdict.device,
        "reason": verdict.reason,
        "precisions": {name: trial._asdict() for name, trial in verdict.precisions.items()},
        "assumptions": verdict.assumptions,
    }
