"""What a rule file is made of. See docs/adding-a-rule.md."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from trainlint.findings.claims import Claim
from trainlint.findings.file import File
from trainlint.findings.finding import Fix, Severity
from trainlint.graph.values import Value


@dataclass(frozen=True)
class Report:
    at: Value
    """If it lies in another file, the finding goes to the call in this file that leads there."""
    message: str
    related: Sequence[tuple[Value, str]] = ()
    fix: Fix | None = None
    claim: Claim | None = None
    severity: Severity | None = None
    """Where it differs from the rule's."""
    guarded: bool = False


Check = Callable[[File], Iterable[Report]]


@dataclass(frozen=True)
class Rule:
    check: Check
    severity: Severity
    default: bool


def number_text(number: float) -> str:
    """As people write it: `-1e9`."""
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{number:.3g}")


def rule(severity: Severity, default: bool = True) -> Callable[[Check], Rule]:
    return lambda check: Rule(check, severity, default)
