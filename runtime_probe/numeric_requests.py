"""Requests for the claims about values, dtypes and gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from trainlint.api import (
    FLOATS,
    Collides,
    Fix,
    LosesPrecision,
    Overflows,
    Precision,
    Singular,
    Stalls,
    Unstable,
    Use,
    Value,
    WrongGradient,
    WrongLoss,
    fill_of,
    identity,
    ingredients,
    is_mask,
    known,
    loss_terms,
    operation,
    records_gradients,
    source_of,
    uses,
)

from .dependence import sources
from .fixed import after_fix
from .gradient_slicer import GradientSlicer
from .numeric_slicer import NumericSlicer
from .shaped_slicer import ShapedSlicer
from .variants import Build, Outputs, Slicer, variants

Request = dict[str, Any]


def sweep(claim: Unstable | Singular | LosesPrecision, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    operands = claim.operands if isinstance(claim, Singular) else (claim.operand,)
    target = claim.target if isinstance(claim, Unstable) else None
    is_elementwise = (
        isinstance(claim, Unstable)
        and "-1" not in claim.stable_form
        and "cross_entropy(" not in claim.stable_form.replace("binary_cross", "")
    )
    selection = _selection(claim.result, operands[-1])

    def prepare(slicer: NumericSlicer, result: Value) -> None:
        slicer.path = claim.path if isinstance(claim, Unstable) else ()
        # A numerator is of no interest beyond being finite, and what computes it may not run.
        is_free = isinstance(claim, WrongLoss) or (len(operands) > 1 and operation(claim.result, "div"))
        slicer.opaque = {identity(operands[0])} if is_free else set()
        slicer.has_square_inputs = False
        slicer.operand = identity(operands[-1])
        slicer.operand_sources = {identity(each) for each in sources(result, slicer.opaque, through_selectors=False)}

    def build(slicer: NumericSlicer, result: Value) -> Outputs | None:
        prepare(slicer, result)
        slicer.reduces = not is_elementwise
        outputs = {"result": slicer.tensor(result)}
        if selection:
            outputs["taken"] = "~" * (selection.operand == "other") + slicer.tensor(selection.operation["condition"])
            outputs["result"] = slicer.program.let("selected", f"{outputs['result']}.where({outputs['taken']}, 0)")
        if result is not claim.result:
            return outputs
        watched = [slicer.variable(operand) for operand in operands]
        if None in watched:
            return None
        return outputs | {
            "operands": f"[{', '.join(map(str, watched))}]",
            "target": str(target and slicer.variable(target)),
        }

    def build_shaped(slicer: ShapedSlicer, result: Value) -> Outputs | None:
        slicer.goes_through_products = True
        if isinstance(claim, Unstable) and result is claim.result:
            # The stable form is applied to the operand, so from there on no element may move.
            prepare(slicer, result)
            slicer.tensor(claim.operand)
            slicer.keeps_layout = False
        outputs = build(slicer, result)
        return outputs and outputs | ({} if is_elementwise or slicer.keeps_layout else {"axes": slicer.axes})

    return {
        "experiment": "sweep",
        "reference": claim.stable_form
        if isinstance(claim, Unstable)
        else "finite"
        if isinstance(claim, Singular)
        else "float64",
        "ordinary": isinstance(claim, WrongLoss),
        "elementwise": is_elementwise,
        "operand": source_of(operands[-1]),
        "differentiated": records_gradients(claim.result),
        **_with_fix(precisions, build, None if isinstance(claim, WrongLoss) else build_shaped, claim.result, fix),
    }


def _selection(result: Value, operand: Value) -> Use | None:
    """The `where` that keeps the result only for some values of the operand. Elsewhere only its gradient can harm."""
    for _ in range(4):
        if len(later := uses(result)) != 1 or later[0][0].name not in known.ELEMENTWISE - known.COMPARISONS:
            break
        use = Use(*later[0], None)
        if use.operation.name == "where":
            test = operation(use.operation["condition"], *known.COMPARISONS)
            tested = {identity(part) for part in ingredients(test.input, limit=6)} if test else set()
            return use if tested & {identity(part) for part in ingredients(operand, limit=6)} else None
        result = use.operation.value
    return None


def overflow(claim: Overflows, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    fill = claim.fill
    name = next(name for name, operand in fill.operation.operands.items() if operand is fill.constant)

    def build(slicer: NumericSlicer, constant: Value) -> Outputs:
        slicer.independent_of = lambda found: found.name != "full" and fill_of(found, FLOATS["float16"].max + 1)
        if filled := fill.filled():  # First, so that the constant can refer to its dtype.
            slicer.tensor(filled, "mask" if fill.operation.name == "mul" and is_mask(filled) else "values")
        result = slicer.step(fill.operation, {name: f"tame({slicer.tensor(constant)})"})
        for use in claim.path:
            result = slicer.follow(use, result)
        is_silent = not claim.path or claim.path[-1].operation.name not in ("softmax", "log_softmax")
        if is_silent and min(fill.amounts(), default=-1) < 0:
            slicer.program.assume("the result goes into a softmax")
            result = slicer.program.let("weights", f"{result}.softmax(-1)")
        return {"result": result}

    return {"experiment": "overflow", **_with_fix(precisions, build, build, fill.constant, fix)}


def _with_fix(
    precisions: Sequence[Precision],
    build: Callable[[NumericSlicer, Value], Outputs | None],
    build_shaped: Callable[[ShapedSlicer, Value], Outputs | None] | None,
    site: Value,
    fix: Fix | None,
) -> Request:
    replacement = after_fix(site, fix) if fix else None

    def both(builder: Callable[[Slicer, Value], Outputs | None]) -> tuple[Build[Slicer], Build[Slicer] | None]:
        fixed = (lambda slicer: builder(slicer, replacement)) if replacement else None
        return lambda slicer: builder(slicer, site), fixed

    return variants(NumericSlicer, precisions, *both(build), shaped=both(build_shaped) if build_shaped else None)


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

    return {"experiment": "collisions", **variants(NumericSlicer, precisions, build)}


def stalling(claim: Stalls, precisions: Sequence[Precision]) -> Request:
    def build(slicer: NumericSlicer) -> Outputs:
        slicer.opaque = {identity(claim.accumulator)}
        slicer.tensor(claim.accumulator, "state")
        return {"result": slicer.tensor(claim.result)}

    return {"experiment": "stalling", **variants(NumericSlicer, precisions, build)}


def gradient(claim: WrongGradient, precisions: Sequence[Precision]) -> Request:
    def build_masked(slicer: GradientSlicer) -> Outputs:
        assert claim.mask
        source = slicer.source(claim.source, claim.mask)
        product = operation(claim.result)
        for factor in product.operands.values() if product else ():
            if factor is not claim.mask:  # The loss first: the mask may be read from its labels.
                slicer.tensor(factor)
        mask = slicer.tensor(claim.mask, "mask")
        return {"result": slicer.tensor(claim.result), "source": source, "mask": mask}

    def build_total(slicer: GradientSlicer) -> Outputs | None:
        wanted = identity(claim.source)
        others = (term for term in loss_terms(claim.result) if wanted not in map(identity, ingredients(term)))
        slicer.opaque = {wanted, *map(identity, others)}
        result, source = slicer.tensor(claim.result), slicer.variable(claim.source)
        return {"result": result, "source": source} if source else None

    build = build_masked if claim.mask else build_total
    return {"experiment": "gradient", "masked": bool(claim.mask), **variants(GradientSlicer, precisions, build)}
