"""The loss of the tiny model, as the user's code handles it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .free import Free, World, arithmetic


class Loss:
    """What comes out of the model. Arithmetic on it is run, and any other function of it is taken to keep its size."""

    is_carried = True

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def _compute(self, compute: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
        if isinstance(left, Loss) and isinstance(right, Loss) and compute is not operator.add:
            return self
        return Loss(compute(*(each._tensor if isinstance(each, Loss) else float(each) for each in (left, right))))

    __add__, __radd__ = arithmetic(operator.add)
    __sub__, __rsub__ = arithmetic(operator.sub)
    __mul__, __rmul__ = arithmetic(operator.mul)
    __truediv__, __rtruediv__ = arithmetic(operator.truediv)
    div, mul = __truediv__, __mul__
    __exit__ = __setitem__ = lambda self, *_: None
    __enter__ = __call__ = __getitem__ = __neg__ = __pow__ = lambda self, *_, **__: self
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = lambda self, _: Free("comparison")  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("div_", "mul_"):
            raise AttributeError(name)
        return self.detach() if name == "data" else Free(name) if name in ("shape", "size", "numel") else self

    def __iter__(self) -> Iterator[Any]:
        return iter([self] * World.length)

    def __float__(self) -> float:
        return self._tensor.item()

    item = __float__

    def detach(self) -> Loss:
        return Loss(self._tensor.detach())

    def backward(self, gradient: Any = None, *_: Any, **__: Any) -> None:
        self._tensor.backward(gradient, retain_graph=True)  # type: ignore[no-untyped-call]
