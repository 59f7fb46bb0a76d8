"""Something that went wrong in the run, whether or not a rule flagged it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from trainlint.api import Related, Span

Kind = Literal[
    "non-finite",
    "not-optimized",
    "no-gradient",
    "no-update",
    "learning-rate",
    "stale-gradients",
    "wrong-mode",
    "partial-load",
    "incomplete-resume",
    "broadcast",
    "sample-mixing",
    "token-targets",
    "sees-future",
    "unshifted-labels",
    "double-shift",
    "duplicate-batches",
    "replica-drift",
    "collective-mismatch",
    "half-overflow",
    "divergence",
]


@dataclass(frozen=True)
class Event:
    kind: Kind
    span: Span
    step: int
    rank: int
    message: str
    related: tuple[Related, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """Further keys of its JSON."""
