"""Runs loss code on distinct token ids, and reads from the gradient what each position is trained towards."""

from __future__ import annotations

from itertools import product
from typing import Any

import torch

from .machine import Machine, activation_dtype
from .slices import Request, Slice, Trial, first_line

# Primes, so that a wrong guess at a size cannot happen to fit.
BATCH, LENGTH, STREAM, VOCABULARY = 2, 7, 19, 37
FIRST_TOKEN = 10
"""Above the ids that people ignore as padding."""


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    outputs = _outputs(sliced, precision, machine)
    gradient = torch.autograd.grad(outputs["loss"].sum(), outputs["logits"])[0]
    trained = (gradient < 0).any(-1)
    tokens, targets = outputs["fed"][trained], gradient.argmin(-1)[trained]
    distances = set((targets - tokens).tolist())
    if len(distances) != 1:
        return Trial("inconclusive", None, "the targets lie at no fixed distance from the inputs")
    witness = f"tokens {tokens[:3].tolist()} are trained towards {targets[:3].tolist()}"
    (distance,) = distances
    if distance == 1:
        return Trial("dismissed", witness, "each position is trained towards the next token")
    towards = "its own token" if distance == 0 else f"the token {abs(distance)} {'ahead' if distance > 0 else 'back'}"
    return Trial("confirmed", witness, f"each position is trained towards {towards}")


def _outputs(sliced: Slice, precision: str, machine: Machine) -> dict[str, Any]:
    """Tries the layouts and the unknown sizes until the code runs."""

    def stand_in(tokens: torch.Tensor) -> torch.Tensor:
        return torch.zeros(*tokens.shape, VOCABULARY, dtype=activation_dtype(precision), requires_grad=True)

    function = sliced.function(stand_in=stand_in)
    (described,) = sliced.with_role("tokens")
    names = [each["name"] for each in sliced.with_role("size")]
    rows = torch.arange(FIRST_TOKEN, FIRST_TOKEN + BATCH * LENGTH, device=machine.device).view(BATCH, LENGTH)
    stream = torch.arange(FIRST_TOKEN, FIRST_TOKEN + STREAM, device=machine.device)
    errors = []
    for tokens in (rows, rows.T.contiguous(), stream) if described["batched"] else (stream,):
        for sizes in product((VOCABULARY, BATCH, LENGTH, LENGTH - 1), repeat=len(names)):
            try:
                with machine.running(precision):
                    outputs = function(**{described["name"]: tokens}, **dict(zip(names, sizes, strict=True)))
                if outputs["loss"].isfinite().all() and min(outputs["fed"].shape) > 1:
                    return outputs
            except (RuntimeError, ValueError, IndexError) as error:
                errors.append(error)
    raise ValueError(f"no shapes fit{f'; {first_line(errors[0])}' if errors else ''}")
