"""Judges claims about an expression by the dtypes and values that its operators really saw."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from trainlint.api import AUTOCAST, FLOATS, HALVES, Finding, Overflows, Precision, Value, dtype, span_of
from trainlint.reporters.text import counted

from .agent.messages import UPDATE, Site
from .evidence import Evidence, Judgement, forward
from .limits import Gauge, gauges, result_gauges
from .wording import dtype_text, operator_text, range_text

NUMERIC_ERROR = re.compile("overflow|between 0 and 1")


class Expression:
    def __init__(self, finding: Finding, result: Value | None, subject: Value | None, evidence: Evidence) -> None:
        self._evidence = evidence
        self._places = [finding.span, *(span for span, _ in finding.related)]
        self._places += [span_of(result)] if result else []
        self._own = evidence.sites([finding.span])
        self._rehearsed: str | None = None
        """The half dtype that the expression would have, in a run in which it has another."""
        if evidence.precision and subject and (meant := dtype(subject, Precision(evidence.precision))) in HALVES:
            self._rehearsed = None if meant in _dtypes(self._own) else meant

    def untested(self) -> Judgement:
        if not self._own:
            return Judgement("inconclusive", "trace has no test for this finding")
        seen = _failure(self._own) or "the line ran"
        return Judgement("inconclusive", f"{seen}; trace has no test for this finding")

    def unstable(self, operands: Sequence[Value]) -> Judgement:
        """What goes wrong in computing the operands is not this expression's fault."""
        if not self._own:
            return self._evidence.unreached()
        inner = [span for span in map(span_of, operands) if span not in self._places]
        sites = self._evidence.sites(self._places, outside=inner)
        measured = gauges(self._as_rehearsed(forward(sites)))
        if failure := _failure(sites):
            return Judgement("confirmed", failure, measured)
        if epsilon := _swamping_epsilon(forward(sites)):
            measured = [replace(gauge, limit=math.log(epsilon)) for gauge in measured]
            return Judgement("confirmed", "the epsilon outweighed a probability, and took its gradient", measured)
        return self._not_yet(measured)

    def in_half(self, operand: Value) -> Judgement:
        judgement = self.unstable([operand])
        sites = self._evidence.sites([*self._places, span_of(operand)])
        dtypes = _dtypes(sites)
        # An exponential overflows in any dtype.
        ruled_out = dtypes and dtypes[0] not in HALVES and all(site["operator"] != "exp" for site in sites)
        if (
            self._own
            and ruled_out
            and not self._rehearsed
            and judgement.outcome != "confirmed"
            and not self._evidence.recording.unseen
        ):
            return Judgement("dismissed", f"in this run it is computed in {dtype_text(dtypes[0])}", judgement.gauges)
        return judgement

    def collides(self, positions: Value) -> Judgement:
        sites = self._as_rehearsed(forward(self._evidence.sites([*self._places, span_of(positions)])))
        measured = [
            Gauge("positions", each.dtype, each.low, each.high, 2 / FLOATS[each.dtype].eps, is_ceiling=True)
            for each in result_gauges([site for site in sites if site["operator"] in ("arange", "_to_copy")])
            if each.dtype in HALVES
        ]
        if any(gauge.distance < 0 for gauge in measured):
            return Judgement("confirmed", "positions ran past the integers that their dtype can tell apart", measured)
        return self._not_yet(measured) if measured else self.in_half(positions)

    def overflows(self, claim: Overflows) -> Judgement:
        if not self._own:
            return self._evidence.unreached()
        steps = [claim.fill.operation.value, *(use.operation.value for use in claim.path)]
        dtypes = _dtypes(forward(self._evidence.sites([span_of(step) for step in steps])))
        dtypes = [self._rehearsed] if self._rehearsed else dtypes
        constant = max(claim.fill.amounts(), key=abs, default=None)  # None where it is infinite on purpose.
        measured = []
        if constant and dtypes:
            limit = math.copysign(FLOATS[dtypes[0]].max, constant)
            measured = [Gauge("constant", dtypes[0], constant, constant, limit, is_ceiling=constant > 0)]
        if failure := _failure(self._own):
            return Judgement("confirmed", failure, measured)
        if constant and dtypes and measured[0].distance >= 0 and not self._evidence.recording.unseen:
            reason = f"in this run the constant stays in {dtype_text(dtypes[0])}, which holds it"
            return Judgement("dismissed", reason, measured)
        return self._not_yet(measured)

    def wrong_loss(self) -> Judgement:
        for site in forward(self._own):
            low, high = site["input_range"]
            if site["operator"].startswith("nll_loss") and high > 0:
                return Judgement("confirmed", f"the log-probabilities were {range_text(low, high)}")
            if site["operator"] in ("_log_softmax", "binary_cross_entropy_with_logits") and 0 <= low <= high <= 1:
                return Judgement("confirmed", f"the logits were {range_text(low, high)}, as probabilities are")
        return self.untested() if self._own else self._evidence.unreached()

    def _as_rehearsed(self, sites: list[Site]) -> list[Site]:
        half, is_mixed = self._rehearsed, str(self._evidence.precision).startswith("amp-")
        lifted = AUTOCAST["lifts"] | AUTOCAST["lifts_unless_told"] if is_mixed else frozenset()
        return [
            {**each, "dtype": each["dtype"] and half, "input_dtype": each["input_dtype"] and half}
            if half and each["operator"] not in lifted
            else each
            for each in sites
        ]

    def _not_yet(self, measured: Sequence[Gauge]) -> Judgement:
        if any(each.distance < 0 and each.dtype == self._rehearsed and each.subject != "constant" for each in measured):
            return Judgement("confirmed", f"its real values lie past the limit in {self._evidence.precision}", measured)
        steps = counted(self._evidence.recording.steps, "step")
        beyond = ", though it has passed its limit" * any(gauge.distance < 0 for gauge in measured)
        return Judgement("inconclusive", f"reached, and has not failed yet in {steps}{beyond}", measured)


def half_updates(evidence: Evidence) -> Judgement:
    updates = [site for each in evidence.recording.processes for site in each["sites"] if site["operator"] == UPDATE]
    in_fp16 = [site for site in updates if site["dtype"] == "float16"]
    if failure := _failure(in_fp16):
        return Judgement("confirmed", failure)
    if updates and not in_fp16:
        return Judgement("dismissed", "in this run no optimizer updates fp16 weights")
    return Judgement("inconclusive", "the updates have not failed yet" if updates else "no optimizer took a step")


def _dtypes(sites: Sequence[Site]) -> list[str]:
    """Narrowest first."""
    return [each for each in FLOATS if any(each in (site["dtype"], site["input_dtype"]) for site in sites)]


def _failure(sites: Sequence[Site]) -> str | None:
    for site in sites:
        if site["error"] and NUMERIC_ERROR.search(site["error"]):
            return f"{operator_text(site)} raised: {site['error']}"
    if steps := [site["harmed"] for site in sites if site["harmed"]]:
        return f"a non-finite value from here reached the loss, a gradient or a weight in step {min(steps)}"
    steps = [site["non_finite"] for site in sites if site["non_finite"]]
    # `where` is there to throw such values away.
    if steps and not any(site["operator"] == "where" and not site["non_finite"] for site in sites):
        return f"it went non-finite in step {min(steps)}, though that has not reached the loss"
    return None


def _swamping_epsilon(sites: Sequence[Site]) -> float | None:
    """An epsilon keeps a logarithm finite, and makes it wrong, once the probability is smaller than it."""
    probabilities = [site["range"][0] for site in sites if site["operator"] == "sigmoid"]
    operands = [site["input_range"][0] for site in sites if site["operator"] == "log"]
    from_one = any(site["operator"] == "rsub" for site in sites)
    if probabilities and operands and not from_one and 2 * min(probabilities) < min(operands) < 1e-3:
        return min(operands)
    return None
