"""Compares a slice's value and gradient with a reference: a stable form, the slice in float64, or just being finite."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from . import repro
from .machine import Machine
from .slices import Request, Slice, Trial, unless_it_raises
from .tiles import written

MATERIAL = 0.5
"""An error of this share of max(1, |reference|) is no longer rounding."""
MATERIAL_ON_ORDINARY_INPUTS = 0.1
ROUNDING = 0.01
REASONS = {"finite": "it is not finite for finite operands", "float64": "it fails where float64 does not"}
UNDEFINED = "the operand can reach a value where the correct form is not finite either"
_GRADIENT = "torch.autograd.grad(out['result'].sum(), {})[0]"

Inputs = dict[str, Any]


class Comparison(NamedTuple):
    what: str
    got: torch.Tensor
    want: torch.Tensor | None
    wrong: torch.Tensor
    expression: str
    """For the repro script."""


class Outcome(NamedTuple):
    """Of one run. Each tensor in it has a row for each candidate."""

    inputs: Inputs
    operand: torch.Tensor
    comparisons: list[Comparison]
    usable: torch.Tensor
    """Where a failure would be the flagged operation's own."""
    cuts: dict[str, Any]
    """Of a shaped slice, the values at which its flat twin was cut."""
    is_undefined: bool = False
    """Whether the correct form is not finite either, for some finite operand."""

    @property
    def failing(self) -> torch.Tensor:
        return torch.stack([each.wrong.any(-1) for each in self.comparisons]).any(0) & self.usable


@dataclass
class Judge:
    sliced: Slice
    request: Request
    precision: str
    machine: Machine
    is_shaped: bool = False
    """A flat slice takes a candidate in each row of its inputs, and a shaped one takes one candidate in all."""

    def outputs(self, inputs: Inputs) -> dict[str, Any]:
        return self._run(self.sliced, inputs, self.precision)

    def compare(self, inputs: Inputs) -> Outcome:
        outputs = self.outputs(inputs)
        result, operand = outputs["result"], outputs["operands"][-1]
        candidates = len(self._rows(result))
        finite = [self._rows(each).isfinite().all(-1).expand(candidates) for each in outputs["operands"]]
        usable, cuts = torch.stack(finite).all(0), outputs.get("cuts", {})
        differentiates = self.request["differentiated"] and result.requires_grad and operand.requires_grad
        if self.request["reference"] in REASONS:
            found = self._non_finite(inputs, outputs, differentiates)
            return Outcome(inputs, self._rows(operand), found, usable, cuts)
        x = operand.detach().double().requires_grad_()
        reference = self._stable_form(x, outputs)
        if self.request["elementwise"] and (is_lost := x.isfinite() & ~reference.isfinite()).any():
            # A log-probability can round to 0, where the stable form is infinite too although the true result is not.
            exact = self._in_float64(inputs)[0]["operands"][-1]
            x = exact.where(is_lost & ((exact - x).abs() < ROUNDING), x).detach().requires_grad_()
            reference = self._stable_form(x, outputs)
        found = [self._departure("value", result, reference, "out['result']")]
        if differentiates:
            gradients = _gradient(result, operand), _gradient(reference, x)
            found.append(self._departure("gradient", *gradients, _GRADIENT.format("out['operands'][-1]")))
        has_reference = self._rows(reference).isfinite().all(-1)
        is_undefined = bool((usable & ~has_reference).any())
        return Outcome(inputs, self._rows(operand), found, usable & has_reference, cuts, is_undefined)

    def _rows(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.reshape(1, -1) if self.is_shaped else tensor[:, None] if tensor.dim() == 1 else tensor

    def _run(self, sliced: Slice, inputs: Inputs, precision: str) -> dict[str, Any]:
        with self.machine.running(precision):
            return sliced.function(SHAPE=_shape(inputs))(**inputs)

    def _in_float64(self, inputs: Inputs) -> tuple[dict[str, Any], Inputs]:
        """The outputs, and the inputs that they were computed from."""
        exact = {name: _widened(each) for name, each in inputs.items()}
        with torch.device(self.machine.device):
            return self.sliced.in_float64().function(SHAPE=_shape(inputs))(**exact), exact

    def _stable_form(self, x: torch.Tensor, outputs: dict[str, Any]) -> torch.Tensor:
        def apply(x: torch.Tensor) -> torch.Tensor:
            names = {"torch": torch, "math": math, "x": x, "y": _widened(outputs["target"])}
            found: torch.Tensor = eval(self.request["reference"], names)
            return found

        if "axes" in outputs:  # A stable form works along the last axis.
            given = outputs["axes"]
            axes = tuple(range(x.dim()) if given is None else [given] if isinstance(given, int) else given)
            last = tuple(range(-len(axes), 0))
            moved = x.movedim(axes, last)
            reference = apply(moved.flatten(last[0]))
            if reference.numel() == x.numel():
                reference = reference.reshape(moved.shape).movedim(last, axes)
        else:
            reference = apply(x)
        reference = reference.reshape(outputs["result"].shape) if self.is_shaped else reference
        return reference.where(outputs["taken"], 0) if "taken" in outputs else reference

    def _departure(self, what: str, got: torch.Tensor, want: torch.Tensor, expression: str) -> Comparison:
        got, want = self._rows(got), self._rows(want)
        return Comparison(what, got, want, self._departs(got, want), expression)

    def _departs(self, got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
        fits = want.abs() <= torch.finfo(got.dtype).max
        share = MATERIAL_ON_ORDINARY_INPUTS if self.request["ordinary"] else MATERIAL
        return fits & ~((got - want).abs() <= share * want.abs().clamp(min=1))

    def _non_finite(self, inputs: Inputs, outputs: dict[str, Any], differentiates: bool) -> list[Comparison]:
        """Half precision cancels in many places, so only a total loss is put down to this one."""
        result, want = self._rows(outputs["result"]), None
        exact_inputs: Inputs = {}
        wrong = ~result.isfinite()
        if self.request["reference"] == "float64":
            exact_outputs, exact_inputs = self._in_float64(inputs)
            want = self._rows(exact_outputs["result"])
            is_silently_zero = (result == 0).all(-1, keepdim=True) & (want.abs() > MATERIAL)
            wrong = (wrong | is_silently_zero) & want.isfinite()
        found = [Comparison("value", result, want, wrong, "out['result']")]
        if not differentiates:
            return found
        # It must start at the flagged operation, and reach an input: relu, for one, stops it on the way.
        starts_here = ~self._rows(_gradient(result, outputs["operands"][-1])).isfinite().all(-1, keepdim=True)
        for name in _leaves(inputs) if starts_here.any() else ():
            got = self._rows(_gradient(result, inputs[name]))
            exact = None if want is None else self._rows(_gradient(want, exact_inputs[name]))
            fits = True if exact is None else exact.abs() <= torch.finfo(got.dtype).max
            wrong = ~got.isfinite() & starts_here & fits
            found.append(Comparison("gradient", got, exact, wrong, _GRADIENT.format(name)))
        return found

    def confirmation(self, outcome: Outcome, row: int, benign: Inputs) -> Trial:
        """`benign` are ordinary inputs in fp32, on which a fix has to agree with the original."""
        found = next(each for each in outcome.comparisons if each.wrong[row].any())
        inputs = outcome.inputs if self.is_shaped else {name: _row(each, row) for name, each in outcome.inputs.items()}
        column = int(found.wrong[row].expand_as(found.got[row]).int().argmax())
        got, want = found.got[row, column].item(), None if found.want is None else found.want[row, column].item()
        witness = f"{self._operand_at(outcome.operand[row], found, column)}: {found.what} {got:.3g}"
        witness += "" if want is None else f", expected {want:.3g}"
        check = (
            "math.isfinite(got)"
            if want is None
            else f"abs(got - {want!r}) <= {MATERIAL_ON_ORDINARY_INPUTS} * {max(1, abs(want))!r}"
        )
        ending = [
            *repro.call(written(inputs), self.precision, self.machine.device, _shape(inputs)),
            f"got = {found.expression}.flatten()[{column}].item()",
            f"assert {check}, f'the {found.what} is {{got}}{'' if want is None else f', and should be {want:.6g}'}'",
        ]
        reason = REASONS.get(self.request["reference"], "it departs from the correct form")
        holds = unless_it_raises(lambda: self._fix_holds(inputs, found, row, benign))
        return Trial("confirmed", witness, reason, holds, repro.script(self.sliced, ending))

    def _operand_at(self, operand: torch.Tensor, found: Comparison, column: int) -> str:
        is_elementwise = self.request["elementwise"] and len(operand) == found.got.size(1)
        peak = operand[column if is_elementwise else operand.abs().argmax()].item()
        return f"{self.request['operand']} {'=' if (operand == peak).all() else 'reaches'} {peak:.4g}"

    def _fix_holds(self, failing: Inputs, found: Comparison, row: int, benign: Inputs) -> bool | None:
        """On the failing input, and in agreement with the original on benign ones unless that was wrong there too."""
        fixed = self.sliced.fixed
        if not fixed or (inputs := self.sliced.for_fixed(failing, self.precision)) is None:
            return None
        result = self._rows(self._run(fixed, inputs, self.precision)["result"])
        # A gradient that is lost before the operand is not the fix's to save.
        operand = self.outputs(failing)["operands"][-1]
        leaves = [inputs[name] for name in _leaves(inputs) if result.requires_grad and operand.requires_grad]
        leaves = [leaf for leaf in leaves if _gradient(operand, leaf).isfinite().all()]
        holds = bool(result.isfinite().all()) and all(_gradient(result, leaf).isfinite().all() for leaf in leaves)
        if found.want is not None and found.what == "value":
            holds &= not self._departs(result, found.want[row : row + 1]).any()
        before, after = (
            self._rows(self._run(each, given or {}, "fp32")["result"])
            for each, given in ((self.sliced, benign), (fixed, self.sliced.for_fixed(benign, "fp32")))
        )
        return holds and (self.request["ordinary"] or agree(before, after, up_to=5))


def agree(before: torch.Tensor, after: torch.Tensor, up_to: float) -> bool:
    """Whether fixed code gives the original's results, wherever those are of ordinary size."""
    is_close = torch.isclose(before.double(), after.double(), rtol=0.02, atol=1e-3)
    return bool((is_close | ~(before.abs() <= up_to)).all())


def _shape(inputs: Inputs) -> tuple[int, ...]:
    return next(
        (tuple(each.shape) for each in inputs.values() if isinstance(each, torch.Tensor) and each.dim() == 2), (1, 1)
    )


def _leaves(inputs: Inputs) -> list[str]:
    return [name for name, each in inputs.items() if getattr(each, "requires_grad", False)]


def _row(value: Any, row: int) -> Any:
    return (
        value.detach()[row : row + 1].requires_grad_(value.requires_grad) if isinstance(value, torch.Tensor) else value
    )


def _gradient(output: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    (found,) = torch.autograd.grad(output, source, torch.ones_like(output), retain_graph=True, allow_unused=True)
    return torch.zeros_like(source) if found is None else found


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.detach().double().requires_grad_(value.requires_grad) if is_float else value
