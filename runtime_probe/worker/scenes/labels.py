"""Distinct token ids for the user's label code. The labels are read when it has finished with them."""

from __future__ import annotations

from typing import Any

import torch

from .base import Observation, Scene
from .free import Free, World


def listed(tokens: Any) -> list[Any]:
    return tokens.flatten().tolist() if isinstance(tokens, torch.Tensor) else list(tokens)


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
        return listed(found) if isinstance(found, torch.Tensor | list) else None


class Prompt(Labels):
    """Cured, the flagged store spares the answer's first token. Planted, it reaches one position further."""

    PROMPT = (110, 111, 112)
    MARK = -7
    """What the flagged store writes in a control, which tells its work from that of other stores."""

    def prompt(self) -> Any:
        return self.ids([*self.PROMPT])

    def tokens(self) -> Any:
        return self.ids([*self.PROMPT, 113, 114, 115, 116])

    def watch(self, name: str, value: Any) -> Any:
        if name == "store" and self.control:
            value = [self.MARK] * len(value) if isinstance(value, list) else value * 0 + self.MARK
        if name == "labels":
            self.seen["labels before"].append(listed(value))
        return super().watch(name, value)

    def noted(self, name: str, value: Any) -> Any:
        return listed(value) if name == "tokens" else value

    def play(self) -> Observation:
        labels = self.labels()
        tokens = self.seen.get("tokens", [[]])[0]
        if labels is None or self.PROMPT[-1] not in tokens[:-1]:
            return None, "the labels are not made of the prompt and an answer"
        position = tokens.index(self.PROMPT[-1])  # Shifted labels hold the answer's first token here.
        label, first = int(labels[position]), int(tokens[position + 1])
        if self.control == "cured" and label == self.MARK:
            label = int(self.seen["labels before"][0][position])
        elif self.control == "planted" and labels[position - 1] == self.MARK:
            label = self.MARK
        if label >= 0 and label != first:
            return None, "the labels do not line up with the tokens"
        return label < 0, f"the first token of the answer is {'never ' * (label < 0)}a target"


class Padding(Labels):
    """Cured, the flagged rows are full. Planted, neither the id nor the attention mask gives their padding away."""

    PAD, FILLER = 1, 9

    def padded(self) -> Any:
        padding = [self.FILLER if self.control else self.PAD] * (World.length - 3)  # No fixed cut fits every run.
        if self.is_tensor:
            return torch.tensor([[10, 11, *range(20, 20 + len(padding))], [14, 15, *padding]])
        return [10, 11, 12, 13, *padding]

    def encoded(self) -> Any:
        batch: Any = Free("batch")
        batch.input_ids = batch["input_ids"] = ids = self.padded()
        batch.attention_mask = batch["attention_mask"] = self.ids((torch.as_tensor(ids) != self.PAD).long().tolist())
        return batch

    def play(self) -> Observation:
        labels = self.labels()
        if not labels or 11 not in labels:
            return None, "the labels are not made of the padded tokens"
        is_a_target = (self.FILLER if self.control == "planted" else self.PAD) in labels
        return is_a_target, f"padding is {'never ' * (not is_a_target)}a target"
