"""Claims about values: what to slice, which steps to mark, and what cures the flagged spot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trainlint.api import (
    LOSSES,
    Collides,
    Fix,
    LosesPrecision,
    Operation,
    Overflows,
    Precision,
    Singular,
    Stalls,
    Unstable,
    Value,
    WrongLoss,
    is_at,
    known,
    may_require_grad,
    operation,
    operation_at,
    origin,
    possible_operations,
    records_gradients,
    source_of,
)

from ..slice.fixed import after_fix
from ..slice.operations import step
from ..slice.program import Step
from ..slice.simplify import simplify
from ..slice.slicer import MAX_STEPS, Slicer
from ..slice.surroundings import follow, guard, repairs_after
from ..slice.ways import Way, each_way, is_differentiated

Request = dict[str, Any]
POSITIONS = 4096
STEPS_TO_THE_SCORES = 10
"""Little but their dtype bears on a mask's constant."""


def sweep(claim: Unstable | Singular | LosesPrecision, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    *others, operand = claim.operands if isinstance(claim, Singular) else (claim.operand,)
    flagged = _among_the_choices(origin(claim.result), claim)
    is_trained = is_differentiated(claim.result)

    def cut(way: Way) -> Request | None:
        slicer = Slicer(way)
        slicer.watched = {"operand": operand} | dict.fromkeys(["other"] * len(others), others[0] if others else operand)
        if isinstance(claim, Unstable):
            slicer.path = claim.path
            slicer.watched |= {"target": claim.target} if claim.target else {}
        if isinstance(claim, WrongLoss):
            slicer.roles["operand"] = "probabilities" if "kl_div" in claim.stable_form else "values"
        elif others and flagged and flagged.name == "div":  # A weighted sum is 0 where its weights are.
            slicer.stand_in(others[0], "values", low=0, high=0, is_scalar=True)
        if isinstance(claim, Unstable) and claim.target and flagged:
            slicer.roles["target"] = {"kl_div": "probabilities"}.get(
                flagged.name, "classes" if flagged.name in known.TOKEN_LOSSES else "mask"
            )
        way.reach(claim.result)
        here = _among_the_choices(way.source(claim.result, enters=False), claim)
        result = _each_sample(slicer, here) if here and here.name in LOSSES else slicer.code(claim.result)
        if "operand" not in slicer.marks:
            if not (variable := slicer.variable(operand)):
                return None
            slicer.marks["operand"] = variable
        end = follow(slicer, result, repairs_after(way.here(claim.result)))
        marks = {"result": result, "end": end}
        if fix and (replacement := after_fix(way.here(claim.result), fix)):
            fixed, slicer.program.reuses_steps = operation_at(replacement), True
            marks["fixed"] = _each_sample(slicer, fixed) if fixed and fixed.name in LOSSES else slicer.code(replacement)
        if not is_trained:
            slicer.program.doubts["gradient"] = "the project's callers take none"
        elif slicer.not_run and not may_require_grad(way.here(operand)):
            slicer.program.doubts["gradient"] = "the operand is not seen to take one"
        return _finish(slicer, marks, claim.result)

    is_a_root = flagged is not None and flagged.name in ("log", "sqrt", "pow")
    return {
        "experiment": "sweep",
        "cure": "stable" if isinstance(claim, Unstable) else "moved" if isinstance(claim, Singular) else "float64",
        "stable_form": getattr(claim, "stable_form", ""),
        "ordinary": isinstance(claim, WrongLoss),
        "needs_no_negative": isinstance(claim, Singular) and is_a_root,
        "operand": source_of(operand),
        "differentiated": records_gradients(claim.result),
        **each_way(precisions, cut),
    }


def _among_the_choices(result: Value, claim: object) -> Operation | None:
    """Where an option chooses the loss, the one that the claim is about."""
    options = possible_operations(result)
    return next(
        (each for each in options if f"{each.name}(" in getattr(claim, "stable_form", "")), next(iter(options), None)
    )


def _each_sample(slicer: Slicer, loss: Operation) -> str:
    """The loss before its weights and its reduction, which is what the correct form gives."""
    prediction, target = slicer.code(loss.input), slicer.code(loss["target"])
    if loss.name not in known.TOKEN_LOSSES:
        target = f"{target}.to({prediction}.dtype)"
    code = f"torch.nn.functional.{loss.name}({prediction}, {target}, reduction='none')"
    return slicer.program.let("loss", Step(code, source_of(loss.value)))


def overflow(claim: Overflows, fix: Fix | None, precisions: Sequence[Precision]) -> Request:
    fill = claim.fill
    name = next(name for name, operand in fill.operation.operands.items() if operand is fill.constant)

    def cut(way: Way) -> Request | None:
        slicer = Slicer(way)
        slicer.tames_fills = True
        found = operation_at(way.here(fill.operation.value)) or fill.operation
        way.reach(found.value)
        if filled := fill.filled():  # First, so that the constant can refer to its dtype.
            slicer.watched = {"filled": filled}
            slicer.steps_allowed = STEPS_TO_THE_SCORES
            slicer.code(filled)
            slicer.steps_allowed = MAX_STEPS
        constant = slicer.program.let("constant", slicer.code(found[name], "bound"))
        result = step(slicer, found, {name: constant})
        end = follow(slicer, result, claim.path)
        last = claim.path[-1].operation if claim.path else found
        if last.name in ("softmax", "log_softmax"):
            end = follow(slicer, end, repairs_after(way.here(last.value)))
        elif min(fill.amounts(), default=-1) < 0:
            end = slicer.program.let("weights", Step(f"{end}.softmax(-1)", kind="assumed"))
        marks = {"constant": constant, "operand": constant, "result": result, "end": end}
        if fix and (replacement := after_fix(found[name], fix)):
            marks["fixed"] = slicer.program.let("limit", slicer.code(replacement, "bound"))
        return _finish(slicer, marks, found.value)

    return {"experiment": "sweep", "cure": "tamed", "differentiated": False, **each_way(precisions, cut)}


def collisions(claim: Collides, precisions: Sequence[Precision]) -> Request:
    def cut(way: Way) -> Request | None:
        slicer = Slicer(way)
        slicer.roles = {"positions": "positions"}
        way.reach(claim.result)
        if product := operation(way.here(claim.result), *known.PRODUCTS):
            is_first = is_at(product.input, claim.positions)
            for each, is_positions in ((product.input, is_first), (product["other"], not is_first)):
                shape = ((POSITIONS, 1) if is_first else (1, POSITIONS)) if is_positions else (1, 1)
                slicer.stand_in(each, "positions" if is_positions else "values", shape=shape)
        return _finish(slicer, {"result": slicer.code(claim.result)})

    return {"experiment": "collisions", **each_way(precisions, cut)}


def stalling(claim: Stalls, precisions: Sequence[Precision]) -> Request:
    def cut(way: Way) -> Request | None:
        slicer = Slicer(way)
        way.reach(claim.result)
        state = slicer.stand_in(claim.accumulator, "state")
        return _finish(slicer, {"operand": state, "result": slicer.code(claim.result)})

    return {"experiment": "stalling", **each_way(precisions, cut)}


def _finish(slicer: Slicer, marks: dict[str, str], flagged: Value | None = None) -> Request:
    slicer.program.reuses_steps = False
    if flagged and (passes := guard(slicer, flagged)):
        marks["passes"] = passes
    slicer.finish()
    marks = {
        mark: code if slicer.is_a_variable(code) else slicer.program.let(mark, code)
        for mark, code in (slicer.marks | marks).items()
    }
    simplify(slicer.program, set(marks.values()))
    return slicer.program.as_steps(marks)
