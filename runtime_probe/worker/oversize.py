"""Stops a numerical slice before it builds a tensor of a size that the source names."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import torch

from .machine import Unsuitable

MAX_BUILT = 2**23
"""In elements."""
SMALL_LITERALS = 64
"""Code whose numbers multiply to no more than this names no size worth the cost of looking."""


class TooLarge(Unsuitable):
    def __init__(self) -> None:
        super().__init__("the code names a size that is too large to build")


def refusing_large_tensors(code: str) -> AbstractContextManager[object]:
    return _Refusing() if _names_a_size(code) else nullcontext()


@lru_cache(maxsize=64)
def _names_a_size(code: str) -> bool:
    numbers = (each.value for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Constant))
    return "**" in code or math.prod(_magnitudes(numbers)) > SMALL_LITERALS


class _Refusing(torch.overrides.TorchFunctionMode):
    """A call that could give a large result is tried first on tensors without memory."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = list(_leaves([args, kwargs or {}]))
        tensors = [each for each in given if isinstance(each, torch.Tensor)]
        # Beside a tensor, a float is a value. Without one it can be the end of a range.
        bound = math.prod(_magnitudes(each for each in given if isinstance(each, int) or not tensors))
        bound *= math.prod(max(1, each.numel()) for each in tensors) * (bound if func is torch.eye else 1)
        if (
            bound > MAX_BUILT
            and _elements(func, args, (kwargs or {}) | ({} if tensors else {"device": "meta"})) > MAX_BUILT
        ):
            raise TooLarge
        return func(*args, **kwargs or {})


def _elements(function: Any, arguments: Any, options: dict[str, Any]) -> int:
    try:
        result = function(*_hollow(arguments), **_hollow(options))
    except Exception:  # It needs real values, or it raises on those too.
        return 0
    return max((each.numel() for each in _leaves(result) if isinstance(each, torch.Tensor)), default=0)


def _magnitudes(values: Iterator[object]) -> Iterator[float]:
    return (min(max(1, abs(each)), MAX_BUILT + 1) for each in values if isinstance(each, int | float))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value


def _hollow(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _hollow(each) for name, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_hollow, value))
    return value.detach().to("meta") if isinstance(value, torch.Tensor) else value
