"""Names for findings that survive moved lines and reformatting."""

from __future__ import annotations

import hashlib
import re

from trainlint.findings.finding import Finding
from trainlint.source.document import Document

_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")


def stable_key(finding: Finding, document: Document | None) -> tuple[str, str, str]:
    return finding.code, _enclosing_definition(finding, document), _source_digest(finding, document)


def _source_digest(finding: Finding, document: Document | None) -> str:
    """Of the flagged code without its comments and layout. Baselines store this, so it must never change."""
    span = finding.span
    lines = document.cell_lines(span.cell)[span.start.row - 1 : span.end.row] if document else []
    if lines:
        lines[-1] = lines[-1][: span.end.column - 1]
        lines[0] = lines[0][span.start.column - 1 :]
    code = re.sub(r"#.*|[\s,()'\"\\]", "", "\n".join(lines))
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]


def _enclosing_definition(finding: Finding, document: Document | None) -> str:
    """Such as `Model.forward`, judged by indentation."""
    names: list[str] = []
    indent = None
    for line in reversed(document.cell_lines(finding.span.cell)[: finding.span.start.row] if document else []):
        width = len(line) - len(line.lstrip())
        if indent is None:
            indent = width
        elif width < indent and (definition := _DEFINITION.match(line)):
            names.insert(0, definition[1])
            indent = width
    return ".".join(names)
