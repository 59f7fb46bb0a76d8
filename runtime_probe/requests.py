"""Turns each kind of claim into a request for its experiment."""

from __future__ import annotations

from collections.abc import Sequence

from trainlint import claims
from trainlint.analysis.operations import operation_at
from trainlint.analysis.tokens import alignment
from trainlint.findings import Fix
from trainlint.precision import Precision

from . import numeric_requests, run_slicer, statement_slicer
from .fixed import after_fix
from .loop_slicer import LoopSlicer
from .numeric_requests import Request
from .token_slicer import TokenSlicer


def request_for(claim: claims.Claim, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    return {"precisions": [precision.value for precision in precisions], **_experiment(claim, fix, precisions)}


def _experiment(claim: claims.Claim, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    match claim:
        case claims.Unstable() | claims.Singular() | claims.LosesPrecision():
            return numeric_requests.sweep(claim, fix, precisions)
        case claims.Overflows():
            return numeric_requests.overflow(claim, fix, precisions)
        case claims.Collides():
            return numeric_requests.collisions(claim, precisions)
        case claims.Stalls():
            return numeric_requests.stalling(claim, precisions)
        case claims.WrongGradient():
            return numeric_requests.gradient(claim, precisions)
        case claims.Misaligned():
            sliced = TokenSlicer().slice(claim.loss, claim.alignment)
            replacement = after_fix(claim.loss.value, fix) if fix else None
            if replacement and (fixed := operation_at(replacement)):
                sliced["fixed"] = TokenSlicer().slice(fixed, alignment(fixed))
            return {"experiment": "alignment", "slices": [sliced]}
        case claims.Miscounts():
            return {"experiment": "alignment", "slices": [TokenSlicer().slice_labels(claim)]}
        case claims.RunsDiffer():
            return {"experiment": "scene", "slices": [run_slicer.two_starts(claim)]}
        case claims.KernelDiffers():
            return {
                "experiment": "kernels",
                "kernel": claim.kernel.name,
                "slices": [run_slicer.determinism_switches(claim.asked)],
            }
        case claims.LoopDeparts():
            only = {"precisions": [Precision.AMP_FP16.value]} if claim.aspect == "underflow" else {}
            return {"experiment": "scene", "slices": [LoopSlicer(claim).slice()], **only}
        case claims.DataRepeats():
            return {"experiment": "scene", "slices": [statement_slicer.data_repeats(claim)]}
        case claims.OrderVaries():
            return {"experiment": "scene", "slices": [statement_slicer.order_varies(claim)]}
        case claims.Misbehaves():
            return {"experiment": "scene", "slices": [statement_slicer.misbehaves(claim)]}
