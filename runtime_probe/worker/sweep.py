"""Compares a slice's value and gradient with a reference: a stable form, the slice in float64, or just being finite."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from . import repro
from .inputs import sweeps
from .machine import Machine
from .slices import Request, Slice, Trial, first_line

MATERIAL = 0.5
"""An error of this share of max(1, |reference|) is no longer rounding."""
MATERIAL_ON_ORDINARY_INPUTS = 0.1
_GRADIENT = "torch.autograd.grad(out['result'].sum(), {})[0]"
REASONS = {"finite": "it is not finite for finite operands", "float64": "it fails where float64 does not"}


class Comparison(NamedTuple):
    what: str
    got: torch.Tensor
    want: torch.Tensor | None
    wrong: torch.Tensor
    expression: str
    """For the repro script."""


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    compared = False
    for inputs in sweeps(sliced, precision, machine.device, request["ordinary"]):
        try:
            outputs = _run(sliced, inputs, precision, machine)
        except RuntimeError as error:
            if "unsafe to autocast" not in str(error):
                raise
            return Trial("confirmed", first_line(error), "it raises under autocast")
        operand = outputs["operands"][-1]
        comparisons, usable = _compare(sliced, request, inputs, outputs)
        compared |= bool(usable.any())
        failing = torch.stack([each.wrong.any(-1) for each in comparisons]).any(0) & usable
        if failing.any():
            size = operand.detach().double().abs().amax(-1)
            # Against a stable form, the mildest input is the one nearest to 1 in magnitude, from either side.
            size = size if request["reference"] in REASONS else size.clamp(min=1e-300).log().abs()
            row = int(size.where(failing, torch.inf).argmin())
            first = next(each for each in comparisons if each.wrong[row].any())
            return _confirmation(
                sliced,
                request,
                {name: _row(value, row) for name, value in inputs.items()},
                operand[row],
                first,
                row,
                precision,
                machine,
            )
    if not compared:
        return Trial("inconclusive", None, "no input gave the operand a finite value")
    return Trial("dismissed", None, "value and gradient are right on every input")


def _shape(inputs: dict[str, Any]) -> tuple[int, ...]:
    return next(
        (tuple(each.shape) for each in inputs.values() if isinstance(each, torch.Tensor) and each.dim() == 2), (1, 1)
    )


def _run(sliced: Slice, inputs: dict[str, Any], precision: str, machine: Machine) -> dict[str, Any]:
    with machine.running(precision):
        outputs = sliced.function(SHAPE=_shape(inputs))(**inputs)
    return outputs | {"result": _as_rows(outputs["result"])}


def _as_rows(result: torch.Tensor) -> torch.Tensor:
    return result[:, None] if result.dim() == 1 else result


def _row(value: Any, row: int) -> Any:
    return (
        value.detach()[row : row + 1].requires_grad_(value.requires_grad) if isinstance(value, torch.Tensor) else value
    )


def _gradient(output: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    (found,) = torch.autograd.grad(output, source, torch.ones_like(output), retain_graph=True, allow_unused=True)
    return torch.zeros_like(source) if found is None else found


def _compare(
    sliced: Slice, request: Request, inputs: dict[str, Any], outputs: dict[str, Any]
) -> tuple[list[Comparison], torch.Tensor]:
    """With the rows in which a failure would be the flagged operation's own."""
    result, operand = outputs["result"], outputs["operands"][-1]
    usable = torch.stack([each.isfinite().all(-1).expand(len(result)) for each in outputs["operands"]]).all(0)
    differentiates = request["differentiated"] and result.requires_grad and operand.requires_grad
    if request["reference"] in REASONS:
        return _non_finite(sliced, request, inputs, outputs, differentiates), usable
    x, y = operand.detach().double().requires_grad_(), _widened(outputs["target"])
    reference = _as_rows(eval(request["reference"], {"torch": torch, "math": math, "x": x, "y": y}))
    pairs = [("value", result, reference, "out['result']")]
    if differentiates:
        pairs.append(
            ("gradient", _gradient(result, operand), _gradient(reference, x), _GRADIENT.format("out['operands'][-1]"))
        )
    found = [Comparison(what, got, want, _departs(got, want, request), code) for what, got, want, code in pairs]
    return found, usable & reference.isfinite().all(-1)


def _non_finite(
    sliced: Slice, request: Request, inputs: dict[str, Any], outputs: dict[str, Any], differentiates: bool
) -> list[Comparison]:
    """Half precision cancels in many places, so only a total loss is put down to this one."""
    result, want, exact_inputs = outputs["result"], None, {name: _widened(each) for name, each in inputs.items()}
    wrong = ~result.isfinite()
    if request["reference"] == "float64":
        want = _as_rows(sliced.in_float64().function(SHAPE=_shape(inputs))(**exact_inputs)["result"])
        is_silently_zero = (result == 0).all(-1, keepdim=True) & (want.abs() > MATERIAL)
        wrong = (wrong | is_silently_zero) & want.isfinite()
    found = [Comparison("value", result, want, wrong, "out['result']")]
    # It must start at the flagged operation, and reach an input: relu, for one, stops it on the way.
    leaves = [name for name, leaf in inputs.items() if differentiates and getattr(leaf, "requires_grad", False)]
    starts_here = ~_gradient(result, outputs["operands"][-1]).isfinite().all(-1, keepdim=True) if leaves else False
    for name in leaves:
        got, exact = _gradient(result, inputs[name]), None if want is None else _gradient(want, exact_inputs[name])
        fits = True if exact is None else exact.abs() <= torch.finfo(got.dtype).max
        found.append(Comparison("gradient", got, exact, ~got.isfinite() & starts_here & fits, _GRADIENT.format(name)))
    return found


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.detach().double().requires_grad_(value.requires_grad) if is_float else value


def _departs(got: torch.Tensor, want: torch.Tensor, request: Request) -> torch.Tensor:
    fits = want.abs() <= torch.finfo(got.dtype).max
    share = MATERIAL_ON_ORDINARY_INPUTS if request["ordinary"] else MATERIAL
    return fits & ~((got - want).abs() <= share * want.abs().clamp(min=1))


def _confirmation(
    sliced: Slice,
    request: Request,
    inputs: dict[str, Any],
    operand: torch.Tensor,
    found: Comparison,
    row: int,
    precision: str,
    machine: Machine,
) -> Trial:
    column = int(found.wrong[row].expand_as(found.got[row]).int().argmax())
    got, want = found.got[row, column].item(), None if found.want is None else found.want[row, column].item()
    peak = operand[operand.abs().argmax()].item()
    witness = f"{request['operand']} {'=' if (operand == peak).all() else 'reaches'} {peak:.4g}: {found.what} {got:.3g}"
    witness += "" if want is None else f", expected {want:.3g}"
    check = (
        "math.isfinite(got)"
        if want is None
        else f"abs(got - {want!r}) <= {MATERIAL_ON_ORDINARY_INPUTS} * {max(1, abs(want))!r}"
    )
    ending = [
        *repro.call(inputs, precision, machine.device, _shape(inputs)),
        f"got = {found.expression}.flatten()[{column}].item()",
    ]
    ending.append(
        f"assert {check}, f'the {found.what} is {{got}}{'' if want is None else f', and should be {want:.6g}'}'"
    )
    reason = REASONS.get(request["reference"], "it departs from the correct form")
    return Trial(
        "confirmed",
        witness,
        reason,
        _fix_holds(sliced, request, inputs, found, row, precision, machine),
        repro.script(sliced, ending),
    )


def _fix_holds(
    sliced: Slice,
    request: Request,
    failing: dict[str, Any],
    found: Comparison,
    row: int,
    precision: str,
    machine: Machine,
) -> bool | None:
    """On the failing input, and in agreement with the original on benign ones unless that was wrong there too."""
    if not sliced.fixed or (inputs := sliced.for_fixed(failing, precision)) is None:
        return None
    result = _run(sliced.fixed, inputs, precision, machine)["result"]
    leaves = [each for each in inputs.values() if getattr(each, "requires_grad", False) and result.requires_grad]
    holds = bool(result.isfinite().all()) and all(_gradient(result, leaf).isfinite().all() for leaf in leaves)
    if found.want is not None and found.what == "value":
        holds &= not _departs(result, found.want[row : row + 1], request).any()
    benign = next(sweeps(sliced, "fp32", machine.device, ordinary=True))
    before, after = (
        _run(each, given or {}, "fp32", machine)["result"]
        for each, given in ((sliced, benign), (sliced.fixed, sliced.for_fixed(benign, "fp32")))
    )
    agrees = torch.isclose(before, after, rtol=0.02, atol=1e-3) | ~before.isfinite() | (before.abs() > 5)
    return holds and (request["ordinary"] or bool(agrees.all()))
