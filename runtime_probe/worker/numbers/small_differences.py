"""Claims about differences that are small beside the values: positions that collide, an average that stalls."""

from __future__ import annotations

import math

import torch

from ..machine import Machine
from ..oversize import refusing_large_tensors
from ..slices import NOT_PLANTED, Request, Slice, Trial
from .calculation import Calculation, Run, dtype_of
from .scripts import script
from .shapes import shapeless

POSITIONS, UPDATES = 4096, 1000
_START = {"state": 1.0, "values": 2.0}


def _inputs(calculation: Calculation, precision: str, device: str) -> Run:
    values = shapeless(calculation, precision)
    for each in (each for each in calculation.inputs if each["name"] not in values):
        shape, dtype = each.get("shape", (1,)), dtype_of(each, precision) if "dtypes" in each else None
        if each["role"] == "positions":
            values[each["name"]] = torch.arange(math.prod(shape), device=device).view(shape).to(dtype)
        elif each["role"] == "shape":
            values[each["name"]] = torch.zeros(1, dtype=dtype, device=device).expand([POSITIONS] * 4)
        elif dtype:
            values[each["name"]] = torch.full(shape, _START.get(each["role"], 1.0), dtype=dtype, device=device)
        else:
            values[each["name"]] = POSITIONS
    return Run(values)


def _unseen_dtype(calculation: Calculation) -> Trial | None:
    doubt = calculation.unseen(())
    return Trial("inconclusive", None, doubt) if doubt else None


def collisions(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    """Cured, the steps run in float64. Planted, later positions are rounded to bf16."""
    calculation = Calculation.of(sliced.facts)
    name, inputs = calculation.marks["result"], _inputs(calculation, precision, machine.device)
    with machine.running(precision), refusing_large_tensors(calculation.code):
        run = inputs.with_steps(calculation.steps)
        exact = run.with_steps(calculation.steps, is_wide=True)[name].flatten()
    result = run[name].flatten()
    equal = _repeats(result)
    if len(result) < 2 or len(equal) == len(result) - 1:
        return Trial("inconclusive", None, "the result does not depend on the position")
    if not len(equal):
        if not len(_repeats((result.double() + POSITIONS * (result[1] - result[0]).double()).bfloat16())):
            return Trial("inconclusive", None, NOT_PLANTED)
        return Trial("dismissed", None, f"{len(result)} positions stay distinct")
    if len(_repeats(exact)):
        return Trial("inconclusive", None, "positions collide, but also in float64")
    ending = [
        f"got = len({name}.unique())",
        f"assert got == {len(result)}, f'{len(result)} positions give {{got}} values'",
    ]
    first, distinct = int(equal[0]), len(result) - len(equal)
    witness = f"positions {first} and {first + 1} are equal; {len(result)} give {distinct} values"
    text = script(calculation, inputs, precision, machine.device, ending)
    return _unseen_dtype(calculation) or Trial("confirmed", witness, "positions collide", repro=text)


def _repeats(values: torch.Tensor) -> torch.Tensor:
    return (values[1:] == values[:-1]).nonzero()


def stalling(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    """Cured, the steps run in float64. Planted, the average is rounded to bf16 after each."""
    calculation = Calculation.of(sliced.facts)
    state, result = calculation.marks["operand"], calculation.marks["result"]
    inputs = _inputs(calculation, precision, machine.device)

    def average(is_wide: bool = False, is_rounded: bool = False) -> float:
        with machine.running(precision):
            run = inputs.with_steps(calculation.steps)
            later = calculation.after(state)
            for _ in range(UPDATES):
                run = run.with_steps(later, is_wide)
                run.values[state] = run[result].bfloat16().to(run[result].dtype) if is_rounded else run[result]
        return float(run[state].item())

    got, want = average(), average(is_wide=True)

    def departs(value: float) -> bool:
        return abs(value - want) > 0.2 * abs(want - _START["state"])

    if not departs(got):
        if not departs(average(is_rounded=True)):
            return Trial("inconclusive", None, NOT_PLANTED)
        return Trial("dismissed", None, "the average follows its float64 twin")
    ending = [
        f"for _ in range({UPDATES - 1}):",
        f"    {state} = {result}",
        *(f"    {each.name} = {each.code}" for each in calculation.after(state)),
        f"assert abs(float({result}) - {want:.4g}) < 0.05, f'the average is {{float({result})}}, not {want:.4g}'",
    ]
    witness = f"{UPDATES} updates from 1 towards 2 give {got:.4g}, expected {want:.4g}"
    text = script(calculation, inputs, "fp32", machine.device, ending)
    return _unseen_dtype(calculation) or Trial("confirmed", witness, "the average stalls", repro=text)
