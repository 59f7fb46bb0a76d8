"""What every check knows of the run: its models, its optimizers, and cheap samples of their tensors.

A check knows a parameter by its id. torch refuses to swap a tensor that has even a weak reference.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..gauges import fetch, is_measurable, plain
from ..messages import Stack
from ..places import Places

MAX_OPTIMIZERS = 16
"""A script may build one for every sample."""
FIRST_STEPS, EXAMINE_EVERY = 8, 25
SAMPLED = 512


@dataclass(eq=False)
class Stepper:
    """An optimizer, which this does not keep alive."""

    stack: Stack
    """Where it was built."""
    optimizer: weakref.ref[Any]
    steps: int = 0
    """With the one that is under way."""
    schedulers: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)

    @property
    def groups(self) -> list[dict[str, Any]]:
        return list(getattr(self.optimizer(), "param_groups", ()))

    @property
    def parameters(self) -> list[torch.Tensor]:
        return [each for group in self.groups for each in group["params"]]

    @property
    def rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.groups if isinstance(group.get("lr"), int | float | torch.Tensor)]

    @property
    def is_examined(self) -> bool:
        return is_examined(self.steps)


class Run:
    def __init__(self, precision: str | None) -> None:
        self.precision = precision
        """The one to rehearse."""
        self.step = self.shown_step = 1
        """The first counts from where the watching began, and the second from the start of the run."""
        self._steppers: Any = WeakIdKeyDictionary()
        self._followed = 0

    def advance(self, step: int, from_step: int) -> None:
        self.step, self.shown_step = max(step - from_step + 1, 1), step

    def stepper(self, optimizer: Any, stack: Stack) -> Stepper | None:
        """`None` for one of too many."""
        if optimizer not in self._steppers:
            self._followed += 1
            is_followed = self._followed <= MAX_OPTIMIZERS
            self._steppers[optimizer] = Stepper(stack, weakref.ref(optimizer)) if is_followed else None
        found: Stepper | None = self._steppers[optimizer]
        return found

    def steppers(self) -> list[Stepper]:
        """Those whose optimizer is alive."""
        return [each for each in list(self._steppers.values()) if each]

    def held(self) -> set[int]:
        """The ids of the parameters of every optimizer."""
        groups = (group for each in list(self._steppers) for group in getattr(each, "param_groups", ()))
        return {id(each) for group in groups for each in group["params"]}

    @staticmethod
    def models() -> list[torch.nn.Module]:
        """The modules that the script has called itself."""
        return list(Places.roots)

    def orphans(self, stepper: Stepper) -> list[torch.Tensor]:
        """An optimizer that was built too early holds what the model no longer uses."""
        in_models = {id(each) for model in self.models() for each in model.parameters()}
        idle = (each for each in stepper.parameters if each.requires_grad and each.grad is None)
        return [each for each in idle if in_models and id(each) not in in_models]

    @staticmethod
    def names(parameters: Iterable[torch.Tensor]) -> list[str]:
        known = Places.parameter_names()
        return [known.get(id(each), f"a parameter of shape {list(each.shape)}") for each in parameters]


def is_examined(step: int) -> bool:
    """Whether the costly checks look at this step. Two in a row show what one leaves to the next."""
    return step <= FIRST_STEPS or step % EXAMINE_EVERY in (0, 1)


def sample(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """A copy of elements from all over it. Tensors of one shape give the same places."""
    if not is_measurable(local := plain(tensor)) or not local.dtype.is_floating_point:
        return None
    stride = (local.numel() // SAMPLED) | 1  # An even one may meet only one column.
    found: torch.Tensor = local.detach().take(torch.arange(0, local.numel(), stride, device=local.device))
    return found


def has_changed(tensor: torch.Tensor, before: torch.Tensor | None) -> bool:
    now = sample(tensor)
    return now is None or before is None or now.shape != before.shape or not now.equal(before.to(now))


def with_gradients(parameters: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Those whose gradient is not all zero. One that cannot be read gets the benefit of the doubt."""
    given = ((each, plain(each.grad)) for each in parameters if each.grad is not None)
    owned = [(each, gradient._values() if gradient.is_sparse else gradient) for each, gradient in given]
    owned = [(each, gradient) for each, gradient in owned if gradient.numel()]
    read = iter(fetch([gradient.any() for _, gradient in owned if is_measurable(gradient)]))
    return [each for each, gradient in owned if not is_measurable(gradient) or next(read)]


def size_of(parameters: Iterable[torch.Tensor]) -> int:
    return sum(each.numel() for each in parameters if not torch.nn.parameter.is_lazy(each))


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 2} more" * (len(names) > 3)
    return ", ".join(names[: 2 if more else 3]) + more
