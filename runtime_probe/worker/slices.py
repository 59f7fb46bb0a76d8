"""A slice as a function, and what an experiment says about it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Request = dict[str, Any]
SHAPE = (8, 8)


class Trial(NamedTuple):
    verdict: str
    witness: str | None = None
    reason: str = ""


class Slice:
    def __init__(self, sliced: dict[str, Any]) -> None:
        self.inputs: list[dict[str, Any]] = sliced["inputs"]
        self.facts = sliced
        self._code = compile(sliced["code"], "<slice>", "exec")

    def function(self, **helpers: Any) -> Callable[..., dict[str, Any]]:
        builtins = {each.__name__: each for each in (float, abs, pow, slice, len)}
        namespace = {"__builtins__": builtins, "torch": torch, "math": math, "plain": _plain, "SHAPE": SHAPE, **helpers}
        exec(self._code, namespace)
        found: Callable[..., dict[str, Any]] = namespace["sliced"]
        return found

    def with_role(self, *roles: str) -> list[dict[str, Any]]:
        return [each for each in self.inputs if each["role"] in roles]


def dtype_of(described: dict[str, Any], precision: str) -> torch.dtype:
    found: torch.dtype = getattr(torch, described["dtypes"][precision] if "dtypes" in described else "bool")
    return found


def within_range(values: torch.Tensor, described: dict[str, Any], precision: str) -> torch.Tensor:
    """The values as the free input can hold them."""
    dtype = dtype_of(described, precision)
    limit = torch.finfo(dtype).max if dtype.is_floating_point else 1e4
    return values.double().clamp(max(described.get("low", 0), -limit), min(described.get("high", 1), limit)).to(dtype)


def _plain(value: Any) -> Any:
    """A copy that an operation may change in place."""
    return value.clone() if isinstance(value, torch.Tensor) else value


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:140]}"
