"""A real module for the user's constructor, cast or forward pass to act on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .base import Observation, Scene
from .free import Free, World, is_asked_by_torch


class Owner(torch.nn.Module):
    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") or is_asked_by_torch():
                raise
            return Free(f"self.{name}")


class Registration(Scene):
    def __init__(self) -> None:
        super().__init__()
        self.module = Owner()

    def layer(self) -> torch.nn.Module:
        return torch.nn.Linear(2, 2)

    def play(self) -> Observation:
        World.number = 96  # A width that any usual number of heads or groups divides.
        with torch.device("meta"):  # Real sizes then cost nothing.
            self.run()
        for layer in self.seen.get("layer", ()):
            if not self._knows(layer):
                self.subjects = {"layer": layer, "module": self.module}
                return True, "after the constructor, the module's state does not hold the layer's"
        return False, "after the constructor, the module's state holds the layer's"

    def _knows(self, layer: Any) -> bool:
        state = [layer] if isinstance(layer, torch.Tensor) else [*layer.parameters(), *layer.buffers()]
        return {*self.module.parameters(), *self.module.buffers()}.issuperset(state)

    def doubt(self) -> str | None:
        return next(
            (f"`{callee}` is given the {name}, and may register the layer" for callee, name in self.escapes()), None
        )


class Dropout(Scene):
    def __init__(self) -> None:
        super().__init__()
        self.module, self.tensor = Owner(), torch.randn(2048, 2, 2)

    def rate(self, given: Any) -> Any:
        return 0.5 if isinstance(given, Free) else given

    def play(self) -> Observation:
        self.run()  # In train mode, which finds the way to the call.
        self.module.eval()
        before = len(self.seen.get("dropout", ()))
        with torch.no_grad():
            self.run(self.sliced(self) * 4)
        results = self.seen.get("dropout", [])[before:]
        differs = any(not each.equal(results[0]) for each in results)
        return differs, f"passes in eval mode {'differ' if differs else 'are equal'}"


class HalfStep(Scene):
    def __init__(self) -> None:
        super().__init__()
        self.model = Owner()
        self.model.layer = torch.nn.Linear(2, 2)
        self.subjects = {"model": self.model}

    def optimizer(self, kind: Any) -> Callable[..., Any]:
        def build(parameters: Any = None, *settings: Any, **options: Any) -> Any:
            settings = tuple(1e-3 if isinstance(each, Free) else each for each in settings)
            known = {name: each for name, each in options.items() if not isinstance(each, Free) and name != "fused"}
            return kind(known.pop("params", parameters), *settings, **known)

        return build

    def doubt(self) -> str | None:
        return next((f"`{callee}` is given the model, and may cast it back" for callee, _ in self.escapes()), None)

    def play(self) -> Observation:
        self.run()
        for optimizer in self.seen.get("optimizer", ()):
            weights = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
            if not weights:
                return None, "the weights that are trained are not among those that are cast"
            for gradient in (0.0, 1e-5):
                for weight in weights:
                    weight.grad = torch.full_like(weight, gradient)
                optimizer.step()
                if not all(weight.isfinite().all() for weight in weights):
                    return True, f"a step on a gradient of {gradient:g} gives weights that are not finite"
        return False, "steps on zero and tiny gradients keep the weights finite"
