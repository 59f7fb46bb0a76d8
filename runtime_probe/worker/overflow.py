"""Runs a masking slice on ordinary and on fully masked rows, against the same slice with a tame constant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, product
from typing import Any

import torch

from . import repro
from .comparison import Inputs, agree
from .machine import Machine
from .shapes import SMALL, Form, Layout, NoFit, described, shapes_of
from .slices import (
    NO_FIT,
    SHAPE,
    TAME_LIMIT,
    Request,
    Slice,
    Trial,
    as_role,
    dtype_of,
    first_line,
    tame,
    unless_it_raises,
)
from .tiles import along, tiled_inputs, written

MAX_INPUTS = 300
LARGER_SIZES = (512, 32)
"""The first that fits is tried too, since a window or a block may hide a row only in a long sequence."""
MAX_LARGER_INPUTS = 4
_PATTERNS = {
    "values": ("", "-20", "an additive mask of left padding"),
    "mask": ("", "all 0", "all 1"),
    "condition": ("", "all false", "all true"),
    "additive": ("", "all 0", "all at its minimum"),
}
_ADDITIVE = 2
_NOT_THE_CAUSE = "the result is not finite with a small constant either"
Picks = dict[str, int]
"""For each input, which of the patterns of its role."""


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    if sliced.shaped:
        with suppress(Exception):
            if (trial := _shaped(sliced.shaped, precision, machine)).reason != _NOT_THE_CAUSE:
                return trial
    trial = _search(sliced, partial(_one_shape, sliced), precision, machine, MAX_INPUTS)
    return trial._replace(assumptions=sliced.assumptions + [NO_FIT] * bool(sliced.shaped))


def _shaped(sliced: Slice, precision: str, machine: Machine) -> Trial:
    def at(size: int, limit: int) -> Trial:
        def fit(precision: str) -> Layout:
            with machine.running(precision):
                return shapes_of(sliced).fit(precision, size)

        trial = _search(sliced, fit, precision, machine, limit)
        return trial._replace(assumptions=described(sliced, fit(precision), precision))

    trial = at(SMALL, MAX_INPUTS)
    for size in LARGER_SIZES if trial.verdict == "dismissed" else ():
        with suppress(NoFit):
            if (larger := at(size, MAX_LARGER_INPUTS)).verdict != "dismissed" and larger.reason != _NOT_THE_CAUSE:
                return larger
            return trial._replace(assumptions=[*(trial.assumptions or ()), f"longer axes behave like those of {size}"])
    return trial


def _one_shape(sliced: Slice, precision: str) -> Layout:
    return {each["name"]: Form(SHAPE, dtype_of(each, precision)) for each in sliced.with_role(*_PATTERNS)}


def _search(sliced: Slice, fit: Callable[[str], Layout], precision: str, machine: Machine, limit: int) -> Trial:
    compared, layout = False, fit(precision)
    for picks in islice(_choices(sliced), limit):
        inputs = _inputs(sliced, layout, picks, precision, machine.device)
        with machine.running(precision):
            if not sliced.function(tame=tame)(**inputs)["result"].isfinite().all():
                continue  # Then the constant is not the cause.
            compared = True
            failure = _failure(sliced, inputs)
        if failure:
            ending = repro.call(written(inputs), precision, machine.device, SHAPE)
            ending.append("assert out['result'].isfinite().all(), out['result']")
            reason = "the constant raises" if "Error" in failure else f"the constant gives {failure.split()[-1]}"
            benign = _inputs(sliced, fit("fp32"), dict.fromkeys(picks, 0), "fp32", machine.device)
            holds = unless_it_raises(partial(_fix_holds, sliced, inputs, benign, precision, machine))
            witness = f"{_unusual(sliced, picks)}: {failure}"
            trial = Trial("confirmed", witness, reason, holds, repro.script(sliced, ending))
            return trial if "Error" in failure else sliced.vetted(trial)  # It raises whatever the mask holds.
    if not compared:
        return Trial("inconclusive", None, _NOT_THE_CAUSE)
    return Trial("dismissed", None, "the result is finite, however much is masked")


def _as_written(sliced: Slice, inputs: Inputs) -> torch.Tensor:
    result: torch.Tensor = sliced.function(tame=lambda constant: constant)(**inputs)["result"]
    return result


def _failure(sliced: Slice, inputs: Inputs) -> str | None:
    try:
        result = _as_written(sliced, inputs)
    except RuntimeError as error:
        if "overflow" not in str(error):
            raise
        return first_line(error)
    wrong = result[~result.isfinite()]
    return f"the result holds {'NaN' if wrong.isnan().any() else wrong[0].item()}" if len(wrong) else None


def _fix_holds(sliced: Slice, failing: Inputs, benign: Inputs, precision: str, machine: Machine) -> bool | None:
    """On the failing input, and in agreement with the original in fp32 wherever the constant itself does not show."""
    inputs, ordinary = sliced.for_fixed(failing, precision), sliced.for_fixed(benign, "fp32")
    if sliced.fixed is None or inputs is None or ordinary is None:
        return None
    with machine.running(precision):
        if _failure(sliced.fixed, inputs):
            return False
    with machine.running("fp32"):
        try:
            before = _as_written(sliced, benign)
        except RuntimeError:  # It casts to half itself, and has no result to agree with.
            return True
        return agree(before, _as_written(sliced.fixed, ordinary), up_to=TAME_LIMIT)


def _choices(sliced: Slice) -> Iterator[Picks]:
    """The mildest first: fewest unusual inputs, and masks before values."""
    tensors = sliced.with_role(*_PATTERNS)
    values = [each["name"] for each in sliced.with_role("values")]
    names = [each["name"] for each in tensors]
    choices = [dict(zip(names, each, strict=True)) for each in islice(product(range(3), repeat=len(names)), 3**8)]
    # Another mask's minimum overflows by itself beside low scores or a second one, whatever this constant is.
    unusual = ([picks[name] for name in values if picks[name]] for picks in choices)
    choices = [picks for picks, odd in zip(choices, list(unusual), strict=True) if len(odd) < 2 or _ADDITIVE not in odd]
    return iter(sorted(choices, key=lambda picks: sum(3 if name in values else 1 for name in picks if picks[name])))


def _unusual(sliced: Slice, picks: Picks) -> str:
    picked = ((each, picks[each["name"]]) for each in sliced.with_role(*_PATTERNS))
    return (
        ", ".join(f"{each['label']} is {_PATTERNS[each['role']][pick]}" for each, pick in picked if pick)
        or "ordinary inputs"
    )


def _inputs(sliced: Slice, layout: Layout, picks: Picks, precision: str, device: str) -> Inputs:
    def tile(each: dict[str, Any], shape: tuple[int, ...]) -> torch.Tensor:
        pick, left = picks[each["name"]], along(-1, shape, (1.0, 1, 0, 0))
        if each["role"] != "values":
            return as_role((left, torch.zeros(()), torch.ones(()))[pick], each, precision)
        additive = as_role(left, each | {"role": "additive"}, precision)
        return (torch.randint(4, 12, shape[-2:]) / 8, torch.tensor(-20.0), additive)[pick]

    return tiled_inputs(sliced, layout, tile, precision, device)
