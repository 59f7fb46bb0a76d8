"""SARIF 2.1.0, as GitHub code scanning reads it."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from trainlint import __version__
from trainlint.findings.finding import Finding
from trainlint.linting import registry
from trainlint.reporters.hosts import fingerprints, hosted_path, message_for_hosts
from trainlint.reporters.json import verdict_data
from trainlint.source.spans import Span
from trainlint.source.workspace import Workspace

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def write(findings: Sequence[Finding], workspace: Workspace, stream: TextIO, errors: Sequence[str]) -> None:
    codes = sorted({finding.code for finding in findings})
    results = [
        {
            **_result(finding),
            "ruleIndex": codes.index(finding.code),
            # GitHub reads only the first. Left to itself, it would give all of a notebook's findings the same one.
            "partialFingerprints": {"primaryLocationLineHash": fingerprint, "trainlint/v1": fingerprint},
        }
        for finding, fingerprint in zip(findings, fingerprints(findings, workspace), strict=True)
    ]
    driver = {
        "name": "trainlint",
        "version": __version__,
        "rules": [_rule(registry.entries()[code]) for code in codes],
    }
    invocation = {
        "executionSuccessful": not errors,
        "toolExecutionNotifications": [{"level": "error", "message": _message(each)} for each in dict.fromkeys(errors)],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    print(json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2), file=stream)


def _rule(entry: registry.Entry) -> dict[str, Any]:
    return {
        "id": entry.code,
        "name": entry.name,
        "shortDescription": {"text": entry.summary},
        "fullDescription": {"text": " ".join(entry.documentation.split("\n\n")[1].split())[:1024]},
        "help": {"text": entry.documentation, "markdown": entry.documentation},
        "defaultConfiguration": {"level": entry.rule.severity},
    }


def _result(finding: Finding) -> dict[str, Any]:
    result = {
        "ruleId": finding.code,
        "level": "note" if finding.dismissed else finding.severity,
        "message": _message(message_for_hosts(finding)),
        "locations": [_location(finding.span)],
        "relatedLocations": [
            {"id": number, **_location(span), "message": _message(text)}
            for number, (span, text) in enumerate(finding.related, 1)
        ],
    }
    if finding.probe:
        result["properties"] = {"probe": verdict_data(finding.probe)}
    return result


def _message(text: str) -> dict[str, str]:
    # Braces would be read as placeholders, and `[...](...)` as a link.
    return {"text": re.sub(r"\[([^\]]*)\]\(", r"\\[\1\\](", text).replace("{", "{{").replace("}", "}}")}


def _location(span: Span) -> dict[str, Any]:
    path = hosted_path(span.path)
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    region = {
        "startLine": span.start.row,
        "startColumn": span.start.column,
        "endLine": span.end.row,
        "endColumn": span.end.column,
    }
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": 1} if span.cell else region,
        }
    }
