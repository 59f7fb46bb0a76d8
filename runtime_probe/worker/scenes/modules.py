"""A real module for the user's constructor, cast or forward pass to act on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .base import Observation, Scene
from .free import Free, World, is_asked_by_torch, unpacked


class Owner(torch.nn.Module):
    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") or is_asked_by_torch():
                raise
            return Free(f"self.{name}")

    def forward(self, *_: Any, **__: Any) -> Free:
        return Free("output")

    def apply(self, function: Any) -> Any:
        """It visits the layers that are registered, to set their weights."""
        return self if isinstance(function, Free) else super().apply(function)

    def register_buffer(self, name: str, tensor: Any, *_: Any, **__: Any) -> None:
        super().register_buffer(name, None if isinstance(tensor, Free) else tensor)


def contents(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return [each for item in unpacked(value) for each in contents(item)]
    return [value]


def state_of(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.nn.Module):
        return [*value.parameters(), *value.buffers()]
    return [value] if isinstance(value, torch.nn.Parameter) else []


class Registration(Scene):
    """Cured, what the flagged container holds is registered. Planted, nothing is."""

    MINDS_SIZES = False

    def __init__(self) -> None:
        super().__init__()
        self.module = Owner()

    def watch(self, name: str, value: Any) -> Any:
        return super().watch(name, list(value) if isinstance(value, Iterator) else value)

    def layer(self) -> torch.nn.Module:
        return torch.nn.Linear(2, 2)

    def play(self) -> Observation:
        World.number = 96  # A width that any usual number of heads or groups divides.
        with torch.device("meta"):  # Where the layers are.
            self.run()
        held = [each for container in self.seen.get("container", ()) for each in contents(container)]
        for number, each in enumerate(held if self.control == "cured" else ()):
            if isinstance(each, torch.nn.Module | torch.nn.Parameter):
                setattr(self.module, f"cured_{number}", each)
        state = set() if self.control == "planted" else {*self.module.parameters(), *self.module.buffers()}
        for layer in (*self.seen.get("layer", ()), *held):
            if not state.issuperset(state_of(layer)):
                self.subjects = {"layer": layer, "module": self.module}
                return True, "after the constructor, the module's state does not hold the layer's"
        if not self.control and any(isinstance(each, Free) for each in held):
            return None, "the container also holds objects that were not built"
        return False, "after the constructor, the module's state holds the layer's"

    def doubt(self) -> str | None:
        """It takes the module to register a layer, unless the module keeps what a call made of the layer."""
        kept = tuple(repr(each) for each in vars(self.module).values() if isinstance(each, Free))
        given = (
            callee
            for callee, name in self.escapes()
            if name == "module" or callee.startswith("self.") or any(each.startswith(callee) for each in kept)
        )
        return next((f"`{callee}` is not run, and may register the layer" for callee in given), None)


class Dropout(Scene):
    """Cured, the flagged call has a rate of 0 in eval mode. Planted, it never has, and the mode is not switched."""

    def __init__(self) -> None:
        super().__init__()
        self.module, self.tensor = Owner(), torch.randn(2048, 2, 2)

    def dropping(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Any rate but 0 becomes a half, as a few passes could show nothing of one near 0 or 1."""
        position, name, default = (4, "dropout_p", 0) if "attention" in function.__name__ else (1, "p", 0.5)

        def call(*arguments: Any, **options: Any) -> Any:
            rate = arguments[position] if len(arguments) > position else options.get(name, default)
            is_cured = self.control == "cured" and not self.module.training
            rate = 0.5 * (not is_cured and (isinstance(rate, Free) or rate != 0 or self.control == "planted"))
            if len(arguments) > position:
                return function(*arguments[:position], rate, *arguments[position + 1 :], **options)
            return function(*arguments, **options | {name: rate})

        return call

    def play(self) -> Observation:
        self.run()  # In train mode, which finds the way to the call.
        self.module.train(self.control == "planted")
        before = len(self.seen.get("dropout", ()))
        with torch.no_grad():
            self.run(self.sliced(self) * 4)
        results = self.seen.get("dropout", [])[before:]
        differs = any(not each.equal(results[0]) for each in results)
        return differs, f"passes in eval mode {'differ' if differs else 'are equal'}"


class HalfStep(Scene):
    """Cured, the flagged cast is undone. Planted, the weights are in fp16 and the epsilon is the default."""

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

    def noted(self, name: str, value: Any) -> Any:
        if name == "cast" and self.control == "cured":
            self.model.float()
        return value

    def play(self) -> Observation:
        self.run()
        for optimizer in self.seen.get("optimizer", ()):
            for group in optimizer.param_groups if self.control == "planted" else ():
                self.model.half()
                group["eps"] = 1e-8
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
