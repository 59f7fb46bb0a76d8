"""Searches for an input on which a slice departs from its reference.

The flat slice comes first, as it tries every value at once. Its shaped twin then says which of those
the code can reach.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import torch

from .comparison import REASONS, Inputs, Judge
from .inputs import long_rows, sweeps
from .machine import Machine
from .shaped_sweep import ShapedSweep
from .slices import NO_FIT, Request, Slice, Trial, first_line

EPSILONS = (1e-3, 1e-12)
"""The ends of the range in which an unknown epsilon is taken to lie."""
_BANNED = "it raises under autocast"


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
    is_settled = flat.verdict == "dismissed" and not (trusts_a_bound or judge.sliced.facts["rowwise"])
    if twin is None or is_settled or flat.reason == _BANNED:
        return flat
    search = ShapedSweep(replace(judge, sliced=twin, is_shaped=True))
    try:
        shaped = search.run()
    except Exception:
        return flat._replace(assumptions=[*(flat.assumptions or judge.sliced.assumptions), NO_FIT])
    if shaped.verdict == "confirmed" or (shaped.verdict == "dismissed" and search.has_only_masks):
        return shaped
    if flat.verdict != "confirmed":
        return shaped if shaped.verdict == flat.verdict or (trusts_a_bound and flat.verdict == "dismissed") else flat
    return _within_reach(judge, search, shaped)


def _within_reach(judge: Judge, search: ShapedSweep, shaped: Trial) -> Trial:
    """The shaped search can step over a narrow failure, so the flat one tries every value in the ranges that it saw."""
    reached = {name: each.widened() for name, each in search.cuts.items() if each.low <= each.high}
    bounded = replace(judge, sliced=judge.sliced.with_bounds(reached))
    if _flat(bounded, (-math.inf, math.inf)).verdict == "dismissed":
        return shaped
    # With 0, which a square or an absolute value touches between any two inputs that were tried.
    low, high = search.operand.widened() if search.operand.low < search.operand.high else (-math.inf, math.inf)
    if (within := _flat(bounded, (min(low, 0), max(high, 0)))).verdict == "confirmed":
        return within
    reason = "it fails where its inputs are free of each other, and no failure was found with their real layout"
    return Trial("inconclusive", None, reason, assumptions=shaped.assumptions)


def _flat(judge: Judge, reach: tuple[float, float] | None = None) -> Trial:
    compared, incidental = False, None
    for inputs in _candidates(judge, with_long_rows=reach is None):
        try:
            outcome = judge.compare(inputs)
        except RuntimeError as error:
            if "unsafe to autocast" not in str(error):
                raise
            return Trial("confirmed", first_line(error), _BANNED)
        compared |= bool(outcome.usable.any())
        operand, failing = outcome.operand.detach().double(), outcome.failing
        if reach:
            failing &= ((reach[0] <= operand) & (operand <= reach[1])).all(-1)
        if failing.any():
            size = operand.abs().amax(-1)
            # Against a stable form, the mildest input is the one nearest to 1 in magnitude, from either side.
            size = size if judge.request["reference"] in REASONS else size.clamp(min=1e-300).log().abs()
            benign = next(sweeps(judge.sliced, "fp32", judge.machine.device, ordinary=True))
            trial = judge.confirmation(outcome, int(size.where(failing, torch.inf).argmin()), benign)
            trial = _with_length(trial, judge.sliced, f"{operand.size(-1)} elements")
            if (operand != operand[:1]).any():
                return trial
            incidental = incidental or trial  # Another input was swept, so the operand's value explains little.
    if incidental:
        return incidental
    if not compared:
        return Trial("inconclusive", None, "no input gave the operand a finite value")
    trial = Trial("dismissed", None, "value and gradient are right on every input")
    return _with_length(trial, judge.sliced, f"up to {operand.size(-1)} elements")


def _candidates(judge: Judge, with_long_rows: bool) -> Iterator[Inputs]:
    arguments = judge.sliced, judge.precision, judge.machine.device
    yield from sweeps(*arguments, judge.request["ordinary"])
    if with_long_rows and judge.sliced.facts["accumulates"] and not judge.request["ordinary"]:
        yield from long_rows(*arguments)


def _with_length(trial: Trial, sliced: Slice, length: str) -> Trial:
    if not sliced.facts["rowwise"]:
        return trial
    return trial._replace(assumptions=[*sliced.assumptions, f"rows have {length}, along the last axis"])
