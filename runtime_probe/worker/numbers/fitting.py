"""Gets a slice to run. A step for which no shapes are found is left out, or its result becomes an input."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from ..machine import Machine, Unsuitable
from ..slices import Slice
from .calculation import Calculation, Step
from .shapes import Layout, NoFit, Shapes

MAX_REPAIRS = 6


@dataclass
class Fitted:
    calculation: Calculation
    shapes: Shapes

    def layout(self, precision: str, machine: Machine) -> Layout:
        with machine.rehearsing(precision):
            try:
                return self.shapes.fit(precision)
            except NoFit as error:
                raise Unsuitable(f"the code does not run in {precision} ({str(error).splitlines()[0][:80]})") from error


def fitted(sliced: Slice, machine: Machine) -> Fitted:
    found = _attempt(sliced, machine)
    if isinstance(found, Unsuitable):
        raise found
    return found


@lru_cache(maxsize=16)
def _attempt(sliced: Slice, machine: Machine) -> Fitted | Unsuitable:
    try:
        return _fit(sliced, machine)
    except Unsuitable as error:
        return error


def _fit(sliced: Slice, machine: Machine) -> Fitted:
    calculation = Calculation.of(sliced.facts)
    for step in calculation.as_written:
        if step.kind == "dropout":
            calculation.doubts.setdefault("dismissed", f"`{step.label}` was left out")
    for repairs_left in reversed(range(MAX_REPAIRS)):
        shapes = Shapes(calculation)
        try:
            with machine.rehearsing("fp32"):
                shapes.fit("fp32")
            return Fitted(calculation, shapes)
        except NoFit as error:
            stuck = calculation.as_written[error.stuck.line] if error.stuck.line >= 0 else None
            if repairs_left < MAX_REPAIRS - 2 or not stuck or not (stuck.dtypes or stuck.kind == "layout"):
                stuck = _whole_branch(calculation, stuck) or stuck
            calculation = _without(calculation, stuck, str(error))
    raise Unsuitable("no shapes were found with which the code runs")


def _whole_branch(calculation: Calculation, stuck: Step | None) -> Step | None:
    """The last step on the way from this one to the flagged spot, or to what follows that."""
    operand = calculation.marks.get("operand") or calculation.marks["source"]
    spine = calculation.after(operand)
    feeding = {operand, *(name for each in spine for name in each.reads)} - {each.name for each in spine}
    ends = (each for each in reversed(calculation.as_written) if each.name in feeding and each.dtypes)
    return next(
        (
            replace(each, kind=each.kind.replace("layout", ""))
            for each in ends
            if not stuck or stuck.name in calculation.before(each.name)
        ),
        None,
    )


def _is_open(calculation: Calculation, step: Step) -> bool:
    found = {
        each["name"]
        for each in calculation.with_role("values")
        if each.get("is_open", True) and each["low"] == -each["high"] == -math.inf
    }
    for each in calculation.steps:
        found.update([each.name] if each.is_linear and not found.isdisjoint(each.reads) else ())
    return step.name in found


def _without(calculation: Calculation, step: Step | None, error: str) -> Calculation:
    step = step or next((each for each in calculation.as_written if each.kind in ("layout", "product")), None)
    if step is None:
        raise Unsuitable("the code names a size that is too large to build")
    doubts, inputs, marks = dict(calculation.doubts), list(calculation.inputs), dict(calculation.marks)
    reason = f"no shapes were found with which `{step.label or step.code}` runs"
    steps = [each for each in calculation.steps if each.name != step.name]
    if step.name not in calculation.before(*(name for mark, name in marks.items() if mark not in ("passes", "fixed"))):
        del marks["passes"]
        doubts["confirmed"] = f"a test before it may rule this out, and {reason}"
    elif step.kind == "layout":
        doubts.setdefault("dismissed", reason)
        steps.insert(calculation.steps.index(step), replace(step.left_out(), reads=[str(step.bare)]))
    elif step.dtypes:
        described = {"name": step.name, "role": "mask" if step.kind == "test" else "values", "label": step.label}
        inputs.append(
            described
            | {"dtypes": step.dtypes, "low": -math.inf, "high": math.inf, "is_open": _is_open(calculation, step)}
        )
    else:
        raise Unsuitable(f"{reason} ({error.splitlines()[0][:80]})")
    rest = Calculation(steps, inputs, marks)
    cut_off = {each.name for each in calculation.as_written} - {each.name for each in rest.as_written} - {step.name}
    if "fixed" in marks and not cut_off.isdisjoint(rest.before(marks["fixed"])):
        del marks["fixed"]  # The fix would compute the step again.
    needed = rest.before(*marks.values())
    return Calculation(
        [each for each in steps if each.name in needed],
        [each for each in inputs if each["name"] in needed],
        marks,
        doubts,
    )
