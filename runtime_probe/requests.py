"""Turns each kind of claim into a request for its experiment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trainlint.analysis.gradients import records_gradients
from trainlint.analysis.masks import fill_of, is_mask
from trainlint.analysis.values import source_of
from trainlint.claims import Claim, KernelDiffers, Misaligned, Overflows, RunsDiffer, Unstable
from trainlint.knowledge.dtypes import FLOATS
from trainlint.precision import Precision

from .numeric_slicer import NumericSlicer, variants
from .program import CannotSlice
from .run_slicer import determinism_switches, seeding_and_order
from .token_slicer import TokenSlicer


def request_for(claim: Claim, precisions: Sequence[Precision]) -> dict[str, Any]:
    return {"precisions": [precision.value for precision in precisions], **_experiment(claim, precisions)}


def _experiment(claim: Claim, precisions: Sequence[Precision]) -> dict[str, Any]:
    match claim:
        case Unstable():
            return {
                "experiment": "stability",
                "stable_form": claim.stable_form,
                "operand": source_of(claim.operand),
                "differentiated": records_gradients(claim.result),
                **variants(precisions, lambda slicer: _unstable(claim, slicer)),
            }
        case Overflows():
            return {"experiment": "overflow", **variants(precisions, lambda slicer: _overflows(claim, slicer))}
        case Misaligned():
            return {"experiment": "alignment", "slices": [TokenSlicer().slice(claim.loss, claim.alignment)]}
        case RunsDiffer():
            return {"experiment": "repetition", "slices": [seeding_and_order(claim.run, claim.loader)]}
        case KernelDiffers():
            return {"experiment": "kernels", "kernel": claim.kernel.name, "slices": [determinism_switches(claim.asked)]}
    raise CannotSlice("todo")


def _unstable(claim: Unstable, slicer: NumericSlicer) -> dict[str, str] | None:
    result = slicer.tensor(claim.result)
    operand = slicer.variable(claim.operand)
    return {"result": result, "operand": operand} if operand else None


def _overflows(claim: Overflows, slicer: NumericSlicer) -> dict[str, str]:
    fill = claim.fill
    slicer.independent_of = lambda found: found.name != "full" and fill_of(found, FLOATS["float16"].max + 1)
    name = next(name for name, operand in fill.operation.operands.items() if operand is fill.constant)
    filled = fill.filled()
    if filled:  # First, so that the constant can refer to its dtype.
        slicer.tensor(filled, "mask" if fill.operation.name == "mul" and is_mask(filled) else "values")
    result = slicer.step(fill.operation, {name: f"tame({slicer.tensor(fill.constant)})"})
    for use in claim.path:
        result = slicer.step(use.operation, {use.operand: result})
    return {"result": result}
