"""Compares a token loss's real targets with the token ids that the model embedded."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

from .batches import COMPARED_PASSES
from .causality import Causality
from .gauges import is_measurable
from .messages import Alignment
from .places import Place

AGREEMENT = 0.98
MIN_POSITIONS = 6
IGNORED = -100
EXAMINE_EVERY = 50


class Labels:
    """One forward pass."""

    def __init__(self) -> None:
        self.causality = Causality()
        self._ids: deque[torch.Tensor] = deque(maxlen=16)
        self._found: deque[Alignment] = deque(maxlen=16)
        self._has_next_token_loss = False

    @property
    def has_begun(self) -> bool:
        return bool(self._ids)

    def alignments(self) -> list[Alignment]:
        """Beside a next-token loss, one that looks further ahead is multi-token prediction."""
        return [each for each in self._found if each["ahead"] == 1 or not self._has_next_token_loss]

    def see(self, name: str, arguments: dict[str, Any], output: Any, place: Place, step: int) -> None:
        if name == "embedding":
            ids = arguments["indices"]
            if is_measurable(ids) and ids.dim() <= 2:
                self._ids.append(torch.atleast_2d(ids).to("cpu", copy=True))  # type: ignore[no-untyped-call]
        elif self._ids and (targets := _targets(name, arguments)) is not None:
            if match := self._match(targets):
                self._found.append({"stack": list(place.stack), "step": step, "ahead": match[0], "positions": match[1]})
        else:
            self.causality.see(name, arguments, output)

    def _match(self, targets: torch.Tensor) -> tuple[int, int] | None:
        """How far ahead the targets lie, and how many positions show it."""
        layouts = [layout for ids in self._ids for layout in _layouts(ids, targets)]
        for ahead in (1, 0, 2):
            for ids, rows in layouts:
                positions = _agreeing(ids, rows, ahead)
                if positions < MIN_POSITIONS:
                    continue
                self._has_next_token_loss |= ahead == 1
                if self.causality.holds(ids.shape[1]):
                    return ahead, positions
        return None


def labels_for(passes_done: int) -> Labels | None:
    """None for a pass that is not examined."""
    return Labels() if passes_done < COMPARED_PASSES or passes_done % EXAMINE_EVERY == 0 else None


def _targets(name: str, arguments: dict[str, Any]) -> torch.Tensor | None:
    if name in ("nll_loss_forward", "nll_loss2d_forward"):
        targets, ignored = arguments["target"], arguments["ignore_index"]
    elif name == "gather" and arguments["self"].requires_grad and arguments["index"].shape[-1:] == (1,):
        targets, ignored = arguments["index"], IGNORED
    else:
        return None
    return targets.masked_fill(targets == ignored, IGNORED).cpu().flatten() if is_measurable(targets) else None


def _layouts(ids: torch.Tensor, targets: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Both with one sequence a row, from batch-first and from sequence-first tensors."""
    for first in (True, False):
        rows = ids if first else ids.T
        length, rest = divmod(len(targets), len(rows))
        if not rest and rows.shape[1] - 2 <= length <= rows.shape[1]:
            yield rows, targets.view(len(rows), length) if first else targets.view(length, len(rows)).T


def _agreeing(ids: torch.Tensor, targets: torch.Tensor, ahead: int) -> int:
    """The number of telling positions, if nearly all of them hold the token that far ahead."""
    length = min(targets.shape[1], ids.shape[1] - max(ahead, 1))
    if length < 1:
        return 0
    targets, expected = targets[:, :length], ids[:, ahead : ahead + length]
    # Where a token repeats, as padding does, the right and the wrong target are the same.
    telling = (targets != IGNORED) & (expected != (ids[:, :length] if ahead == 1 else ids[:, 1 : 1 + length]))
    count = int(telling.sum())
    return count if int((targets == expected)[telling].sum()) >= AGREEMENT * count else 0
