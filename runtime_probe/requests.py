"""Turns each kind of claim into a request for its experiment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from trainlint.api import Fix, Precision, alignment, claims, operation_at

from . import numeric_requests, statement_slicer, switch_slicer
from .excerpt.assembly import excerpt
from .excerpt.plan import Plan
from .fixed import after_fix
from .numeric_requests import Request
from .plans import data, labels, loop, modules, order
from .program import CannotSlice
from .token_slicer import TokenSlicer
from .twins import with_fix

_PLANS: dict[type, Callable[[Any], Plan]] = {
    claims.LoopDeparts: loop.loop,
    claims.RunsDiffer: data.starts,
    claims.DataRepeats: data.repeats,
    claims.OrderVaries: order.order,
    claims.Unregistered: modules.registration,
    claims.DropsInEval: modules.dropout,
    claims.HalfStepFails: modules.half_step,
    claims.HidesTheAnswer: labels.prompt,
    claims.TrainsOnPadding: labels.padding,
}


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
        case claims.KernelDiffers():
            return {
                "experiment": "kernels",
                "kernel": claim.kernel.name,
                "slices": [switch_slicer.determinism_switches(claim.asked)],
            }
        case claims.Misbehaves():
            return {"experiment": "statement", "slices": [statement_slicer.misbehaves(claim)]}
    underflows = isinstance(claim, claims.LoopDeparts) and claim.aspect == "underflow"
    only = {"precisions": [Precision.AMP_FP16.value]} if underflows else {}
    return {"experiment": "scene", "slices": [_excerpt(claim, fix)], **only}


def _excerpt(claim: claims.Claim, fix: Fix | None) -> dict[str, Any]:
    plan = _PLANS[type(claim)](claim)
    sliced = excerpt(plan)
    with suppress(CannotSlice):
        if fix:
            project = next(iter(plan.watched.values())).scope.module.project
            sliced["fixed"] = excerpt(_PLANS[type(claim)](with_fix(claim, fix, project)))
    return sliced
