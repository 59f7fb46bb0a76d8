"""Claims about which token a position is trained towards."""

from __future__ import annotations

from typing import Any

from trainlint.api import Fix, Misaligned, Miscounts, alignment, operation_at

from ..slice.fixed import after_fix
from ..slice.tokens import TokenSlicer


def misaligned(claim: Misaligned, fix: Fix | None) -> dict[str, Any]:
    sliced = TokenSlicer().slice(claim.loss, claim.alignment)
    replacement = after_fix(claim.loss.value, fix) if fix else None
    if replacement and (fixed := operation_at(replacement)):
        sliced["fixed"] = TokenSlicer().slice(fixed, alignment(fixed))
    return {"experiment": "alignment", "slices": [sliced]}


def miscounts(claim: Miscounts) -> dict[str, Any]:
    return {"experiment": "alignment", "slices": [TokenSlicer().slice_labels(claim)]}
