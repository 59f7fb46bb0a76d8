"""A tiny model for the user's training loop. Each batch moves one weight, so a step shows which batches it used."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .base import Observation, Scene
from .free import Enough, Free, World
from .loss import Loss


class Update(NamedTuple):
    applied: torch.Tensor
    passes: list[torch.Tensor]
    """The true gradient of each backward pass since the update before."""
    clips: list[Callable[[torch.Tensor], object]]
    rate: float


class Scaler(torch.GradScaler):
    """Unless that is the question, a missing `update` is taken to be called out of sight."""

    owes_update = False
    scene: Loop

    def scale(self, loss: Any) -> Any:
        if self.owes_update and self.scene.aspect != "update":
            self.update()
        self.scene.scale = self.get_scale()
        return Loss(super().scale(loss._tensor)) if isinstance(loss, Loss) else loss

    def step(self, *arguments: Any, **options: Any) -> Any:
        self.owes_update = True
        return super().step(*arguments, **options)

    def update(self, *_: Any) -> None:
        self.owes_update = False
        super().update()


class Model(torch.nn.Linear):
    def forward(self, *_: Any, **__: Any) -> Any:
        return Free("output")

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name in ("weight", "bias") or name[0] == "_" else Free(f"model.{name}")


class Loop(Scene):
    BATCHES, RATE = 256, 1e-3

    def __init__(self, aspect: str, repeats: bool = False, is_scaled: bool | None = None) -> None:
        """With `is_scaled`, the backward pass is out of sight, and is made before each call."""
        super().__init__()
        self.aspect, self.repeats, self.is_scaled = aspect, repeats, is_scaled
        self.model = Model(self.BATCHES, 1, bias=False)
        self.scale = 1.0
        self.twin = torch.zeros(self.BATCHES, requires_grad=True)  # It shows each pass's gradient, in fp32.
        self.twin.register_hook(lambda gradient: self.passes.append(gradient / self.scale))  # type: ignore[no-untyped-call]
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=self.RATE)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 1, 0.5)
        self.scaler = Scaler(self.twin.device.type)
        self.scaler.scene = self
        self.optimizer.register_step_pre_hook(self._note_update)
        self.optimizer.register_step_post_hook(lambda *_: None if aspect == "stale" else self.model.zero_grad())
        self.subjects = {"optimizer": self.optimizer, "model": self.model}
        self.passes: list[torch.Tensor] = []
        self.clips: list[Callable[[torch.Tensor], object]] = []
        self.updates: list[Update] = []
        self.graphs: list[weakref.ref[torch.Tensor]] = []
        self.modes: list[tuple[bool, bool]] = []
        self.most_alive = 0
        self.history: list[Any] = []

    @property
    def size(self) -> float:
        """Of a gradient. The longer run has extreme ones: no limit spares them, and no weight of a loss saves them."""
        mild, extreme = {"underflow": (1e-8, 1e-10), "average": (1e-4, 1e-4)}.get(self.aspect, (1.0, 1e4))
        return mild if World.length < 10 else extreme

    def forward(self, learns: bool = True) -> Loss:
        if len(self.graphs) == self.BATCHES:
            raise Enough
        self.modes.append((learns, self.model.training))
        self.most_alive = max(self.most_alive, sum(graph() is not None for graph in self.graphs))
        batch = (torch.arange(self.BATCHES) == len(self.graphs)).float()
        output = (
            torch.nn.functional.linear(batch, self.model.weight).float().sum() + (self.twin * batch).sum()
        ) * self.size
        self.graphs.append(weakref.ref(batch))
        node: Any = output.grad_fn
        if node:
            node.metadata["batch"] = batch  # So the batch lives as long as its graph.
        return Loss(output)

    def backward(self, loss: Any, *_: Any, **__: Any) -> None:
        loss.backward()

    def autocast(self, dtype: str) -> Any:
        return torch.autocast(self.twin.device.type, getattr(torch, dtype))

    def clip_grad_norm_(self, _: Any = None, max_norm: Any = 1, *__: Any, **___: Any) -> Any:
        return self._clip(lambda weights: torch.nn.utils.clip_grad_norm_(weights, float(max_norm)))

    def clip_grad_value_(self, _: Any = None, clip_value: Any = 1, *__: Any, **___: Any) -> Any:
        return self._clip(lambda weights: torch.nn.utils.clip_grad_value_(weights, float(clip_value)))

    def _clip(self, clip: Callable[[torch.Tensor], object]) -> Any:
        self.clips.append(clip)
        return None if self.model.weight.grad is None else clip(self.model.weight)

    def _note_update(self, *_: Any) -> None:
        gradient = self.model.weight.grad
        applied = torch.zeros_like(self.twin) if gradient is None else gradient[0].clone()
        self.updates.append(Update(applied, self.passes, self.clips, self.optimizer.param_groups[0]["lr"]))
        self.passes, self.clips = [], []

    def noted(self, name: str, value: Any) -> Any:
        return len(self.graphs)

    def play(self) -> Observation:
        start, entries = self.model.weight.detach().clone(), self.sliced(self)
        if self.is_scaled is not None:
            entries.insert(
                0, lambda: (self.scaler.scale(self.forward()) if self.is_scaled else self.forward()).backward()
            )
        try:
            self.run(entries * (World.length if self.repeats else 1))
        except RuntimeError as error:
            if "has already been called" not in str(error):
                raise
            return True, f"the scaler raises: {error}"
        if self.aspect in ("modes", "graph"):
            return self._modes() if self.aspect == "modes" else self._graphs()
        if self.aspect == "unstepped" and self.passes:
            is_stuck = self.model.weight.equal(start)
            return is_stuck, f"the weights {'never changed' if is_stuck else 'change'}"
        updates = [each for each in self.updates if each.passes]
        for number, update in enumerate(updates, 1):
            if wrong := self._fault_in(update):
                return True, f"step {number} {wrong}"
        if len(updates) < 2 or (self.aspect == "average" and not all(map(self._is_averaged, updates))):
            return None, "the loop did not make enough whole steps to tell"
        return False, f"all {len(updates)} steps were right"

    def _fault_in(self, update: Update) -> str | None:
        correct = torch.zeros_like(self.twin)
        correct.grad = true = sum(update.passes, torch.zeros_like(self.twin))
        for clip in update.clips:
            clip(correct)
        ratio, count = float(update.applied.double().norm() / true.double().norm()), len(update.passes)
        if self.aspect == "rate":
            skips = update is self.updates[0] and update.rate != self.RATE
            return "already ran at the schedule's second rate" if skips else None
        if self.aspect == "stale":
            return "also applied earlier batches' gradients" if update.applied[true == 0].any() else None
        if self.aspect == "underflow":
            return f"applied 0 for a gradient of {self.size:g}" if ratio == 0 else None
        if self.aspect == "average":
            is_summed = count > 1 and ratio > 0.99 and update.applied.abs().sum() > 0.99 * count * self.size
            return f"applied the sum of {count} micro-batches' gradients, not their mean" if is_summed else None
        is_wrong = self.aspect == "gradients" and not torch.allclose(update.applied, true, 0.02, 0)
        return f"applied a gradient {ratio:.2g} times the correct one" if is_wrong else None

    def _is_averaged(self, update: Update) -> bool:
        return (
            bool(update.applied.abs().sum() < 1.01 * self.size) and max(len(each.passes) for each in self.updates) > 1
        )

    def _modes(self) -> Observation:
        for learns, is_training in self.modes:
            if learns != is_training:
                return True, "a training pass ran in eval mode" if learns else "an evaluation ran in train mode"
        if not any(before < len(self.modes) for before in self.seen.get("switch", [0])):
            return None, "the loop ended before the model ran again"
        return False, f"all {len(self.modes)} passes ran in their right mode"

    def _graphs(self) -> Observation:
        """A window of recent losses is no leak, so it takes many graphs, or that none was ever let go."""
        if World.length < 10 or len(self.graphs) < 7:
            return None, "the loop did not make enough turns to tell"
        if self.most_alive > 32 or self.most_alive >= max(5, len(self.seen["store"]) - 1):
            return True, f"the graphs of {self.most_alive} batches were alive at once"
        return False, f"of {len(self.graphs)} batches, at most {self.most_alive} kept a graph alive at once"
