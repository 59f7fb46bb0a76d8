"""EOS is never a target, BOS is doubled, padding is scored, or a batch has no target."""

from __future__ import annotations

from typing import Any

import torch

from ..gauges import is_measurable
from ..labels import IGNORED, TokenCall, ignores_every_target
from ..messages import Stack
from ..places import Place
from .check import Check
from .run import Run, Stepper, is_examined

MIN_ENDS = 4


class TokenTargets(Check):
    KIND = "token-targets"
    NEEDS = "no model with a transformers config was given input_ids and labels"
    wants_operators = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._ends = self._scored_ends = 0

    def after_step(self, stepper: Stepper, stack: Stack) -> None:
        self.wants_operators = is_examined(self.run.step + 1)

    def operator(self, name: str, arguments: dict[str, Any], output: Any, place: Place, calls: list[Any]) -> None:
        if ignores_every_target(name, arguments) and arguments["self"].requires_grad:
            self._no_target(list(place.stack))

    def _no_target(self, stack: Stack) -> None:
        message = (
            "every target of this batch is ignored; drop the samples whose answer is cut off, or allow longer ones"
        )
        self.report("no target", stack, message)

    def tokens(self, call: TokenCall, stack: Stack) -> None:
        self.has_looked()
        ids, labels, is_scored = call.ids, call.labels, call.labels != IGNORED
        if not is_scored.any():
            self._no_target(stack)
        if not call.is_causal or labels.shape != ids.shape or not (labels == ids)[is_scored].all():
            return
        bos, eos, pad = (_token_ids(call.config, f"{each}_token_id") for each in ("bos", "eos", "pad"))
        has_mask = is_measurable(call.mask) and call.mask.shape == ids.shape
        is_real = call.mask.cpu() != 0 if has_mask else ~torch.isin(ids, pad).flip(-1).cummin(-1).values.flip(-1)
        # Where padding is EOS, its first token is the end of the text.
        if ((is_scored & ~is_real).sum(-1) > 1).any():
            message = (
                f"{int((is_scored & ~is_real).sum())} padding tokens of this batch are targets, so the model learns to "
                "predict padding; set labels[attention_mask == 0] = -100"
            )
            self.report("padding", stack, message)
        if (has_mask or not torch.isin(bos, eos).any()) and _starts_twice(torch.isin(ids, bos), is_real):
            message = "every sample starts with two BOS tokens; tokenize rendered text with add_special_tokens=False"
            self.report("bos", stack, message)
        if has_mask:
            self._count_ends((torch.isin(ids, eos) & is_real)[:, 1:], is_scored[:, 1:], stack)

    def _count_ends(self, is_an_end: torch.Tensor, is_scored: torch.Tensor, stack: Stack) -> None:
        """Those in a prompt are rightly ignored, so only one that follows a target counts."""
        self._ends += int((is_an_end[:, 1:] & is_scored[:, :-1]).sum())
        self._scored_ends += int((is_an_end & is_scored).sum())
        if self._scored_ends:
            self.retract("eos")
        elif self._ends >= MIN_ENDS:
            message = (
                "EOS is never a target, so the model does not learn to stop; mask the labels by attention_mask, "
                "and not by a pad_token_id that equals EOS"
            )
            self.report("eos", stack, message)


def _token_ids(config: Any, name: str) -> torch.Tensor:
    given = getattr(config, name, None)
    listed = given if isinstance(given, list) else [given]
    return torch.tensor([each for each in listed if isinstance(each, int)], dtype=torch.long, device="cpu")


def _starts_twice(is_bos: torch.Tensor, is_real: torch.Tensor) -> bool:
    position = is_real.cumsum(-1) * is_real
    return bool(((is_bos & (position == 1)).any(-1) & (is_bos & (position == 2)).any(-1)).all())
