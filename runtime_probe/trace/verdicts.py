"""Judges a finding's claim by what the run did at its lines."""

from __future__ import annotations

import re
from dataclasses import dataclass

from trainlint.analysis.values import Value
from trainlint.claims import Claim, KernelDiffers, Misaligned, Overflows, RunsDiffer, Unstable
from trainlint.findings import Finding, Outcome, Span
from trainlint.knowledge.dtypes import FLOATS
from trainlint.reporters.text import counted
from trainlint.rewrite import span_of

from .agent.messages import Site, Stack
from .comparison import Divergence
from .limits import Gauge, gauges
from .recording import Recording
from .spans import Spans
from .wording import dtype_text, operator_text

NUMERIC_ERROR = re.compile("overflow|autocast|between 0 and 1")
Judgement = tuple[Outcome, str, list[Gauge]]


@dataclass(frozen=True)
class Judge:
    recording: Recording
    spans: Spans
    compared: bool
    divergence: Divergence | None

    def judge(self, finding: Finding, claim: Claim | None) -> Judgement:
        places = [finding.span, *(span for span, _ in finding.related)]
        match claim:
            case Unstable():
                return self._unstable(self._sites(places), self._sites([finding.span]))
            case Overflows():
                return self._overflows(finding, claim)
            case Misaligned():
                return self._misaligned(finding.span)
            case RunsDiffer():
                return self._runs_differ(claim)
            case KernelDiffers():
                return self._kernel_differs()
        sites = self._sites([finding.span])
        seen = _failure(sites) or ("the line ran" if sites else "no watched tensor operation ran on this line")
        return "inconclusive", f"{seen}; the tensors of a run cannot settle this finding", gauges(_forward(sites))

    def _unstable(self, sites: list[Site], own: list[Site]) -> Judgement:
        if not own:
            return self._unreached()
        measured = gauges(_forward(sites))
        if failure := _failure(sites) or _swamped(sites):
            return "confirmed", failure, measured
        beyond = ", though it has passed its limit" * any(gauge.distance <= 0 for gauge in measured)
        return "inconclusive", f"{self._not_yet()}{beyond}", measured

    def _overflows(self, finding: Finding, claim: Overflows) -> Judgement:
        own = self._sites([finding.span])
        if not own:
            return self._unreached()
        constant = max(claim.fill.amounts(), key=abs)
        steps: list[Value] = [claim.fill.operation.value, *(use.operation.value for use in claim.path)]
        path = _forward(self._sites([span_of(step) for step in steps]))
        dtypes = [dtype for dtype in FLOATS if any((site["dtype"] or site["input_dtype"]) == dtype for site in path)]
        measured = [
            Gauge("constant", dtype, constant, constant, FLOATS[dtype].max * (1 if constant > 0 else -1), constant > 0)
            for dtype in dtypes[:1]
        ]
        if failure := _failure(own):
            return "confirmed", failure, measured
        if measured and measured[0].distance >= 0 and "compiled" not in self.recording.unseen:
            return "dismissed", f"in this run the constant stays in {dtype_text(dtypes[0])}, which holds it", measured
        return "inconclusive", self._not_yet(), measured

    def _misaligned(self, span: Span) -> Judgement:
        alignments = [each for process in self.recording.processes for each in process["alignments"]]
        aheads = {each["ahead"] for each in alignments if self._at(each["stack"], [span])}
        if aheads == {1}:
            return "dismissed", "in this run the targets are the next tokens", []
        if aheads:
            where = "equal the inputs" if 0 in aheads else "lie two tokens ahead of the inputs"
            return "confirmed", f"in real batches the targets {where}", []
        if not self._sites([span]):
            return self._unreached()
        return "inconclusive", "the line ran, but its targets could not be matched to a causal model's inputs", []

    def _runs_differ(self, claim: RunsDiffer) -> Judgement:
        if not self.compared:
            return "inconclusive", "only two runs can show this: pass --twice", []
        if not self.divergence:
            return "dismissed", "the two runs were identical", []
        causes = {root.cause for root in self.divergence.roots} - {"kernel", "other-rank", "control-flow"}
        if "data-order" in causes:
            return "confirmed", "the two runs saw their data in different orders", []
        if causes and claim.loader is None:
            return "confirmed", "the two runs drew different random numbers", []
        return "inconclusive", "the two runs parted for another reason first", []

    def _kernel_differs(self) -> Judgement:
        if "cuda" not in self.recording.device:
            return "inconclusive", "only a CUDA device can show this", []
        if not self.compared:
            return "inconclusive", "only two runs can show this: pass --twice", []
        if not self.divergence:
            return "dismissed", "the two runs were identical", []
        if kernel := next((root for root in self.divergence.roots if root.cause == "kernel"), None):
            return "confirmed", f"{operator_text(kernel.where)} gave different outputs for equal inputs", []
        return "inconclusive", "the two runs parted for another reason first", []

    def _unreached(self) -> Judgement:
        hidden = ", unless in compiled code or a thread, which are not watched" * bool(self.recording.unseen)
        return "inconclusive", f"never reached in this run{hidden}", []

    def _not_yet(self) -> str:
        return f"reached, and has not failed yet in {counted(self.recording.steps, 'step')}"

    def _sites(self, places: list[Span]) -> list[Site]:
        return [site for each in self.recording.processes for site in each["sites"] if self._at(site["stack"], places)]

    def _at(self, stack: Stack, places: list[Span]) -> bool:
        return any(self.spans.passes_through(stack, place) for place in places)


def _forward(sites: list[Site]) -> list[Site]:
    return [site for site in sites if not site["node"]]


def _failure(sites: list[Site]) -> str | None:
    for site in sites:
        if site["error"] and NUMERIC_ERROR.search(site["error"]):
            return f"{operator_text(site)} raised: {site['error']}"
    if steps := [site["harmed"] for site in sites if site["harmed"]]:
        return f"a non-finite value from here reached the loss or a gradient in step {min(steps)}"
    if steps := [site["non_finite"] for site in sites if site["non_finite"]]:
        return f"it went non-finite in step {min(steps)}, though that has not reached the loss"
    return None


def _swamped(sites: list[Site]) -> str | None:
    """An epsilon keeps a logarithm finite, and makes it wrong, once the probability is smaller than it."""
    names = {site["operator"] for site in sites}
    probabilities = [site["range"][0] for site in _forward(sites) if site["operator"] in ("sigmoid", "_softmax")]
    operands = [site["input_range"][0] for site in _forward(sites) if site["operator"] == "log"]
    if probabilities and operands and "rsub" not in names and 2 * min(probabilities) < min(operands) < 1e-3:
        return "the epsilon outweighed a probability, which took the gradient from its sample"
    return None
