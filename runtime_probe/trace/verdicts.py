"""Picks the test for each kind of claim."""

from __future__ import annotations

from typing import cast

from trainlint.api import Finding, Value, claims, resolve, span_of, spelling

from . import numeric_verdicts, order_verdicts, run_verdicts
from .event import Kind
from .evidence import Evidence, Judgement
from .loop_verdicts import at, by_check, of_a_stray


def judge(finding: Finding, claim: claims.Claim | None, evidence: Evidence) -> Judgement:
    expression = numeric_verdicts.Expression(finding, getattr(claim, "result", None), _subject(claim), evidence)
    match claim:
        case claims.WrongLoss():
            return expression.wrong_loss()
        case claims.Unstable():
            return expression.unstable([claim.operand])
        case claims.Singular():
            return expression.unstable(claim.operands)
        case claims.LosesPrecision():
            return expression.in_half(claim.operand)
        case claims.Stalls():
            return expression.in_half(claim.accumulator)
        case claims.Collides():
            return expression.collides(claim.positions)
        case claims.Overflows():
            return expression.overflows(claim)
        case claims.HalfStepFails():
            return numeric_verdicts.half_updates(evidence)
        case claims.Misaligned() | claims.Miscounts(shift=1 | 2):
            return run_verdicts.misaligned(finding.span, evidence)
        case claims.DataRepeats(across="iterable" | "workers"):
            return run_verdicts.workers_repeat(finding.span, evidence)
        case claims.DataRepeats(across="loader ranks"):
            return run_verdicts.ranks_repeat(evidence)
        case claims.RunsDiffer():
            return run_verdicts.runs_differ(claim, finding.span, evidence)
        case claims.KernelDiffers():
            return run_verdicts.kernel_differs(evidence)
        case claims.LoopDeparts(aspect="stale"):
            return by_check("stale-gradients", at([finding.span]), evidence, can_dismiss=_has_run(claim, evidence))
        case claims.LoopDeparts(aspect="modes"):
            places = [span_of(site) for each in claim.effects for site in each.value.call_chain()]
            places += [span_of(region.head) for each in claim.effects for region in each.value.regions()]
            return by_check("wrong-mode", at(places), evidence)
        case claims.LoopDeparts() if judgement := order_verdicts.order(claim, evidence):
            return judgement
        case claims.DropsInEval():
            return order_verdicts.drops_in_eval(finding.span, evidence)
        case claims.ReplicasDrift():
            return by_check("replica-drift", lambda _: True, evidence)
        case claims.RanksPart():
            return by_check("collective-mismatch", lambda _: True, evidence)
        case claims.Unregistered():
            return by_check("not-optimized", of_a_stray(spelling(resolve(claim.layer))), evidence)
        case claims.ShowsInARun():
            return by_check(cast("Kind", claim.check), lambda _: True, evidence)
    return expression.untested()


def _subject(claim: claims.Claim | None) -> Value | None:
    """The value whose dtype decides."""
    match claim:
        case claims.Unstable() | claims.LosesPrecision():
            return claim.operand
        case claims.Collides():
            return claim.positions
        case claims.Overflows():
            return claim.path[-1].value if claim.path else claim.fill.operation.value
    return None


def _has_run(claim: claims.LoopDeparts, evidence: Evidence) -> bool:
    return bool(evidence.sites([span_of(claim.effects[-1].value)]))
