"""Runs loss code on distinct token ids, and reads from the gradient what each position is trained towards."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from itertools import product
from typing import Any

import torch

from . import repro
from .machine import Machine, activation_dtype
from .oversize import refusing_large_tensors
from .slices import NOT_PLANTED, Request, Slice, Trial, first_line, unless_it_raises

# Primes, so that a wrong guess at a size cannot happen to fit.
BATCH, LENGTH, STREAM, VOCABULARY = 2, 7, 19, 37
FIRST_TOKEN = 10
"""Above the ids that people ignore as padding."""


def trained_pairs(out: dict[str, Any]) -> tuple[list[int], list[int]]:
    """The input tokens that get a gradient, and the token that each is pushed towards."""
    gradient = torch.autograd.grad(out["loss"].sum(), out["logits"])[0]
    trained = (gradient < 0).any(-1)
    return out["fed"][trained].tolist(), gradient.argmin(-1)[trained].tolist()


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    inputs = _fitting_inputs(sliced, precision, machine)
    with machine.running(precision):
        outputs = _function(sliced, precision)(**inputs)
    tokens, targets = trained_pairs(outputs)
    distances = {target - token for token, target in zip(tokens, targets, strict=True)}
    witness = f"tokens {tokens[:3]} are trained towards {targets[:3]}"
    if len(distances) != 1 or abs(min(distances)) > 2:  # Further off, the stand-in's layout is not the user's.
        return Trial("inconclusive", None, "the targets lie at no fixed distance from the inputs")
    (distance,) = distances
    further = f"the token {abs(distance)} {'ahead' if distance > 0 else 'back'}"
    what = "each position is trained towards " + {0: "its own token", 1: "the next token"}.get(distance, further)
    # The control moves the labels along the sequence: onto the next token, or off it.
    moved = _distances(sliced, inputs, 1 - distance or -1, precision, machine)
    if distance == 1 and moved != {0}:
        return Trial("inconclusive", None, NOT_PLANTED)
    if distance != 1 and moved != {1}:
        return Trial("inconclusive", None, f"{what}, but moving the labels does not cure that")
    if distance == 1:
        return Trial("dismissed", witness, what)
    fixed = sliced.fixed
    holds = unless_it_raises(lambda: run(fixed, request, precision, machine).holds) if fixed else None
    ending = [
        repro.shortened(inspect.getsource(trained_pairs)),
        "moved = lambda labels: labels",
        f"stand_in = lambda fed: torch.zeros(*fed.shape, {VOCABULARY}, requires_grad=True)",
    ]
    ending += [f"out = sliced({', '.join(map(_written, inputs.values()))})", "tokens, targets = trained_pairs(out)"]
    ending.append(f"assert targets[0] == tokens[0] + 1, f'{what}: {{tokens}} towards {{targets}}'")
    return Trial("confirmed", witness, what, holds, repro.script(sliced.facts["code"], ending))


def _distances(sliced: Slice, inputs: dict[str, Any], by: int, precision: str, machine: Machine) -> set[int]:
    """From each token to its target, once every label is that many tokens further on. Token ids count up."""
    with machine.running(precision):
        outputs = _function(sliced, precision, by)(**inputs)
    return {target - token for token, target in zip(*trained_pairs(outputs), strict=True)}


def _function(sliced: Slice, precision: str, by: int = 0) -> Callable[..., dict[str, Any]]:
    def stand_in(tokens: torch.Tensor) -> torch.Tensor:
        return torch.zeros(*tokens.shape, VOCABULARY, dtype=activation_dtype(precision), requires_grad=True)

    return sliced.function(stand_in=stand_in, moved=lambda labels: labels.where(labels < 0, labels + by))


def _written(value: Any) -> str:
    return f"torch.tensor({value.tolist()})" if isinstance(value, torch.Tensor) else str(value)


def _fitting_inputs(sliced: Slice, precision: str, machine: Machine) -> dict[str, Any]:
    """Tries the layouts and the unknown sizes until the code runs."""
    function = _function(sliced, precision)
    (described,) = sliced.with_role("tokens")
    names = [each["name"] for each in sliced.with_role("size")]
    rows = torch.arange(FIRST_TOKEN, FIRST_TOKEN + BATCH * LENGTH).view(BATCH, LENGTH)
    stream = torch.arange(FIRST_TOKEN, FIRST_TOKEN + STREAM)
    errors = []
    for tokens in (rows, rows.T.contiguous(), stream) if described["batched"] else (stream,):
        for sizes in product((VOCABULARY, BATCH, LENGTH, LENGTH - 1), repeat=len(names)):
            inputs = {described["name"]: tokens, **dict(zip(names, sizes, strict=True))}
            try:
                with machine.rehearsing(precision), refusing_large_tensors(sliced.facts["code"]):
                    outputs = function(**inputs)
                if outputs["loss"].isfinite().all() and min(outputs["fed"].shape) > 1:
                    return inputs | {described["name"]: tokens.to(machine.device)}
            except (RuntimeError, ValueError, IndexError) as error:
                errors.append(error)
    raise ValueError(f"no shapes fit{f'; {first_line(errors[0])}' if errors else ''}")
