"""Picks the test for each kind of claim."""

from __future__ import annotations

from trainlint.api import Finding, claims

from . import numeric_verdicts, run_verdicts
from .evidence import Evidence, Judgement


def judge(finding: Finding, claim: claims.Claim | None, evidence: Evidence) -> Judgement:
    expression = numeric_verdicts.Expression(finding, getattr(claim, "result", None), evidence)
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
    return expression.untested()
