"""Tells from a forward pass whether position t sees exactly the tokens up to t."""

from __future__ import annotations

from typing import Any

import torch

from .gauges import is_measurable
from .places import Place

MASKED_BELOW = -1000


class Causality:
    def __init__(self) -> None:
        self._attention: dict[int, bool] = {}
        """For each sequence length, whether all attention over it was causal."""
        self._recurrent: set[torch.nn.Module] = set()
        self._moved = False
        self._is_all_causal: bool | None = None
        """Of the attention operators of other packages, such as flash-attn."""
        self._peeking: dict[int, tuple[torch.Tensor, Place]] = {}
        """For each sequence length, the positions that some attention lets see the next one."""

    def peeks(self, length: int, scored: torch.Tensor) -> Place | None:
        """Where most of the scored positions see the next one. A prefix may, as it is not scored."""
        if self._moved or self._recurrent or length not in self._peeking:
            return None
        positions, place = self._peeking[length]
        is_open = positions[: len(scored)][scored[: len(positions)]]
        return place if len(is_open) and 2 * int(is_open.sum()) > len(is_open) else None

    def holds(self, length: int) -> bool:
        if self._moved:
            return False
        if self._is_all_causal is not None:
            return self._is_all_causal and self._attention.get(length, True)
        if self._recurrent and not self._attention:  # A second network may be a decoder.
            return len(self._recurrent) == 1 and not getattr(next(iter(self._recurrent)), "bidirectional", True)
        return self._attention.get(length, False)

    def see_module(self, module: torch.nn.Module) -> None:
        if isinstance(module, torch.nn.RNNBase | torch.nn.RNNCellBase):
            self._recurrent.add(module)

    def see(self, name: str, arguments: dict[str, Any], output: Any, place: Place) -> None:
        if name in ("_softmax", "_safe_softmax"):
            if is_measurable(output) and output.dim() >= 3 and output.shape[-1] == output.shape[-2]:
                self._attends_by(output, place)
        elif name.startswith("_scaled_dot_product"):
            self._see_fused(arguments, place)
        elif "attn" in name and isinstance(is_causal := arguments.get("causal", arguments.get("is_causal")), bool):
            self._is_all_causal = is_causal and self._is_all_causal is not False  # Its layout is the package's own.
        elif is_measurable(output) and output.dim() == 3 and output.is_floating_point():
            self._moved = self._moved or _moves_positions(name, arguments, output)

    def _see_fused(self, arguments: dict[str, Any], place: Place) -> None:
        length = arguments["query"].shape[-2]
        mask = arguments.get("attn_mask", arguments.get("attn_bias"))
        if arguments.get("is_causal") or mask is None or mask.shape[-2:] != (length, length):
            self._attends(length, bool(arguments.get("is_causal")))
            if not arguments.get("is_causal") and arguments["key"].shape[-2] == length:
                self._peeking.setdefault(length, (torch.ones(length - 1, dtype=torch.bool, device="cpu"), place))
        else:
            self._attends_by(mask if mask.dtype is torch.bool else mask > MASKED_BELOW, place)

    def _attends_by(self, weights: torch.Tensor, place: Place) -> None:
        length = weights.shape[-1]
        self._attends(length, _is_triangular(weights))
        own, following = weights.diagonal(0, -2, -1)[..., :-1], weights.diagonal(1, -2, -1)
        is_open = following if weights.dtype is torch.bool else (following > 0) & (following != own)
        if length > 1 and length not in self._peeking and is_open.any():
            self._peeking[length] = is_open.reshape(-1, length - 1).all(0).cpu(), place

    def _attends(self, length: int, causally: bool) -> None:
        self._attention[length] = causally and self._attention.get(length, True)


def _is_triangular(weights: torch.Tensor) -> bool:
    """A row that is masked entirely has equal weights, and says nothing."""
    own, following = weights.diagonal(0, -2, -1)[..., :-1], weights.diagonal(1, -2, -1)
    closed = (own > 0) & (following == 0)
    peeks = (following > 0) & (following != own)
    # Without causality, only the last token before padding is closed.
    return bool((closed[..., 1:] & closed[..., :-1]).any() & ~peeks.any())


def _moves_positions(name: str, arguments: dict[str, Any], output: torch.Tensor) -> bool:
    """A model that prepends a vector, or shifts its own activations, rightly takes other labels."""
    if name == "slice":
        return arguments.get("dim", 0) % 3 < 2 and bool(arguments.get("start"))
    if name == "cat":
        return arguments.get("dim", 0) % 3 < 2 and len(arguments["tensors"]) > 1
    if name == "constant_pad_nd":
        return any(arguments["pad"][2:])
    return name in ("roll", "flip") or (name == "copy" and output.storage_offset() > 0)
