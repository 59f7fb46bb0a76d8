"""Wording that several formats share."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from trainlint.findings.finding import Finding, Verdict
from trainlint.source.spans import Span

_UNPRINTABLE = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text with anything that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shown_path(path: str) -> str:
    """Relative to the working folder, where it lies in it."""
    return Path(path.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)).as_posix()


def location(span: Span, show: Callable[[str], str] = shown_path) -> str:
    cell = f"cell {span.cell}:" if span.cell else ""
    return f"{show(span.path)}:{cell}{span.start.row}:{span.start.column}"


def verdict_line(verdict: Verdict) -> str:
    return f"{verdict.outcome} on {verdict.device}: {verdict.reason}"


def message_with_verdict(finding: Finding, judge: str = "probe") -> str:
    return finding.message + (f" ({judge}: {verdict_line(finding.probe)})" if finding.probe else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def print_errors(errors: Iterable[str]) -> None:
    for error in dict.fromkeys(errors):
        print("trainlint:", *map(printable, error.splitlines()), sep="\n  ", file=sys.stderr)
