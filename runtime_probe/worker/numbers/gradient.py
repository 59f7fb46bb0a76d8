"""Whether a loss gives a term any gradient, and whether masked rows get one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import torch

from ..machine import Machine, Unsuitable
from ..slices import NOT_PLANTED, Request, Slice, Trial
from .calculation import Calculation, Run, Step, gradients
from .candidates import MASKS, MAX_MASK_CHOICES, POSITIVE, Candidate, Candidates
from .fitting import fitted
from .scripts import script
from .shapes import shapeless
from .tiles import along

_LABELS = ((0.0, 1, 1, 0), (1.0, 1, -100, -100), (2.0, 2, 2, 2))


class Seen(NamedTuple):
    reason: str
    failing: Run | None = None
    check: str = ""
    """What a repro script asserts of the gradient."""


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    calculation = fitted(sliced, machine).calculation
    with machine.running(precision):
        runs = [each.with_steps(calculation.steps) for each in _inputs(sliced, precision, machine)]
        reason, failing, check = (_masked if "mask" in calculation.marks else _detached)(calculation, runs)
    trial = Trial("confirmed" if failing else "dismissed", None, reason)
    if doubt := calculation.doubts.get(trial.verdict):
        return Trial("inconclusive", None, doubt)
    if failing is None:
        return trial
    result, source = calculation.marks["result"], calculation.marks["source"]
    ending = [
        f"has_graph = getattr({result}, 'requires_grad', False)",
        f"got = torch.autograd.grad({result}.sum(), {source}, allow_unused=True)[0] if has_graph else None",
        f"assert {check}, {trial.reason!r}",
    ]
    return trial._replace(repro=script(calculation, failing, precision, machine.device, ending))


def _inputs(sliced: Slice, precision: str, machine: Machine) -> Iterator[Run]:
    """With each pattern of the masks and the labels. One that raises on the CPU would spoil a CUDA device."""
    fit = fitted(sliced, machine)
    calculation, layout = fit.calculation, fit.layout(precision, machine)
    candidates, labels = Candidates(calculation, "cpu"), calculation.with_role("classes")
    fixed = shapeless(calculation, precision) | {each["name"]: 1 for each in calculation.with_role("setting")}
    for masks, pattern in islice(
        product(product(MASKS[:3], repeat=len(candidates.masks)), _LABELS if labels else [()]), MAX_MASK_CHOICES
    ):
        with machine.rehearsing(precision):
            run = candidates.run_of(
                [Candidate(candidates.recipe(POSITIVE)._replace(masks=masks), 1)], layout, fixed, False
            )
            for name in (each["name"] for each in labels):
                run.values[name] = (
                    along(-1, run[name].shape, pattern).expand(run[name].shape).to(run[name].dtype).contiguous()
                )
            try:
                run.with_steps(calculation.steps)
            except (RuntimeError, IndexError):
                continue
        yield Run({name: _moved(each, machine.device) for name, each in run.values.items()})


def _moved(value: object, device: str) -> object:
    return value.detach().to(device).requires_grad_(value.requires_grad) if isinstance(value, torch.Tensor) else value


def _reached(calculation: Calculation, run: Run, steps: Sequence[Step] = ()) -> int | None:
    """How many elements of the source get a gradient once these steps have run again, if they do run."""
    try:
        result = run.with_steps(steps)[calculation.marks["result"]]
    except RuntimeError:
        return None
    (found,) = gradients(result, [run[calculation.marks["source"]]])
    return 0 if found is None else int(found.nan_to_num(0).count_nonzero())


def _detached(calculation: Calculation, runs: list[Run]) -> Seen:
    """Cured, the steps that end the graph are left out. Planted, the term is detached from the start."""
    source = calculation.marks["source"]
    later = calculation.after(source)
    if any(_reached(calculation, each) for each in runs):
        if _reached(calculation, runs[0], [Step(source, f"{source}.detach()", [source]), *later]) != 0:
            raise Unsuitable(NOT_PLANTED)
        return Seen("the term gets a gradient from another part of the loss")
    cuts = [each for each in later if each.kind == "cut"]
    for cured in (cuts, *([each] for each in cuts)):
        if _reached(calculation, runs[0], [_keeping_the_graph(each) if each in cured else each for each in later]):
            return Seen("the term has no gradient", runs[0], "got is not None and got.any()")
    raise Unsuitable("the term has no gradient, but none once the flagged spot is cured either")


def _keeping_the_graph(cut: Step) -> Step:
    return Step(cut.name, f"sum({cut.bare})" if str(cut.bare)[0] in "[(" else str(cut.bare), cut.reads)


def _masked(calculation: Calculation, runs: list[Run]) -> Seen:
    """Cured, the loss is not reduced. Planted, it is, and the mask reaches nothing but the product."""
    loss, cured, mask = (calculation.marks[each] for each in ("loss", "cured", "mask"))
    counts = {run: _reached(calculation, run) or 0 for run in runs}
    most = max(counts.values(), default=0)
    partial = [run for run in runs if 0 < run[mask].count_nonzero() < run[mask].numel()]
    if not most or not partial:
        raise Unsuitable("no input gave both masked rows and a gradient")
    failing = [run for run in partial if counts[run] == most]
    if not failing:
        planted = Run(max(runs, key=counts.__getitem__).values | {mask: partial[0][mask]})
        later = [each for each in calculation.after(mask) if each.name not in calculation.before(loss, cured)]
        if (
            _reached(calculation, planted, [Step(loss, f"{cured}.mean()", [cured]), *later, *calculation.after(loss)])
            != most
        ):
            raise Unsuitable(NOT_PLANTED)
        return Seen("masked rows get no gradient")
    if doubt := calculation.unseen(("index", "classes")):
        raise Unsuitable(doubt)
    for run in failing:
        if _reached(calculation, run, [Step(loss, cured, [cured]), *calculation.after(loss)]) not in (most, None):
            return Seen("masked rows get a gradient", run, f"got.count_nonzero() < {most}")
    raise Unsuitable("masked rows get a gradient, but also once the flagged spot is cured")
