"""Compares a slice as it is written with the same slice where the flagged spot alone is cured."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ..machine import Machine
from ..slices import Request
from .calculation import Calculation, Run, Step, gradients, widened

MATERIAL = 0.5
"""An error of this share of max(1, |reference|) is no longer rounding."""
MATERIAL_ON_ORDINARY_INPUTS = 0.1
TAME = 1e4
_PROTECTIONS = ("cast", "guard")


class Difference(NamedTuple):
    what: str
    got: torch.Tensor
    want: torch.Tensor
    wrong: torch.Tensor
    source: str | None = None
    """What a gradient is taken for."""


class Outcome(NamedTuple):
    """Each tensor has a row for each candidate, or one for them all."""

    run: Run
    operand: torch.Tensor
    differences: list[Difference]
    usable: torch.Tensor
    """Where the inputs get as far as the flagged spot, and the cured slice is finite."""
    is_undefined: bool
    """Whether the cured slice is not finite either, somewhere."""
    is_negative: bool
    """Whether a logarithm or a root gets a negative operand, somewhere."""

    @property
    def failing(self) -> torch.Tensor:
        found = torch.zeros_like(self.usable)
        for each in self.differences:
            found = found | each.wrong.any(-1)
        return found & self.usable


@dataclass
class Judge:
    calculation: Calculation
    request: Request
    precision: str
    machine: Machine

    @property
    def marks(self) -> dict[str, str]:
        return self.calculation.marks

    def run(self, start: Run, steps: list[Step], is_wide: bool = False) -> Run:
        with self.machine.running(self.precision):
            return start.with_steps(steps, is_wide)

    def compare(self, inputs: Run) -> Outcome:
        run = self.run(inputs, [_without_assertion(each) for each in self.calculation.as_written])
        leaves = [each["name"] for each in self.calculation.with_role("values", "probabilities")]
        return self._against_the_cure(run, self.cured(run), [name for name in leaves if run[name].requires_grad])

    def _against_the_cure(self, run: Run, cured: Run, leaves: list[str]) -> Outcome:
        marks, end = self.marks, self.marks["end"]
        operand = run.rows(marks["operand"]).detach()
        got, want = run.rows(end).detach(), cured.rows(end).detach()
        is_reached = torch.ones(1, dtype=torch.bool)
        if self.request["cure"] != "tamed":
            is_reached = operand.isfinite().all(-1)
        if "other" in marks:
            is_reached = is_reached & run.rows(marks["other"]).isfinite().all(-1)
        if "passes" in marks:
            is_reached = is_reached & run.rows(marks["passes"]).all(-1)
        is_negative = is_reached & (operand < 0).any(-1) & bool(self.request.get("needs_no_negative"))
        is_reached = is_reached & ~is_negative
        if got.shape[1:] != want.shape[1:]:  # The cure has changed what a mask selects.
            want = torch.zeros_like(got)
        differences = [Difference("value", got, want, self.is_wrong(got, want))]
        differences += self._in_gradients(run, cured, leaves) if self.request["differentiated"] else []
        is_defined = want.isfinite().all(-1)
        return Outcome(
            run,
            operand,
            differences,
            is_reached & is_defined,
            bool((is_reached & ~is_defined).any()),
            bool(is_negative.any()),
        )

    def cured(self, run: Run) -> Run:
        marks, calculation = self.marks, self.calculation
        operand, result = marks["operand"], marks["result"]
        match self.request["cure"]:
            case "stable":
                return self.run(run, [*self._stable_form(run), *calculation.after(result)], is_wide=True)
            case "float64":
                return self.run(run, calculation.after(operand), is_wide=True)
            case "moved":
                cure = f"{operand} + (0.5 - {operand}).detach()"
            case _:
                is_a_tensor = isinstance(run[operand], torch.Tensor)
                cure = f"{operand}.clamp(-{TAME}, {TAME})" if is_a_tensor else f"max(-{TAME}, min({TAME}, {operand}))"
        later = [each for each in calculation.after(operand) if each.name != marks.get("passes")]
        return self.run(run, [Step(operand, cure, [operand]), *later])

    def _stable_form(self, run: Run) -> Iterator[Step]:
        """It takes the place of the arithmetic from the operand to the result, and the code's own layout stays."""
        marks, form = self.marks, self.request["stable_form"]
        feeding = self.calculation.feeding(marks["result"])
        path = [
            each for each in self.calculation.after(marks["operand"]) if each.name in feeding and each.kind != "measure"
        ]
        main = next((each for each in path if each.axes and "(-1" in form), path[-1])
        reached = {marks["operand"]}
        for step in path:
            x = next((each for each in step.reads if each in reached), None)
            reached.update([step.name] if x else [])
            if x is None or step.kind == "layout":
                yield step
            elif step is not main:
                yield Step(step.name, x, [x])
            elif step.axes:
                yield Step(
                    step.name,
                    f"along_axes(lambda x: {form}, {x}, {step.axes}).reshape({step.name}.shape)",
                    [*step.reads, step.name],
                )
            else:
                y = next((each for each in step.reads if each != x), x) if "target" in marks else x
                target = f"{y}.to({x}.dtype)" if "binary" in form else y
                yield Step(step.name, f"(lambda x, y: {form})({x}, {target})", list(dict.fromkeys([x, y])))

    def is_wrong(self, got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
        if not got.is_floating_point():
            return torch.zeros_like(got, dtype=torch.bool)
        fits: torch.Tensor = want.abs() <= torch.finfo(got.dtype).max
        if self.request["cure"] == "stable":
            share = MATERIAL_ON_ORDINARY_INPUTS if self.request["ordinary"] else MATERIAL
            return fits & ~((got - want).abs() <= share * want.abs().clamp(min=1))
        # Half precision cancels in many places, so only a total loss is put down to this one.
        is_lost = (got == 0).all(-1, keepdim=True) & (want.abs() > MATERIAL) & (self.request["cure"] == "float64")
        wrong: torch.Tensor = fits & (~got.isfinite() | is_lost)
        return wrong

    def _in_gradients(self, run: Run, cured: Run, leaves: list[str]) -> list[Difference]:
        operand, end = self.marks["operand"], self.marks["end"]
        (got,) = gradients(run[end], [run[operand]])
        if got is None:
            return []
        if self.request["cure"] == "stable":
            got, want = run.rows(operand, got), run.rows(operand, _gradient(cured[end], run[operand]))
            return [Difference("gradient", got, want, self.is_wrong(got, want), operand)]
        if got.isfinite().all():
            return []
        # It must start at the flagged spot, and reach an input: relu, for one, stops it on the way.
        starts_here = ~run.rows(operand, got).isfinite().all(-1, keepdim=True)
        sources = run
        if self.request["cure"] == "float64":  # On its way back, the cured gradient must not be narrowed either.
            sources = Run(
                run.values
                | {name: widened(run[name].detach()).requires_grad_(run[name].requires_grad) for name in leaves},
                run.many,
            )
            steps = self.calculation.after(operand) if leaves == [operand] else self.calculation.as_written
            cured = self.run(sources, steps, is_wide=True)
        found = []
        for name in leaves:
            one, other = (
                run.rows(name, _gradient(run[end], run[name])),
                run.rows(name, _gradient(cured[end], sources[name])),
            )
            fits = other.isfinite() & (leaves == [operand] or other.abs() <= torch.finfo(one.dtype).max)
            found.append(Difference("gradient", one, other, ~one.isfinite() & fits & starts_here, name))
        return found

    def fails_unprotected(self, ordinary: Run) -> bool:
        """With the operand at the values that the claim is about, and no cast, bound or repair after it."""
        marks = {mark: name for mark, name in self.marks.items() if mark not in ("passes", "fixed")}
        calculation = Calculation(self.calculation.steps, self.calculation.inputs, marks)
        judge = replace(self, calculation=calculation, precision="fp16")
        place = marks["result" if self.request["cure"] == "tamed" else "operand"]
        bare = [
            each.left_out() if each.kind in _PROTECTIONS and each.name != marks["result"] else _without_assertion(each)
            for each in calculation.after(place)
        ]
        for value in self._harmful(torch.as_tensor(ordinary[place]).detach()):
            start = Run(ordinary.values | {place: value.requires_grad_(value.is_floating_point())})
            if "other" in marks:
                start.values[marks["other"]] = torch.full_like(
                    start[marks["other"]], value.min().item(), dtype=value.dtype
                )
            with suppress(RuntimeError):  # Without its casts, a product may not run.
                planted = judge.run(start, bare)
                if self.request["cure"] == "tamed":
                    return not planted[marks["end"]].isfinite().all()
                if judge._against_the_cure(planted, judge.cured(planted), [place]).failing.any():
                    return True
        return False

    def _harmful(self, like: torch.Tensor) -> Iterator[torch.Tensor]:
        spike = torch.arange(like.numel(), device=like.device).view(like.shape) % 3 == 1
        for dtype in (torch.float16, like.dtype) if like.numel() else ():
            if self.request["cure"] == "tamed":
                yield torch.full_like(like, -torch.inf, dtype=like.dtype if like.is_floating_point() else dtype)
            elif dtype.is_floating_point:
                yield from (
                    torch.full_like(like, each, dtype=dtype)
                    for each in (0, 300, -300, 1, -1e-5, torch.finfo(dtype).min)
                )
                yield from ((spike * each).to(dtype) for each in (300, 3))


def _gradient(result: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    (found,) = gradients(result, [source])
    return torch.zeros_like(source) if found is None else found


def _without_assertion(step: Step) -> Step:
    """On CUDA, a NaN into this loss would spoil every later kernel. Such a candidate is not counted anyway."""
    opening = "torch.nn.functional.binary_cross_entropy("
    if not step.code.startswith(opening):
        return step
    prediction, rest = step.code.removeprefix(opening).split(",", 1)
    return replace(step, code=f"{opening}{prediction}.where(({prediction} >= 0) & ({prediction} <= 1), 0.5),{rest}")
