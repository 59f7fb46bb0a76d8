"""Turns each kind of claim into a request for its experiment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from trainlint.api import Fix, Precision, claims

from ..slice.excerpt.assembly import excerpt
from ..slice.excerpt.plan import Plan
from ..slice.excerpt.twins import with_fix
from ..slice.program import CannotSlice
from . import data, gradients, kernels, labels, loop, modules, numbers, order, ranks, splits, statement, tokens, wiring
from .numbers import Request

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
    claims.StoresATensor: wiring.stored_parameter,
    claims.ComesUpEmpty: wiring.exhausted,
    claims.SnapshotMoves: wiring.snapshot,
    claims.ParsesAsTrue: wiring.flag,
    claims.MissesTheHorizon: wiring.horizon,
    claims.SplitsOverlap: splits.overlap,
    claims.TransformStrays: splits.transform,
    claims.RanksPart: ranks.parted,
    claims.ReplicasDrift: ranks.drift,
}


def request_for(claim: claims.Claim, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    return {"precisions": [precision.value for precision in precisions], **_experiment(claim, fix, precisions)}


def _experiment(claim: claims.Claim, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    match claim:
        case claims.Unstable() | claims.Singular() | claims.LosesPrecision():
            return numbers.sweep(claim, fix, precisions)
        case claims.Overflows():
            return numbers.overflow(claim, fix, precisions)
        case claims.Collides():
            return numbers.collisions(claim, precisions)
        case claims.Stalls():
            return numbers.stalling(claim, precisions)
        case claims.WrongGradient():
            return gradients.gradient(claim, precisions)
        case claims.Misaligned():
            return tokens.misaligned(claim, fix)
        case claims.Miscounts():
            return tokens.miscounts(claim)
        case claims.KernelDiffers():
            return {
                "experiment": "kernels",
                "kernel": claim.kernel.name,
                "slices": [kernels.determinism_switches(claim.asked)],
            }
        case claims.Misbehaves():
            return {"experiment": "statement", "slices": [statement.misbehaves(claim)]}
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
