"""Searches for the mildest input on which a slice fails and its cured twin does not."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import product

import torch

from ..machine import Machine
from ..slices import NOT_PLANTED, Request, Slice, Trial, first_line
from . import witness
from .calculation import Run, Values, gradients
from .candidates import (
    BEYOND,
    DOWN,
    FINE_LADDER,
    LADDER,
    MASKS,
    ONES,
    OWN_NOISE,
    PLAUSIBLE,
    POSITIVE,
    STILL,
    Candidate,
    Candidates,
)
from .comparison import Judge, Outcome
from .fitting import fitted
from .shapes import Layout, is_about_precision, shapeless

BATCH_ELEMENTS = 2**19
MAX_SINGLE_RUNS = 150
"""Where candidates cannot run together, as when a mask selects elements."""
MAX_SETTINGS = 9
GROWTH = 1.5
NEAR_ZERO = 0.01


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    """A number that is set out of sight is tried at several values, which must agree."""
    fit = fitted(sliced, machine)
    judge, layout = Judge(fit.calculation, request, precision, machine), fit.layout(precision, machine)
    fixed = shapeless(fit.calculation, precision)
    trial = Search(judge, sliced, layout, fixed).trial()
    feeding = fit.calculation.feeding(*(name for mark, name in judge.marks.items() if mark != "fixed"))
    settings = [each for each in fit.calculation.with_role("setting") if each["name"] in feeding]
    others = [(each, value) for each in settings for value in each["tries"][1:]]
    if trial.verdict == "confirmed":
        others = [(each, value) for each, value in others if each["use"] != "factor"]
    if trial.verdict != "inconclusive" and len(others) > MAX_SETTINGS and "Error" not in (trial.witness or ""):
        return Trial("inconclusive", None, "it depends on too many numbers that are set out of sight")
    for each, value in others if trial.verdict != "inconclusive" else ():
        other = Search(judge, sliced, layout, fixed | {each["name"]: value})
        if other.trial().verdict != trial.verdict and other.has_compared:
            return Trial("inconclusive", None, f"it depends on `{each['label']}`, which is set out of sight")
    assumed = [
        f"`{each['label']}` is about 1" for each in settings if each["use"] == "factor" and trial.verdict == "confirmed"
    ]
    return trial._replace(assumptions=[*sliced.assumptions, *assumed, *(trial.assumptions or ())])


class Search:
    def __init__(self, judge: Judge, sliced: Slice, layout: Layout, fixed: Values) -> None:
        self._judge, self._layout, self._fixed = judge, layout, fixed
        self._calculation, self._shapes = judge.calculation, fitted(sliced, judge.machine).shapes
        self._candidates = Candidates(judge.calculation, judge.machine.device)
        self._ordinary = Candidate(self._candidates.recipe(OWN_NOISE), 3 if judge.request.get("ordinary") else 1)
        self._batch = max(1, BATCH_ELEMENTS // max(self._shapes.peak, 1))
        self._ends: dict[str, tuple[float, Candidate]] = {}
        """The candidates that gave the operand its highest, its lowest and its smallest element."""
        self._smallest: list[float] = []
        self._only_in_gradients: set[Candidate] = set()
        self._is_undefined = False
        self._doubt: str | None = None
        self.has_compared = False

    def trial(self) -> Trial:
        try:
            first = self._one(self._ordinary)
        except RuntimeError as error:
            if not is_about_precision(error):
                raise
            self.has_compared = True
            return self._vetted(
                witness.of_an_error(self._judge, self._inputs(self._ordinary), error, self._benign), needs_values=False
            )
        if self._judge.request.get("ordinary"):
            self.has_compared = bool(first.usable.any())
            return self._confirmation(self._ordinary, self._layout) if first.failing.any() else self._dismissal(first)
        self._keep_signs()
        if doubt := self._judge.request.get("doubt") or self._calculation.doubts.get("dismissed"):
            failing = self._plausible(self._candidates.likely())
            return (
                self._confirmation(self._narrowed(failing), self._layout)
                if failing
                else Trial("inconclusive", None, doubt)
            )
        for candidates in self._stages():
            if failing := self._plausible(candidates):
                return self._confirmation(self._narrowed(failing), self._layout)
        return self._at_real_sizes() or self._dismissal(first)

    def _stages(self) -> Iterator[list[Candidate]]:
        yield self._candidates.likely()
        rank = max((len(form.shape) for form in self._layout.values()), default=0)
        constants = {float(each) for each in re.findall(r"(?<![\w.])\d+\.?\d*(?:e-?\d+)?", self._calculation.code)}
        yield self._candidates.thorough(rank, sorted(constants)) + list(self._steered())

    def _keep_signs(self) -> None:
        """Code that takes a logarithm or a root says that an input which would make the operand negative is not."""
        start = self._candidates.recipe(POSITIVE, STILL)
        for at, each in enumerate(self._candidates.values if self._judge.request.get("needs_no_negative") else ()):
            turned = start._replace(scales=(*start.scales[:at], DOWN, *start.scales[at + 1 :]))
            if (self._one(Candidate(turned, PLAUSIBLE)).operand < 0).any():
                self._candidates.not_negative.add(each["name"])

    def _steered(self) -> Iterator[Candidate]:
        """No fixed pattern knows which element the code will pick, but its gradient does."""
        operand, candidates = self._judge.marks["operand"], self._candidates
        if sum(each.name in self._calculation.feeding(operand) for each in self._calculation.steps) < 2:
            return
        names = [each["name"] for each in candidates.values]
        has_indices = bool(self._calculation.with_role("index", "classes"))
        for direction, has_one_index in product((1, -1), {False, has_indices}):
            recipe = candidates.recipe(OWN_NOISE, mask=MASKS[2])._replace(has_one_index=has_one_index)
            for _ in range(2):  # In a product, the best sign of one factor depends on the other's.
                run = self._judge.run(self._inputs(Candidate(recipe, 1)), self._calculation.as_written)
                if not getattr(run[operand], "requires_grad", False) or not run[operand].numel():
                    return
                slopes = gradients((run[operand] * direction).flatten().max(0).values, [run[name] for name in names])
                signs = (
                    run[name] if slope is None else slope.sign().where(slope.abs() > 0, run[name])
                    for name, slope in zip(names, slopes, strict=True)
                )
                candidates.steered.append(
                    {name: each.detach().float().cpu() for name, each in zip(names, signs, strict=True)}
                )
                recipe = recipe._replace(pattern=("steered", len(candidates.steered) - 1))
                yield from (Candidate(recipe, each) for each in FINE_LADDER)

    def _inputs(self, candidate: Candidate, layout: Layout | None = None) -> Run:
        return self._candidates.run_of([candidate], layout or self._layout, self._fixed, are_many=False)

    def _benign(self) -> Run:
        layout = {
            name: form._replace(dtype=torch.float32) if form.dtype and form.dtype.is_floating_point else form
            for name, form in self._layout.items()
        }
        return self._candidates.run_of([self._ordinary], layout, shapeless(self._calculation, "fp32"), are_many=False)

    def _one(self, candidate: Candidate, layout: Layout | None = None) -> Outcome:
        return self._judge.compare(self._inputs(candidate, layout))

    def _plausible(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """The mildest that fails without a whole vector of zeros from a layer."""
        failing = self._mildest(candidates)
        dense = next((each for each in self._candidates.values if each.get("is_dense")), None)
        if not failing or not dense or self._candidates.keeps_dense:
            return failing
        self._candidates.keeps_dense = True
        if self._one(failing).failing.any():
            self._candidates.keeps_dense = False
            return failing
        self._doubt = f"weights hardly ever give a vector of zeros, and only one in `{dense['label']}` fails"
        return self._mildest(candidates)

    def _strangeness(self, candidate: Candidate) -> float:
        return candidate.strangeness(minds_zeros=self._judge.request["cure"] in ("moved", "float64"))

    def _mildest(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """A candidate counts only if it fails by itself too, in the code exactly as it is written."""
        failing = sorted(
            self._failing(candidates), key=lambda each: (each in self._only_in_gradients, self._strangeness(each))
        )
        found = next((each for each in failing[:8] if self._one(each).failing.any()), None)
        if failing and not found:
            self._doubt = "a failure showed among many inputs, and not on one alone"
        return found

    def _failing(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        found: list[Candidate] = []
        for start in range(0, len(candidates), self._batch) if self._batch > 1 else ():
            part = candidates[start : start + self._batch]
            try:
                outcome = self._judge.compare(self._candidates.run_of(part, self._layout, self._fixed, are_many=True))
            except (RuntimeError, IndexError, TypeError, ValueError):
                self._batch = 1
                return self._failing(candidates)
            found += self._noted(part, outcome)
        for each in candidates[:: 1 + len(candidates) // MAX_SINGLE_RUNS] if self._batch == 1 else ():
            if not found or self._strangeness(each) < self._strangeness(found[-1]):
                try:
                    found += self._noted([each], self._one(each))
                except (RuntimeError, IndexError) as error:
                    self._doubt = f"the code does not run on some inputs ({first_line(error)})"
        return found

    def _noted(self, candidates: Sequence[Candidate], outcome: Outcome) -> list[Candidate]:
        """Those that fail."""
        count = len(candidates)
        usable = outcome.usable.expand(count)
        # A finding about precision is about the value, so that is the witness. So it is where no gradient is taken.
        if self._judge.request["cure"] == "float64" or "gradient" in self._calculation.doubts:
            is_wrong = outcome.differences[0].wrong.any(-1).expand(count).tolist()
            self._only_in_gradients.update(each for each, wrong in zip(candidates, is_wrong, strict=True) if not wrong)
        self._is_undefined |= outcome.is_undefined
        self._doubt = "the operand changes sign, so it may pass through 0" if outcome.is_negative else self._doubt
        if outcome.operand.numel() and usable.any():
            self.has_compared = True
            operand = outcome.operand.double().expand(count, -1)
            ends = {"highest": operand.amax(-1), "lowest": -operand.amin(-1), "smallest": -operand.abs().amin(-1)}
            self._smallest += (-ends["smallest"][usable]).tolist()
            for end, sizes in ends.items():
                size, at = sizes.where(usable, -torch.inf).max(0)
                if end not in self._ends or size.item() > self._ends[end][0]:
                    self._ends[end] = size.item(), candidates[int(at)]
        return [each for each, fails in zip(candidates, outcome.failing.expand(count).tolist(), strict=True) if fails]

    def _narrowed(self, failing: Candidate) -> Candidate:
        """To the magnitude nearest to 1 that still fails."""
        milder = [
            each
            for each in LADDER
            if each
            and abs(math.log(each)) < abs(math.log(failing.magnitude or 1))
            and (each - 1) * (failing.magnitude - 1) >= 0
        ]
        if not milder or not failing.recipe.scales:
            return failing
        passing, steps = max(milder, key=lambda each: abs(math.log(each))), 256 if self._batch > 64 else 12
        between = [
            failing._replace(magnitude=passing * (failing.magnitude / passing) ** (at / steps))
            for at in range(1, steps)
        ]
        found = self._mildest(between) or failing
        return found if (found in self._only_in_gradients) <= (failing in self._only_in_gradients) else failing

    def _at_real_sizes(self) -> Trial | None:
        """A sum of four bounded terms is bounded, and one of thousands is not."""
        calculation, feeding = self._calculation, self._calculation.feeding(self._judge.marks["end"])
        is_a_pattern = self._judge.request["cure"] == "tamed" and "arange" in calculation.code
        if not is_a_pattern and not any(
            each.kind in ("sum", "product") and each.name in feeding for each in calculation.steps
        ):
            return None
        reach = max((self._ends[end][0] for end in ("highest", "lowest") if end in self._ends), default=0)
        if not is_a_pattern and (self._judge.request["cure"] in ("moved", "tamed") or reach >= BEYOND[0]):
            return None
        with self._judge.machine.rehearsing(self._judge.precision):
            growths = self._shapes.grown(self._layout)
        candidates = dict.fromkeys(
            [
                Candidate(self._candidates.recipe(ONES), 1),
                *(each._replace(magnitude=min(each.magnitude, PLAUSIBLE)) for _, each in self._ends.values()),
            ]
        )
        doubt = None
        for layouts in growths:
            peaks = []
            for layout in (self._layout, *(layouts or ())):
                outcomes = {each: self._one(each, layout) for each in candidates}
                if failing := next((each for each, outcome in outcomes.items() if outcome.failing.any()), None):
                    return self._confirmation(failing, layout)
                peaks.append(
                    max(
                        (
                            each.operand.abs().max().item()
                            for each in outcomes.values()
                            if each.usable.any() and each.operand.numel()
                        ),
                        default=0,
                    )
                )
            if layouts is None:
                doubt = "it is right at small sizes, and no larger ones were found to fit"
            elif peaks[-1] > GROWTH * peaks[-2]:
                doubt = "it is right at the sizes that were tried, but the operand grows with them"
        return Trial("inconclusive", None, doubt) if doubt else None

    def _confirmation(self, candidate: Candidate, layout: Layout) -> Trial:
        self.has_compared = True
        outcome = self._one(candidate, layout)
        if candidate.magnitude > PLAUSIBLE:
            return Trial(
                "inconclusive", None, f"it fails only for inputs of {candidate.magnitude:.0f}, which is not plausible"
            )
        if (doubt := self._calculation.doubts.get("gradient")) and not outcome.differences[0].wrong.any():
            return Trial("inconclusive", None, f"only the gradient fails, and {doubt}")
        trial = witness.of_a_difference(
            self._judge, outcome, candidate, self._benign if layout is self._layout else None
        )
        return self._vetted(trial, needs_values=not self._judge.request.get("ordinary"))

    def _vetted(self, trial: Trial, needs_values: bool) -> Trial:
        """An error comes whatever the values are, and no bound on the scores keeps a constant from overflowing."""
        roles = ["mask", "additive", "index" if self._judge.request["cure"] == "tamed" else "values"]
        doubt = self._calculation.unseen(roles if needs_values else ())
        for each in self._candidates.values if needs_values and not doubt else ():
            if each.get("may_be_bounded") and each["name"] in self._candidates.not_negative:
                doubt = f"code that was not run keeps `{each['label']}` from being negative, and may keep it from 0"
        return Trial("inconclusive", None, doubt) if doubt else trial

    def _dismissal(self, ordinary: Outcome) -> Trial:
        doubt = self._doubt or self._calculation.doubts.get("dismissed")
        if not self.has_compared:
            doubt = "no input gave a finite result, even with the flagged spot cured"
        elif self._is_undefined and self._judge.request["cure"] == "stable":
            doubt = "the operand can reach a value where the correct form is not finite either"
        elif self._stands_still():
            doubt = "no input changed the operand, so the shapes that were found may not be the real ones"
        elif self._judge.request["cure"] == "moved" and self._only_nears_zero():
            doubt = "the operand comes close to 0, and may reach it between the inputs that were tried"
        elif not doubt and not self._judge.fails_unprotected(ordinary.run):
            doubt = NOT_PLANTED
        if doubt:
            return Trial("inconclusive", None, doubt)
        return Trial(
            "dismissed",
            None,
            witness.of_a_clean_search(self._judge, {end: size for end, (size, _) in self._ends.items()}),
        )

    def _stands_still(self) -> bool:
        feeding = self._calculation.feeding(self._judge.marks["operand"])
        has_values = any(each["name"] in feeding for each in self._candidates.values)
        return has_values and bool(self._ends) and self._ends["highest"][0] == -self._ends["lowest"][0] == 0

    def _only_nears_zero(self) -> bool:
        """A bound gives the same smallest value again and again."""
        least = min(self._smallest, default=1)
        return 0 < least < NEAR_ZERO and sum(each <= least * 1.01 for each in self._smallest) < 3
