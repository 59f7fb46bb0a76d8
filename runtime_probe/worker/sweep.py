"""Searches for an input on which a slice departs from its reference.

The flat slice comes first, as it tries every value at once. Its shaped twin then says which of those
the code can reach.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from .comparison import REASONS, UNDEFINED, Inputs, Judge, Outcome
from .inputs import TENSOR_ROLES, long_rows, sweeps
from .machine import Machine
from .shaped_sweep import Reach, ShapedSweep
from .slices import NO_FIT, Request, Slice, Trial, first_line

EPSILONS = (1e-3, 1e-12)
"""The ends of the range in which an unknown epsilon is taken to lie."""
_BANNED = "it raises under autocast"
_ONLY_WHEN_FREE = "it fails where its inputs are free of each other, and no failure was found with their real layout"


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    ends = [sliced.with_epsilon(each) for each in EPSILONS] if sliced.has_unknown_epsilon else [sliced]
    first, *others = (_in_both_cuts(Judge(each, request, precision, machine)) for each in ends)
    if any(each.verdict != first.verdict for each in others):
        first = Trial("inconclusive", None, "it depends on an epsilon that is set elsewhere")
    return first


def _in_both_cuts(judge: Judge) -> Trial:
    flat, twin = _flat(judge), judge.sliced.shaped
    # Free inputs cover any layout, unless the slice had to pick an axis or to trust a bound that holds along only one.
    trusts_a_bound = any(
        math.isfinite(each[end]) for each in judge.sliced.with_role("values") for end in ("low", "high")
    )
    vetted = judge.sliced.vetted(flat)
    is_settled = vetted.verdict == "dismissed" and not (trusts_a_bound or judge.sliced.facts["rowwise"])
    if is_settled or flat.reason == _BANNED:
        return flat
    if twin is None:
        return vetted
    search = ShapedSweep(replace(judge, sliced=twin, is_shaped=True))
    try:
        shaped = search.run()
    except Exception:
        if vetted.verdict == "dismissed":
            vetted = Trial("inconclusive", None, "it is right along one axis, but the code's own layout did not run")
        return vetted._replace(assumptions=[*(flat.assumptions or judge.sliced.assumptions), NO_FIT])
    if shaped.verdict == "confirmed":
        return twin.vetted(shaped)
    if flat.verdict != "confirmed":
        return shaped if vetted.verdict == "dismissed" else vetted
    if vetted is flat and not judge.sliced.facts["rowwise"] and _tensors(judge.sliced) == _tensors(twin):
        return flat  # It has freed nothing that the code computes.
    if doubt := twin.doubts.get("reach"):
        return Trial("inconclusive", None, f"{_ONLY_WHEN_FREE}, where {doubt}", assumptions=shaped.assumptions)
    # All set and all clear are among the masks that were tried, so a count of them has shown both its ends.
    if search.has_only_masks and _flat(judge, search.operand.widened()).verdict != "confirmed":
        return shaped
    return _within_reach(judge, search, shaped)


def _tensors(sliced: Slice) -> list[str]:
    return sorted(each["label"] for each in sliced.with_role(*TENSOR_ROLES))


def _within_reach(judge: Judge, search: ShapedSweep, shaped: Trial) -> Trial:
    """The shaped search can step over a narrow failure, so the flat one tries every value in the ranges that it saw."""

    def bounded(ends: Callable[[Reach], tuple[float, float]]) -> Judge:
        reached = {name: ends(each) for name, each in search.cuts.items() if each.low <= each.high}
        return replace(judge, sliced=judge.sliced.with_bounds(reached))

    if judge.sliced.vetted(_flat(bounded(Reach.stretched), (-math.inf, math.inf))).verdict == "dismissed":
        return shaped
    # With 0, which a square or an absolute value touches between any two inputs that were tried.
    low, high = search.operand.widened() if search.operand.low < search.operand.high else (-math.inf, math.inf)
    # A range says which values an element can take, and not which of them can share a row.
    if not judge.sliced.facts["rowwise"]:
        within = _flat(bounded(Reach.widened), (min(low, 0), max(high, 0)))
        if within.verdict == "confirmed" and judge.sliced.shaped:
            return judge.sliced.shaped.vetted(within)
    return Trial("inconclusive", None, _ONLY_WHEN_FREE, assumptions=shaped.assumptions)


def _flat(judge: Judge, reach: tuple[float, float] | None = None) -> Trial:
    compared, is_undefined, incidental, length = False, False, None, 0
    for inputs in _candidates(judge, with_long_rows=reach is None):
        try:
            outcome = judge.compare(inputs)
        except RuntimeError as error:
            if "unsafe to autocast" not in str(error):
                raise
            return Trial("confirmed", first_line(error), _BANNED)
        compared |= bool(outcome.usable.any())
        is_undefined |= outcome.is_undefined
        length = max([1, *(each.size(-1) for each in inputs.values() if getattr(each, "ndim", 0) == 2)])
        operand, failing = outcome.operand.detach().double(), outcome.failing
        if reach:
            failing &= ((reach[0] <= operand) & (operand <= reach[1])).all(-1)
        if failing.any():
            benign = next(sweeps(judge.sliced, "fp32", judge.machine.device, ordinary=True))
            trial = judge.confirmation(outcome, _mildest(judge, outcome, failing), benign)
            trial = _with_length(trial, judge.sliced, f"{length} elements")
            if (operand != operand[:1]).any():
                return trial
            incidental = incidental or trial  # Another input was swept, so the operand's value explains little.
    if incidental:
        return incidental
    if is_undefined:
        return Trial("inconclusive", None, UNDEFINED)
    if not compared:
        return Trial("inconclusive", None, "no input gave the operand a finite value")
    trial = Trial("dismissed", None, "value and gradient are right on every input")
    return _with_length(trial, judge.sliced, f"up to {length} elements")


def _mildest(judge: Judge, outcome: Outcome, failing: torch.Tensor) -> int:
    size = outcome.operand.detach().double().abs().amax(-1)
    if judge.request["reference"] not in REASONS:
        size = size.clamp(min=1e-300).log().abs()  # Nearest to 1 in magnitude, from either side.
    elif (has_wrong_value := failing & outcome.comparisons[0].wrong.any(-1)).any():
        failing = has_wrong_value  # A gradient passes through the whole slice, and may overflow anywhere in it.
    return int(size.where(failing, torch.inf).argmin())


def _candidates(judge: Judge, with_long_rows: bool) -> Iterator[Inputs]:
    arguments = judge.sliced, judge.precision, judge.machine.device
    yield from sweeps(*arguments, judge.request["ordinary"])
    if with_long_rows and judge.sliced.facts["accumulates"] and not judge.request["ordinary"]:
        yield from long_rows(*arguments)


def _with_length(trial: Trial, sliced: Slice, length: str) -> Trial:
    if not sliced.facts["rowwise"]:
        return trial
    return trial._replace(assumptions=[*sliced.assumptions, f"rows have {length}, along the last axis"])
