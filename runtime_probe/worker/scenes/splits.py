"""A small dataset, which the user's statements split with torch's own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .base import Observation, Scene
from .free import Free


class Rows:
    """Each sample is its number, with the transform that it went through."""

    def __init__(self, transform: Any = None) -> None:
        self.transform = transform

    def __len__(self) -> int:
        return 64

    def __getitem__(self, index: int) -> tuple[int, Any]:
        return range(64)[index], self.transform


class Splits(Scene):
    def __init__(self) -> None:
        super().__init__()
        self.listing = Rows()

    def random_split(self, dataset: Any, lengths: Any, generator: Any = None) -> Any:
        if isinstance(dataset, Free):
            return dataset
        count = len(lengths) if isinstance(lengths, list | tuple) else 2
        is_real = isinstance(generator, torch.Generator)
        return torch.utils.data.random_split(
            dataset, [1 / count] * count, generator if is_real else torch.default_generator
        )

    def samples(self, name: str) -> set[Any] | None:
        data = self.seen[name][-1] if self.seen[name] else None
        return {data[at] for at in range(len(data))} if isinstance(data, Rows | torch.utils.data.Subset) else None


class Overlap(Splits):
    """Cured, what is trained on is taken out of the validation data. Planted, it is put in."""

    def play(self) -> Observation:
        self.run()
        held_out, trained = self.samples("validation data"), self.samples("training data")
        if held_out is None or trained is None:
            return None, "the stand-in's samples did not get to both loaders"
        held_out = {"cured": held_out - trained, "planted": held_out | trained}.get(self.control or "", held_out)
        shared = len(held_out & trained)
        return shared > 0, f"{shared} of {len(held_out)} validation samples were trained on"


class SharedTransform(Splits):
    """Cured, the flagged half has a dataset of its own, which gets the transform. Planted, the store is lost."""

    def transform(self, value: Any) -> Callable[..., Any]:
        self.given = lambda: value
        return self.given

    def play(self) -> Observation:
        self.run()
        half: Any = self.seen["half"][-1] if self.seen["half"] else None
        if type(half).__name__ != "Subset" or not self.seen["transform"]:
            return None, "the stand-in was not split"
        if self.control:
            half.dataset = Rows(self.given if self.control == "cured" else None)
            self.listing.transform = None
        if half[0][1] is not self.given:
            return True, "the samples of this half did not go through the transform"
        is_shared = self.listing.transform is self.given
        return is_shared, f"the samples of the other half {'went' if is_shared else 'did not go'} through it too"
