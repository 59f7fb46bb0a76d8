"""Claims about which token a position is trained towards."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from trainlint.api import (
    Alignment,
    Element,
    Fix,
    Misaligned,
    Miscounts,
    Operation,
    Parameter,
    Track,
    alignment,
    as_token_loss,
    fed_into,
    identity,
    in_callers,
    ingredients,
    operation,
    operation_at,
    present,
    resolve,
    source_of,
    track,
)

from ..slice.fixed import after_fix
from ..slice.tokens import TokenSlicer

Sliced = dict[str, Any]


def misaligned(claim: Misaligned, fix: Fix | None) -> dict[str, Any]:
    """Labels that are a parameter are followed into each caller that makes them from the model's input."""
    aligned = alignment(claim.loss)
    is_given = not aligned.inputs and isinstance(aligned.labels.root, Parameter)
    twins = filter(None, map(operation_at, in_callers(claim.loss.value) if is_given else ()))
    losses = [each for each in map(as_token_loss, twins) if each and present(track(each["target"]).root)]
    contexts = [each if _is_made_of_the_input(alignment(each)) else claim.loss for each in losses] or [claim.loss]
    distinct = {each.value: each for each in contexts}
    return {"experiment": "alignment", "slices": [_with_its_fix(each, fix) for each in distinct.values()]}


def _with_its_fix(loss: Operation, fix: Fix | None) -> Sliced:
    sliced, replacement = _slice(loss), after_fix(loss.value, fix) if fix else None
    fixed = operation_at(replacement) if replacement else None
    return sliced | {"fixed": _slice(fixed)} if fixed else sliced


def _slice(loss: Operation) -> Sliced:
    aligned = _through_moves(alignment(loss))
    slicer = TokenSlicer()
    is_handed_over = all(isinstance(resolve(each), Element) for each in present(aligned.labels.root))
    if not (aligned.inputs or is_handed_over) and _is_made_of_the_input(aligned):
        slicer.program.doubts["any confirmation"] = f"`{source_of(aligned.labels.root)}` is not run, and may shift them"
    return slicer.slice(loss, aligned)


def _through_moves(aligned: Alignment) -> Alignment:
    """The analysis stops at an operation whose offset it cannot tell. Running it does tell."""
    labels = aligned.labels
    while not aligned.inputs and (move := operation(labels.root, "pad", "roll", "narrow")):
        before = track(move.input, ignoring=True)
        labels = Track(before.root, steps=[*labels.steps, labels.root, *before.steps])
        if inputs := next((each for each in _inputs(aligned) if identity(each.root) == identity(labels.root)), None):
            return replace(aligned, labels=labels, inputs=inputs)
    return aligned


def _inputs(aligned: Alignment) -> list[Track]:
    return [track(argument) for argument, _ in fed_into(aligned.logits.root)]


def _is_made_of_the_input(aligned: Alignment) -> bool:
    parts = set(map(identity, ingredients(aligned.labels.root)))
    return any(identity(each.root) in parts for each in _inputs(aligned))


def miscounts(claim: Miscounts) -> dict[str, Any]:
    return {"experiment": "alignment", "slices": [TokenSlicer().slice_labels(claim)]}
