"""Judges claims about a whole run: its labels, its batches, and whether it repeats."""

from __future__ import annotations

from trainlint.api import RunsDiffer, Span

from .data import ranks_alike
from .evidence import Evidence, Judgement
from .wording import operator_text


def misaligned(span: Span, evidence: Evidence) -> Judgement:
    alignments = [each for process in evidence.recording.processes for each in process["alignments"]]
    aheads = {each["ahead"] for each in alignments if evidence.is_at(each["stack"], [span])}
    if aheads == {1}:
        return Judgement("dismissed", "in this run the targets are the next tokens")
    if aheads:
        where = "equal the inputs" if 0 in aheads else "lie two tokens ahead of the inputs"
        return Judgement("confirmed", f"in real batches the targets {where}")
    if not evidence.sites([span]):
        return evidence.unreached()
    return Judgement("inconclusive", "the line ran, but its targets could not be matched to a causal model's inputs")


def workers_repeat(span: Span, evidence: Evidence) -> Judgement:
    for loader in (each for process in evidence.recording.processes for each in process["loaders"]):
        if loader["dataset_file"] == span.path:
            return Judgement("confirmed", f"{loader['workers']} workers gave the same batches")
    return Judgement("inconclusive", "no two workers were seen to give the same whole batches")


def ranks_repeat(evidence: Evidence) -> Judgement:
    if ranks_alike(evidence.recording):
        return Judgement("confirmed", "ranks fed the same batches to the same weights")
    return Judgement("inconclusive", "no two ranks were seen to feed the same batches to the same weights")


def runs_differ(claim: RunsDiffer, span: Span, evidence: Evidence) -> Judgement:
    if not evidence.divergence:
        return _without_divergence(evidence)
    roots = [root for root in evidence.divergence.roots if root.cause not in ("kernel", "other-rank", "control-flow")]
    causes = {root.cause for root in roots}
    if claim.loader and "data-order" in causes:
        return Judgement("confirmed", "the two runs saw their data in different orders")
    if any(evidence.is_at(root.where["stack"], [span]) for root in roots):
        return Judgement("confirmed", "this line gave other numbers in the second run")
    if causes and not (claim.loader or claim.draw):
        return Judgement("confirmed", "the two runs drew different random numbers")
    return Judgement("inconclusive", "the two runs differ, but this line could not be shown to be the cause")


def kernel_differs(evidence: Evidence) -> Judgement:
    if "cuda" not in evidence.recording.device:
        return Judgement("inconclusive", "only a CUDA device can show this")
    if not evidence.divergence:
        return _without_divergence(evidence)
    if kernel := next((root for root in evidence.divergence.roots if root.cause == "kernel"), None):
        return Judgement("confirmed", f"{operator_text(kernel.where)} gave different outputs for equal inputs")
    return Judgement("inconclusive", "the two runs parted for another reason first")


def _without_divergence(evidence: Evidence) -> Judgement:
    if evidence.compared:
        return Judgement("dismissed", "the two runs were identical")
    return Judgement("inconclusive", "only two whole runs can show this: pass --twice")
