"""What a rule yields. The linter makes a finding of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trainlint.findings.claims import Claim
from trainlint.findings.finding import Fix, Severity
from trainlint.graph.values import Value
from trainlint.library.precision import Precision
from trainlint.source.spans import Span


@dataclass(frozen=True)
class Report:
    at: Value
    """If it lies in another file, the finding goes to the call in this file that leads there."""
    message: str
    related: Sequence[tuple[Value | Span, str]] = ()
    """A span is a place in a configuration file or a launch script."""
    fix: Fix | None = None
    claim: Claim | None = None
    severity: Severity | None = None
    """Where it differs from the rule's."""
    guarded: bool = False
    precisions: Sequence[Precision] | None = None
    """Where it bites only in some, and matters only to a project that uses one of them."""


def number_text(number: float) -> str:
    """As people write it: `-1e9`."""
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{number:.3g}")
