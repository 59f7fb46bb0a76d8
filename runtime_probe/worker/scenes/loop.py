"""A tiny model for the user's training loop. Each batch moves one weight, so a step shows which batches it used."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .base import Observation, Scene
from .free import Enough, Free, World
from .loss import Loss


class Update(NamedTuple):
    applied: torch.Tensor
    passes: list[torch.Tensor]
    """The gradient of each backward pass since the update before."""


class Clip(NamedTuple):
    function: Callable[[torch.Tensor, float], object]
    limit: float

    def cut(self, weight: torch.Tensor, widened_by: float = 1.0) -> None:
        if weight.grad is not None:
            self.function(weight, self.limit * widened_by)


class Scaler(torch.GradScaler):
    owes_update = False
    scene: Loop

    def scale(self, loss: Any) -> Any:
        if self.owes_update and self.scene.FORGIVES_A_MISSING_UPDATE:
            self.update()
        return Loss(super().scale(loss._tensor)) if isinstance(loss, Loss) else loss

    def step(self, optimizer: Any, *_: Any, **__: Any) -> None:
        if not isinstance(optimizer, Free):
            self.owes_update = True
            super().step(optimizer)

    def update(self, *_: Any, **__: Any) -> None:
        if self.owes_update:
            self.owes_update = False
            super().update()


class Groups(list[dict[str, Any]]):
    """The one group of parameters answers for all of the user's."""

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(0 if isinstance(index, int) else index)


class Model(torch.nn.Linear):
    def forward(self, *_: Any, **__: Any) -> Any:
        return Free("output")

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name in ("weight", "bias") or name[0] == "_" else Free(f"model.{name}")


class Loop(Scene):
    """Whatever could hide or mimic the fault is set right: clips and the scaler do nothing, and a step clears."""

    BATCHES, RATE = 256, 1e-3
    SIZES = (1.0, 1e4)
    """Of a gradient. The longer run has extreme ones: no limit spares them, and no weight of a loss saves them."""
    FORGIVES_A_MISSING_UPDATE = True
    sign = 1
    scale: float | None = None
    """The scaler's, where it is switched on."""

    def __init__(self, repeats: bool = False, is_scaled: bool | None = None) -> None:
        """With `is_scaled`, the backward pass is out of sight, and is made before each call."""
        super().__init__()
        self.repeats, self.is_scaled = repeats, is_scaled
        self.model = Model(self.BATCHES, 1, bias=False)
        torch.nn.init.constant_(self.model.weight, 1e-3)
        self.model.weight.register_hook(self.arriving)  # type: ignore[no-untyped-call]
        self.twin = torch.zeros(self.BATCHES, requires_grad=True)  # It shows each pass's gradient, in fp32.
        self.twin.register_hook(lambda gradient: self.passes.append(gradient))  # type: ignore[no-untyped-call]
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=self.RATE)
        self.optimizer.param_groups = Groups(self.optimizer.param_groups)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 1, 0.5)
        self.optimizer.register_step_pre_hook(lambda *_: self.stepping())
        self.optimizer.register_step_post_hook(lambda *_: self.stepped())
        self.subjects = {"optimizer": self.optimizer, "model": self.model}
        self.batches_seen = 0
        self.passes: list[torch.Tensor] = []
        self.updates: list[Update] = []

    @property
    def size(self) -> float:
        return self.sign * self.SIZES[World.length > 10]

    def forward(self, learns: bool = True) -> Loss:
        if self.batches_seen == self.BATCHES:
            raise Enough
        self.model.weight.requires_grad_()  # Whatever the code freezes, these are the weights that it trains.
        batch = (torch.arange(self.BATCHES) == self.batches_seen).float()
        self.batches_seen += 1
        return Loss((self.output(batch).float().sum() + (self.twin * batch).sum()) * self.size)

    def output(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(batch, self.model.weight)

    def backward(self, loss: Any, *_: Any, **__: Any) -> None:
        loss.backward()

    def arriving(self, gradient: torch.Tensor) -> torch.Tensor:
        """What a backward pass adds to the weight's gradient."""
        return gradient

    def gradient(self) -> torch.Tensor:
        held = self.model.weight.grad
        return torch.zeros_like(self.twin) if held is None else held[0].clone()

    def clip_grad_norm_(self, _: Any = None, max_norm: Any = 1, *__: Any, **___: Any) -> torch.Tensor:
        norm: torch.Tensor = self.gradient().norm()
        self.clipping(Clip(torch.nn.utils.clip_grad_norm_, float(max_norm)))
        return norm

    def clip_grad_value_(self, _: Any = None, clip_value: Any = 1, *__: Any, **___: Any) -> None:
        self.clipping(Clip(torch.nn.utils.clip_grad_value_, float(clip_value)))

    def clipping(self, clip: Clip) -> None:
        self.last_clip = clip

    def stepping(self) -> None:
        self.updates += [Update(self.gradient(), self.passes)] * bool(self.passes)
        self.passes = []

    def stepped(self) -> None:
        self.model.zero_grad(set_to_none=False)

    def noted(self, name: str, value: Any) -> Any:
        return None  # A value that is kept would keep its graph.

    def train(self) -> None:
        World.visits.clear()
        self.scaler = Scaler(self.twin.device.type, self.scale or 1.0, enabled=self.scale is not None)
        self.scaler.scene = self
        entries = self.sliced(self)
        if self.is_scaled is not None:
            entries.insert(
                0, lambda: (self.scaler.scale(self.forward()) if self.is_scaled else self.forward()).backward()
            )
        self.run(entries * (World.length if self.repeats else 1))

    def again(self, **changes: Any) -> Any:
        """Another run of the loop, on a fresh model."""
        other = type(self)(self.repeats, self.is_scaled)
        vars(other).update({"sliced": self.sliced, "control": self.control} | changes)
        other.train()
        return other

    def play(self) -> Observation:
        self.train()
        for number, update in enumerate(self.updates, 1):
            if wrong := self.fault_in(update):
                return True, f"step {number} {wrong}"
        if len(self.updates) < 2:
            return None, "the loop did not make enough whole steps to tell"
        return False, f"all {len(self.updates)} steps were right"

    def fault_in(self, update: Update) -> str | None:
        return None
