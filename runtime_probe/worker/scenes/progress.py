"""Faults in how training goes on: the weights, the schedule, the model's mode, and memory."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from .base import Observation
from .free import World
from .loop import Loop, Model
from .loss import Loss


class NeverStepped(Loop):
    """Cured, a step follows the flagged backward pass. Planted, no gradient reaches the weights."""

    def arriving(self, gradient: torch.Tensor) -> torch.Tensor:
        return gradient * 0 if self.control == "planted" else gradient

    def noted(self, name: str, value: Any) -> None:
        if name == "backward pass" and self.control == "cured":
            self.optimizer.step()

    def play(self) -> Observation:
        """Weights also change by decay or a clamp. Only learning makes them follow the gradient."""
        self.train()
        is_stuck = self.model.weight.equal(self.again(sign=-1).model.weight)
        return is_stuck, f"the weights {'never ' * is_stuck}follow the gradients"


class RateSkipped(Loop):
    """Cured, the flagged call waits for the first step. Planted, it is sure to advance the schedule."""

    position = 0
    """In the schedule, at the first step."""

    def noted(self, name: str, value: Any) -> None:
        if name == "schedule" and self.control:
            self.scheduler.last_epoch += 1 if self.control == "planted" else -1

    def stepping(self) -> None:
        if not self.updates:
            self.position = self.scheduler.last_epoch
        super().stepping()

    def fault_in(self, update: Any) -> str | None:
        return "already ran past the schedule's first rate" if self.position > 0 else None


class StuckInEval(Loop):
    """Cured, `train()` follows the flagged switch. Planted, nothing undoes that switch."""

    is_switched = False
    """Whether the model is in eval mode and has been since the flagged switch."""

    def train(self) -> None:
        scene = self
        self.modes: list[tuple[bool, bool]] = []

        class Switched(Model):
            def __setattr__(self, name: str, value: Any) -> None:
                if name == "training" and value and scene.control != "planted":
                    scene.is_switched = False
                super().__setattr__(name, value)

        self.model.__class__ = Switched
        super().train()

    def noted(self, name: str, value: Any) -> None:
        if name in ("switch", "load"):
            self.is_switched = not self.model.training
            if self.control == "cured":
                self.model.train()

    def forward(self, learns: bool = True) -> Loss:
        self.modes.append((self.is_switched, self.model.training))
        return super().forward()

    def play(self) -> Observation:
        self.train()
        if any(is_switched for is_switched, _ in self.modes):
            return True, "a training pass ran in eval mode"
        if not self.control and not all(is_training for _, is_training in self.modes):
            return None, "a training pass ran in eval mode, but because of another switch"
        return False, f"all {len(self.modes)} training passes ran in train mode"


class EvaluatedInTrainMode(Loop):
    """Cured, `eval()` comes right before the evaluation. Planted, `train()` does."""

    in_train_mode = 0

    def forward(self, learns: bool = True) -> Loss:
        if not learns:
            if self.control:
                self.model.train(self.control == "planted")
            self.in_train_mode += bool(self.model.training)
        return super().forward()

    def play(self) -> Observation:
        self.train()
        fails = self.in_train_mode > 0
        return fails, "an evaluation ran in train mode" if fails else "every evaluation ran in eval mode"


class GraphsKept(Loop):
    """Only what goes into the flagged store counts. Cured, that is detached. Planted, the loss is kept for good."""

    WINDOW = 32
    """So many recent losses are no leak."""

    def train(self) -> None:
        self.history: list[Any] = []
        self.held: list[Loss] = []
        self.tags: list[weakref.ref[torch.Tensor]] = []
        self.most_alive = 0
        super().train()

    def forward(self, learns: bool = True) -> Loss:
        loss = super().forward()
        self.last_loss = loss if self.control == "planted" else None
        return loss

    def watch(self, name: str, value: Any) -> Any:
        if name == "store" and type(value) in (Loss, float):
            value = self.last_loss or value
        if name == "store" and type(value) is float:
            self.tags.append(weakref.ref(torch.empty(())))  # A number holds no graph.
        if name == "store" and isinstance(value, Loss):
            self.most_alive = max(self.most_alive, sum(tag() is not None for tag in self.tags))
            with torch.enable_grad():
                value = value.detach() if self.control == "cured" else value * 1
            self.tags.append(weakref.ref(tag := torch.empty(())))
            if node := value._tensor.grad_fn:
                node.metadata["tag"] = tag  # So the tag lives as long as this graph.
            self.held += [value] * (self.control == "planted")
        return super().watch(name, value)

    def play(self) -> Observation:
        self.train()
        if World.length < 10 or len(self.tags) < 6:
            return None, "the loop did not make enough turns to tell"
        most = self.most_alive
        if most <= self.WINDOW and most < len(self.tags) - 1:
            World.number = self.WINDOW + 8  # An epoch of unknown length must not pass for a window.
            most = max(most, self.again().most_alive)
        if most > self.WINDOW or self.most_alive == len(self.tags) - 1:
            return True, f"the graphs of {most} batches were alive at once"
        return False, f"of {len(self.tags)} stored losses, at most {most} kept a graph alive at once"
