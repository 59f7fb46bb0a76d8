"""Says what a search found: the input that fails, what came out, and whether the fix holds there."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from ..slices import Trial, first_line, unless_it_raises
from .calculation import Run, Step, gradients
from .candidates import MASKS, Candidate
from .comparison import MATERIAL_ON_ORDINARY_INPUTS, TAME, Difference, Judge, Outcome
from .scripts import script

ORDINARY, LARGE = 4, 100
Benign = Callable[[], Run] | None
"""Makes ordinary inputs in fp32, on which a fix has to agree with the original."""


class Peak(NamedTuple):
    """An input's element of the largest magnitude."""

    label: str
    value: float
    is_uniform: bool


def of_an_error(judge: Judge, inputs: Run, error: Exception, benign: Benign) -> Trial:
    marks, calculation = judge.marks, judge.calculation
    place = marks["constant" if "constant" in marks else "result"]
    failing = {each.name for each in calculation.after(place)} | {marks["result"]}
    try:
        start = judge.run(inputs, [each for each in calculation.as_written if each.name not in failing])
        judge.cured(start)
    except RuntimeError:
        return Trial("inconclusive", None, f"it raises, but also once the flagged spot is cured ({first_line(error)})")
    holds = unless_it_raises(lambda: _fix_holds(judge, start, None, benign))
    text = script(calculation, inputs, judge.precision, judge.machine.device, [])
    return Trial("confirmed", f"any input: {first_line(error)}", "it raises, whatever the input", holds, text)


def of_a_difference(judge: Judge, outcome: Outcome, candidate: Candidate, benign: Benign) -> Trial:
    run, calculation = outcome.run, judge.calculation
    found = next(each for each in outcome.differences if each.wrong.any())
    column = int(found.wrong[0].int().argmax())
    got, want = found.got[0, column].item(), found.want[0, column].item()
    has_a_reference = judge.request["cure"] in ("stable", "float64")
    expected = f", expected {want:.3g}" if has_a_reference else ""
    end = calculation.marks["end"]
    value = end if found.source is None else f"torch.autograd.grad({end}.sum(), {found.source})[0]"
    check = (
        f"abs(got - {want!r}) <= {MATERIAL_ON_ORDINARY_INPUTS * max(1, abs(want))!r}"
        if has_a_reference
        else "math.isfinite(got)"
    )
    ending = [f"got = {value}.flatten()[{column}].item()", f"assert {check}, f'the {found.what} is {{got}}{expected}'"]
    peaks = _peaks(judge, run, candidate)
    inputs, assumptions = _unusual_inputs(judge, peaks, candidate)
    assumptions += ["a backward pass goes through this line"] * (found.what == "gradient")
    assumed = (each for each in calculation.as_written if each.kind == "assumed")
    assumptions += ["the result goes into a softmax" for _ in assumed]
    return Trial(
        "confirmed",
        f"{inputs}: {found.what} {got:.3g}{expected}",
        f"the {found.what} is {'wrong' if got - got == 0 else 'not finite'} for {_extremity(candidate, peaks)}",
        unless_it_raises(lambda: _fix_holds(judge, run, found, benign)),
        script(calculation, run, judge.precision, judge.machine.device, ending),
        assumptions,
    )


def _peaks(judge: Judge, run: Run, candidate: Candidate) -> list[Peak]:
    """Of the inputs that the search has scaled."""
    calculation, found = judge.calculation, []
    is_ordinary = 1 / ORDINARY <= candidate.magnitude <= ORDINARY
    feeding = calculation.feeding(calculation.marks["operand" if is_ordinary else "end"])
    inputs = calculation.with_role("values", "probabilities")
    for each, (factor, _) in zip(inputs, candidate.recipe.scales, strict=True):
        if factor and each["name"] in feeding and run[each["name"]].numel():
            tensor = run[each["name"]].detach().flatten().double()
            peak = tensor[tensor.abs().argmax()].item() + 0.0
            found.append(Peak(each["label"], peak, bool((tensor == peak).all())))
    return found


def _extremity(candidate: Candidate, peaks: list[Peak]) -> str:
    size = max((abs(each.value) for each in peaks), default=1) if candidate.magnitude > 1 else candidate.magnitude
    if not peaks or 1 / ORDINARY <= size <= ORDINARY:
        is_uniform = any(each in MASKS[1:3] for each in candidate.recipe.masks)
        return "a mask that is the same everywhere" if is_uniform else "ordinary inputs"
    if size < 1:
        return f"inputs as small as {size:.2g}" if size else "inputs that are exactly 0"
    return f"{'large' if size <= LARGE else 'extreme'} inputs, of about {size:.3g}"


def _unusual_inputs(judge: Judge, peaks: list[Peak], candidate: Candidate) -> tuple[str, list[str]]:
    """In words, and as what the verdict assumes of them."""
    calculation, recipe = judge.calculation, candidate.recipe
    feeding = calculation.feeding(calculation.marks["end"])
    verb = "holds zeros and" if candidate.has_zeros and judge.request["cure"] != "stable" else "reaches"
    told = [f"{label} {'=' if is_uniform else verb} {value:.4g}" for label, value, is_uniform in peaks]
    unusual = () if 1 / ORDINARY <= candidate.magnitude <= ORDINARY else peaks
    assumptions = [
        f"`{each.label}` can be {each.value:.4g}, as nothing in the project rules that out" for each in unusual
    ]
    for each, mask in zip(calculation.with_role("mask", "additive"), recipe.masks, strict=True):
        if mask in MASKS[1:3] and each["name"] in feeding:
            told.append(f"{each['label']} is {mask}")
            assumptions.append(f"`{each['label']}` can be {mask}")
    return ", ".join(told[:3]) or "ordinary inputs", assumptions[:3]


def of_a_clean_search(judge: Judge, ends: Mapping[str, float]) -> str:
    if judge.request["cure"] == "tamed":
        return "the result stays finite, however much is masked"
    if judge.request["ordinary"] or not ends:
        return "it agrees with the correct form"
    what = "value and gradient are" if judge.request["differentiated"] else "the value is"
    span = f"from {0.0 - ends['lowest']:.3g} to {ends['highest']:.3g}"
    return f"{what} right on every input, with `{judge.request['operand']}` {span}"


def _fix_holds(judge: Judge, run: Run, found: Difference | None, benign: Benign) -> bool | None:
    """On the failing input, and in agreement with the original on benign ones unless that was wrong there too."""
    calculation, marks = judge.calculation, judge.marks
    if "fixed" not in marks or benign is None:
        return None
    place, end = marks["constant" if "constant" in marks else "result"], marks["end"]
    own = [each for each in calculation.steps if each not in calculation.as_written]
    steps = [*own, Step(place, marks["fixed"], [marks["fixed"]]), *calculation.after(place)]
    fixed = judge.run(run, steps)
    holds = bool(fixed[end].isfinite().all())
    if judge.request["differentiated"] and marks["operand"] in run.values:
        (slope,) = gradients(fixed[end], [run[marks["operand"]]])
        holds &= slope is None or bool(slope.isfinite().all())
    if found and found.what == "value" and judge.request["cure"] == "stable":
        holds &= not judge.is_wrong(fixed.rows(end), found.want).any()
    if not holds or judge.request.get("ordinary"):
        return holds
    with judge.machine.running("fp32"):
        try:
            before = benign().with_steps(calculation.as_written)
        except RuntimeError:  # It casts to half itself, and has no result to agree with.
            return True
        after = before.with_steps(steps)
    is_close = torch.isclose(before[end].double(), after[end].double(), rtol=0.02, atol=1e-3)
    return bool((is_close | ~(before[end].abs() <= (TAME if "constant" in marks else 5))).all())
