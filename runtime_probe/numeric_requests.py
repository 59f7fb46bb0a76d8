"""Requests for the claims about values, dtypes and gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from trainlint.analysis.gradients import records_gradients
from trainlint.analysis.masks import fill_of, is_mask
from trainlint.analysis.operations import operation
from trainlint.analysis.origin import identity
from trainlint.analysis.values import Value, source_of
from trainlint.claims import Collides, LosesPrecision, Overflows, Singular, Stalls, Unstable, WrongGradient, WrongLoss
from trainlint.findings import Fix
from trainlint.knowledge.dtypes import FLOATS
from trainlint.precision import Precision

from .fixed import after_fix
from .numeric_slicer import NumericSlicer
from .variants import Outputs, variants

Request = dict[str, Any]


def sweep(claim: Unstable | Singular | LosesPrecision, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    operands = claim.operands if isinstance(claim, Singular) else (claim.operand,)
    target = claim.target if isinstance(claim, Unstable) else None
    is_elementwise = (
        isinstance(claim, Unstable)
        and "-1" not in claim.stable_form
        and "cross_entropy(" not in claim.stable_form.replace("binary_cross", "")
    )

    def build(slicer: NumericSlicer, result: Value) -> Outputs | None:
        slicer.reduces = not is_elementwise
        slicer.path = claim.path if isinstance(claim, Unstable) else ()
        # A numerator is of no interest beyond being finite, and what computes it may not run.
        is_free = isinstance(claim, WrongLoss) or (len(operands) > 1 and operation(claim.result, "div"))
        slicer.opaque = {identity(operands[0])} if is_free else set()
        outputs = {"result": slicer.tensor(result)}
        if result is not claim.result:
            return outputs
        watched = [slicer.variable(operand) for operand in operands]
        if None in watched:
            return None
        return outputs | {
            "operands": f"[{', '.join(map(str, watched))}]",
            "target": str(target and slicer.variable(target)),
        }

    return {
        "experiment": "sweep",
        "reference": claim.stable_form
        if isinstance(claim, Unstable)
        else "finite"
        if isinstance(claim, Singular)
        else "float64",
        "ordinary": isinstance(claim, WrongLoss),
        "operand": source_of(operands[-1]),
        "differentiated": records_gradients(claim.result),
        **_with_fix(precisions, build, claim.result, fix),
    }


def overflow(claim: Overflows, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    fill = claim.fill
    name = next(name for name, operand in fill.operation.operands.items() if operand is fill.constant)

    def build(slicer: NumericSlicer, constant: Value) -> Outputs:
        slicer.independent_of = lambda found: found.name != "full" and fill_of(found, FLOATS["float16"].max + 1)
        if filled := fill.filled():  # First, so that the constant can refer to its dtype.
            slicer.tensor(filled, "mask" if fill.operation.name == "mul" and is_mask(filled) else "values")
        result = slicer.step(fill.operation, {name: f"tame({slicer.tensor(constant)})"})
        for use in claim.path:
            result = slicer.step(use.operation, {use.operand: result})
        is_silent = not claim.path or claim.path[-1].operation.name not in ("softmax", "log_softmax")
        if is_silent and min(fill.amounts(), default=-1) < 0:
            slicer.program.assume("the result goes into a softmax")
            result = slicer.program.let("weights", f"{result}.softmax(-1)")
        return {"result": result}

    return {"experiment": "overflow", **_with_fix(precisions, build, fill.constant, fix)}


def _with_fix(
    precisions: Sequence[Precision],
    build: Callable[[NumericSlicer, Value], Outputs | None],
    site: Value,
    fix: Fix | None,
) -> Request:
    replacement = after_fix(site, fix) if fix else None
    return variants(
        precisions,
        lambda slicer: build(slicer, site),
        (lambda slicer: build(slicer, replacement)) if replacement else None,
    )


def collisions(claim: Collides, precisions: Sequence[Precision]) -> Request:
    def build(slicer: NumericSlicer) -> Outputs:
        slicer.multiplies = True
        product = operation(claim.result, "matmul")
        slicer.opaque = (
            {identity(each) for each in product.operands.values() if each is not claim.positions} if product else set()
        )
        if not operation(claim.positions, "arange"):
            slicer.tensor(claim.positions, "positions")
        return {"result": slicer.tensor(claim.result)}

    return {"experiment": "collisions", **variants(precisions, build)}


def stalling(claim: Stalls, precisions: Sequence[Precision]) -> Request:
    def build(slicer: NumericSlicer) -> Outputs:
        slicer.opaque = {identity(claim.accumulator)}
        slicer.tensor(claim.accumulator, "state")
        return {"result": slicer.tensor(claim.result)}

    return {"experiment": "stalling", **variants(precisions, build)}


def gradient(claim: WrongGradient, precisions: Sequence[Precision]) -> Request:
    def build(slicer: NumericSlicer) -> Outputs:
        slicer.opaque = {identity(each) for each in (claim.source, claim.mask) if each}
        slicer.as_written = True
        source = slicer.tensor(claim.source)
        mask = slicer.tensor(claim.mask, "rows") if claim.mask else "None"
        return {"result": slicer.tensor(claim.result), "source": source, "mask": mask}

    return {"experiment": "gradient", **variants(precisions, build)}
