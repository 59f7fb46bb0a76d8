"""Distinct token ids for the user's label code. The labels are read when it has finished with them."""

from __future__ import annotations

from typing import Any

import torch

from .base import Observation, Scene
from .free import Free


class Labels(Scene):
    """People hold tokens in tensors or in lists, and few statements run on both."""

    is_tensor = False

    def ids(self, tokens: list[Any]) -> Any:
        return torch.tensor(tokens) if self.is_tensor else tokens

    def tensor(self, tokens: Any, *_: Any, **__: Any) -> torch.Tensor:
        if isinstance(tokens, torch.Tensor):
            return tokens.clone()
        return torch.tensor([int(each) if isinstance(each, Free) else each for each in tokens])

    def labels(self) -> list[Any] | None:
        try:
            self.run()
        except (TypeError, AttributeError):
            self.is_tensor = True
            self.seen.clear()
            self.run()
        found = self.seen.get("labels", [None])[0]
        return (
            found.flatten().tolist() if isinstance(found, torch.Tensor) else found if isinstance(found, list) else None
        )


class Prompt(Labels):
    PROMPT = (110, 111, 112)

    def prompt(self) -> Any:
        return self.ids([*self.PROMPT])

    def tokens(self) -> Any:
        return self.ids([*self.PROMPT, 113, 114, 115, 116])

    def noted(self, name: str, value: Any) -> Any:
        return value if name != "tokens" else value.tolist() if isinstance(value, torch.Tensor) else list(value)

    def play(self) -> Observation:
        labels = self.labels()
        tokens = self.seen.get("tokens", [[]])[0]
        if labels is None or self.PROMPT[-1] not in tokens[:-1]:
            return None, "the labels are not made of the prompt and an answer"
        position = tokens.index(self.PROMPT[-1])  # Shifted labels hold the answer's first token here.
        label, first = int(labels[position]), int(tokens[position + 1])
        if label >= 0 and label != first:
            return None, "the labels do not line up with the tokens"
        return label < 0, f"the first token of the answer is {'never ' * (label < 0)}a target"


class Padding(Labels):
    PAD = 1

    def padded(self) -> Any:
        if self.is_tensor:
            return torch.tensor([[10, 11, 12, 13], [14, 15, self.PAD, self.PAD]])
        return [10, 11, 12, 13, self.PAD, self.PAD]

    def encoded(self) -> Any:
        batch: Any = Free("batch")
        batch.input_ids = batch["input_ids"] = ids = self.padded()
        batch.attention_mask = batch["attention_mask"] = self.ids((torch.as_tensor(ids) != self.PAD).long().tolist())
        return batch

    def play(self) -> Observation:
        labels = self.labels()
        if not labels or 11 not in labels:
            return None, "the labels are not made of the padded tokens"
        return self.PAD in labels, f"padding is {'never ' * (self.PAD not in labels)}a target"
