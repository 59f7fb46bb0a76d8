"""What a rule file is made of. See docs/adding-a-rule.md."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from trainlint.findings.file import File
from trainlint.findings.finding import Severity
from trainlint.findings.report import Report

Check = Callable[[File], Iterable[Report]]


@dataclass(frozen=True)
class Rule:
    check: Check
    severity: Severity
    default: bool
    in_every_precision: bool = False
    """Whether it holds, and is probed, whichever precisions the project is seen to use."""


def rule(severity: Severity, default: bool = True, in_every_precision: bool = False) -> Callable[[Check], Rule]:
    return lambda check: Rule(check, severity, default, in_every_precision)
