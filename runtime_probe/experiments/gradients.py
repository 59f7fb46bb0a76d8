"""Claims about where a loss sends its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainlint.api import (
    LOSSES,
    Precision,
    Value,
    WrongGradient,
    identity,
    ingredients,
    is_at,
    is_mask,
    known,
    loss_terms,
    number,
    operation,
    operation_at,
    strip,
)

from ..slice.operations import step
from ..slice.program import CannotSlice
from ..slice.slicer import Slicer
from ..slice.ways import Way, each_way


def gradient(claim: WrongGradient, precisions: Sequence[Precision]) -> dict[str, Any]:
    def cut_masked(way: Way) -> dict[str, Any] | None:
        assert claim.mask
        slicer = Slicer(way)
        way.reach(claim.result)
        source = slicer.stand_in(_before_any_mask(way.here(claim.source)), "values")
        product = operation_at(way.here(claim.result))
        factors = [each for each in product.operands.values() if not is_at(each, claim.mask)] if product else []
        loss = operation(strip(factors[0], known.CASTS | known.RESHAPES | {"div"}), *LOSSES) if factors else None
        if loss is None:
            raise CannotSlice("the loss is not in sight")
        # The loss comes first, as the mask may be read from its labels.
        marks = {"source": source, "loss": slicer.code(loss.value)}
        unreduced = {key: each for key, each in loss.operands.items() if key not in ("size_average", "reduce")}
        marks["cured"] = step(
            slicer, replace(loss, operands=unreduced | {"reduction": loss.value}), {"reduction": "'none'"}
        )
        marks |= {"mask": slicer.code(claim.mask), "result": slicer.code(claim.result)}
        slicer.finish()
        return slicer.program.as_steps(marks)

    def cut_total(way: Way) -> dict[str, Any] | None:
        slicer = Slicer(way)
        way.reach(claim.result)
        wanted = identity(way.here(claim.source))
        source = slicer.stand_in(claim.source, "values", is_scalar=True)
        for term in loss_terms(way.here(claim.result)):
            if wanted not in map(identity, ingredients(term)) and number(term) is None:
                slicer.stand_in(term, "values", is_scalar=True)
        result = slicer.code(claim.result)
        slicer.finish()
        is_read = source in slicer.program.needed_for([result])
        return slicer.program.as_steps({"source": source, "result": result}) if is_read else None

    return {"experiment": "gradient", **each_way(precisions, cut_masked if claim.mask else cut_total)}


def _before_any_mask(prediction: Value) -> Value:
    """The prediction before its rows are selected, or a mask is put on it."""
    source = strip(prediction, known.SAME_ELEMENTS)
    masked = operation(source, "mul", "masked_fill")
    sides = [masked.input, masked.get("other") or masked["mask"]] if masked else []
    unmasked = [each for each in sides if not is_mask(each)]
    return unmasked[0] if len(unmasked) == 1 else source
