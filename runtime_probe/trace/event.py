"""Something that went wrong in the run, whether or not a rule flagged it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from trainlint.api import Related, Span

Kind = Literal["non-finite", "unshifted-labels", "double-shift", "divergence", "duplicate-batches"]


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
