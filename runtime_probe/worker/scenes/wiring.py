"""Real parameters, states and parsers for the statements that set a run up."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .base import Observation, Scene
from .free import Free, World
from .loop import Loop
from .modules import Owner, contents


class StoredParameter(Scene):
    """Cured, the flagged changes are not made. Planted, what is stored is a copy."""

    MINDS_SIZES = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self.module, self.name = Owner(), name

    def tensor(self, data: Any) -> torch.Tensor:
        return data if isinstance(data, torch.Tensor) else torch.zeros(1)

    def cast(self, method: Any) -> Callable[..., Any]:
        """Any other device is the meta device, and any other dtype float64."""

        def call(*arguments: Any, **options: Any) -> Any:
            dtype = next((each for each in (*arguments, *options.values()) if isinstance(each, torch.dtype)), None)
            if method.__name__ in ("to", "cuda"):
                return method.__self__.to(dtype or "meta")
            return method.__self__.to(dtype or torch.float64) if method.__name__.startswith("type") else method()

        return call

    def watch(self, name: str, value: Any) -> Any:
        if name == "stored value" and self.control == "cured":
            value = self.seen["parameter"][-1]
        return super().watch(name, value)

    def play(self) -> Observation:
        self.run()
        stored = getattr(self.module, self.name)
        if not isinstance(stored, torch.Tensor):
            return None, "the module does not end up with a tensor there"
        stored = stored.clone() if self.control == "planted" else stored
        is_lost = not any(each is stored for each in self.module.parameters())
        return is_lost, f"after the constructor, `{self.name}` is {'none' if is_lost else 'one'} of the parameters"


class Exhausted(Scene):
    """Each watched reader runs through what it is given. Cured, all get what the first got. Planted, nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.LayerNorm(2))
        self.counts: list[int] = []

    def watch(self, name: str, value: Any) -> Any:
        if name != "iterator" and isinstance(value, Iterator | list):
            value = list(value)
            self.first: list[Any] = self.first if self.counts else value
            value = {"cured": self.first, "planted": []}.get(self.control or "", value) if self.counts else value
            self.counts.append(len(value))
        return super().watch(name, value)

    def play(self) -> Observation:
        self.run()
        if len(self.counts) < 2 or not self.counts[0]:
            return None, "the stand-in's parameters were not read twice"
        is_empty = 0 in self.counts
        return is_empty, f"the first reader got {self.counts[0]} parameters, and a later one {min(self.counts)}"


class MovingSnapshot(Loop):
    """Cured, the flagged state is a copy. Planted, the live weights are used in its place."""

    is_live = False

    def state(self) -> dict[str, torch.Tensor]:
        state = torch.nn.Module.state_dict(self.model)
        return {name: each.clone() for name, each in state.items()} if self.control == "cured" else state

    def noted(self, name: str, value: Any) -> None:
        if name == "snapshot":
            tensors = [each for each in contents(value) if isinstance(each, torch.Tensor)]
            self.has_tensors = bool(tensors)
            self.is_live |= self.control == "planted" or any(
                each.data_ptr() == self.model.weight.data_ptr() for each in tensors
            )

    def play(self) -> Observation:
        self.has_tensors = False
        self.train()
        if not (self.has_tensors and self.updates):
            return None, "no snapshot of the stand-in's weights got to where it is used"
        return (
            self.is_live,
            f"the snapshot {'is the memory that' if self.is_live else 'is a copy of what'} the steps change",
        )


class Flag(Scene):
    """Cured, the option reads the text. Planted, its type is `bool`."""

    def __init__(self, flag: str) -> None:
        super().__init__()
        self.flag, self.parser = flag, argparse.ArgumentParser(exit_on_error=False)

    def declare(self, *_: Any, **options: Any) -> None:
        kind = {"cured": lambda text: text == "True", "planted": bool}.get(self.control or "", options.get("type"))
        self.parser = argparse.ArgumentParser(exit_on_error=False)
        self.parser.add_argument("--option", type=str if isinstance(kind, Free | None) else kind)

    def play(self) -> Observation:
        self.run()
        value = self.parser.parse_known_args(["--option", "False"])[0]
        if not isinstance(given := getattr(value, "option", None), bool):
            return None, "the option does not give a bool"
        return given, f"`{self.flag} False` gives {given}"


class Horizon(Loop):
    """Cured, the length is the number of calls. Planted, it is far more."""

    def train(self) -> None:
        self.lengths: dict[str, float] = {}
        self.calls = 0
        super().train()

    def noted(self, name: str, value: Any) -> None:
        if name.startswith("length"):
            self.lengths[name] = float(value)
        self.calls += name == "schedule"

    def forward(self, learns: bool = True) -> Any:
        self.batches_seen = 0  # The run must come to its own end.
        return super().forward()

    def play(self) -> Observation:
        self.train()
        length = float(torch.tensor([*self.lengths.values()]).prod())
        length = {"cured": self.calls, "planted": 4 * self.calls}.get(self.control or "", length)
        if World.was_cut_short or not self.calls:
            return None, "the loop did not run to its end"
        return not 0.75 < self.calls / length < 1.5, f"a schedule of {length:g} steps was advanced {self.calls} times"
