"""Compares a token loss's real targets with the token ids that the model embedded."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import torch

from .causality import Causality
from .gauges import is_measurable
from .messages import COMPARED_PASSES, Alignment
from .places import Place

AGREEMENT = 0.98
MIN_POSITIONS = 6
IGNORED = -100
EXAMINE_EVERY = 50
_TOKEN_LOSSES = ("nll_loss_forward", "nll_loss2d_forward")


class TokenCall(NamedTuple):
    """What a transformers model is given. The ids and the labels are on the CPU."""

    ids: torch.Tensor
    labels: torch.Tensor
    mask: Any
    config: Any
    is_causal: bool


def token_call(model: torch.nn.Module, args: Any, kwargs: dict[str, Any]) -> TokenCall | None:
    ids: Any = kwargs.get("input_ids", next(iter(args), None))
    labels: Any = kwargs.get("labels")
    if not all(is_measurable(each) and each.dim() == 2 and each.dtype is torch.long for each in (ids, labels)):
        return None
    if not (inner := [each for each in islice(model.modules(), 8) if hasattr(vars(each).get("config"), "model_type")]):
        return None
    is_causal = any(type(each).__name__.endswith(("CausalLM", "LMHeadModel")) for each in inner)
    return TokenCall(ids.cpu(), labels.cpu(), kwargs.get("attention_mask"), inner[0].config, is_causal)


def ignores_every_target(name: str, arguments: dict[str, Any]) -> bool:
    """Of a loss that takes the mean, which is then 0 / 0. It waits for the device."""
    is_a_mean = name in _TOKEN_LOSSES and arguments["reduction"] == 1 and is_measurable(arguments["target"])
    return is_a_mean and bool((arguments["target"] == arguments["ignore_index"]).all())


class Labels:
    """One forward pass."""

    def __init__(self) -> None:
        self.causality = Causality()
        self._ids: deque[torch.Tensor] = deque(maxlen=16)
        self._found: deque[Alignment] = deque(maxlen=16)
        self._has_next_token_loss = False
        self._given: tuple[TokenCall, Place, int] | None = None

    @property
    def has_begun(self) -> bool:
        return bool(self._ids)

    def alignments(self) -> list[Alignment]:
        """Beside a next-token loss, one that looks further ahead is multi-token prediction."""
        if self._given and not self._found:  # A fused loss is no operator, but the model shifts its labels by one.
            call, place, step = self._given
            self._compare(call.labels[:, 1:].flatten(), place, step)
        return [each for each in self._found if each["ahead"] == 1 or not self._has_next_token_loss]

    def see_call(self, call: TokenCall, place: Place, step: int) -> None:
        if call.is_causal and call.labels.shape == call.ids.shape:
            self._given = call, place, step

    def see(self, name: str, arguments: dict[str, Any], output: Any, place: Place, step: int) -> None:
        if name == "embedding":
            ids = arguments["indices"]
            if is_measurable(ids) and ids.dim() <= 2:
                self._ids.append(torch.atleast_2d(ids).to("cpu", copy=True))  # type: ignore[no-untyped-call]
        elif self._ids and (targets := _targets(name, arguments)) is not None:
            self._compare(targets, place, step)
        else:
            self.causality.see(name, arguments, output, place)

    def _compare(self, targets: torch.Tensor, place: Place, step: int) -> None:
        layouts = [layout for ids in self._ids for layout in _layouts(ids, targets)]
        for ahead in (1, 0, 2):
            for ids, rows in layouts:
                positions = _agreeing(ids, rows, ahead)
                if positions < MIN_POSITIONS:
                    continue
                self._has_next_token_loss |= ahead == 1
                peeks = self._peeks(ids, rows) if ahead == 1 else None
                if peeks or self.causality.holds(ids.shape[1]):
                    stack, attention = list(place.stack), list(peeks.stack) if peeks else None
                    self._found.append(
                        {"stack": stack, "step": step, "ahead": ahead, "positions": positions, "peeks": attention}
                    )
                    return

    def _peeks(self, ids: torch.Tensor, targets: torch.Tensor) -> Place | None:
        """With other tokens in the pass, the attention may be an encoder's."""
        texts = (each for each in self._ids if not _counts_or_repeats(each))
        has_others = any(not (each.equal(ids) or each.equal(ids.T)) for each in texts)
        return None if has_others else self.causality.peeks(ids.shape[1], (targets != IGNORED).any(0))


def labels_for(passes_done: int) -> Labels | None:
    """None for a pass that is not examined."""
    return Labels() if passes_done < COMPARED_PASSES or passes_done % EXAMINE_EVERY == 0 else None


def _targets(name: str, arguments: dict[str, Any]) -> torch.Tensor | None:
    if name in _TOKEN_LOSSES:
        targets, ignored = arguments["target"], arguments["ignore_index"]
    elif name == "gather" and arguments["self"].requires_grad and arguments["index"].shape[-1:] == (1,):
        targets, ignored = arguments["index"], IGNORED
    else:
        return None
    return targets.masked_fill(targets == ignored, IGNORED).cpu().flatten() if is_measurable(targets) else None


def _counts_or_repeats(ids: torch.Tensor) -> bool:
    """As the ids of positions and of segments do."""
    return any(
        bool(((steps >= 0) & (steps <= 1)).all()) for steps in (ids.diff(dim=1), ids.diff(dim=0)) if steps.numel()
    )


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
