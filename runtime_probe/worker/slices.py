"""A slice as a function, and what an experiment says about it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Request = dict[str, Any]
SHAPE = (8, 8)


class Trial(NamedTuple):
    verdict: str
    witness: str | None = None
    reason: str = ""
    fix_holds: bool | None = None
    repro: str | None = None


class Slice:
    def __init__(self, sliced: dict[str, Any]) -> None:
        self.inputs: list[dict[str, Any]] = sliced["inputs"]
        self.facts = sliced
        self.fixed = Slice(sliced["fixed"]) if "fixed" in sliced else None
        self._code = compile(sliced["code"], "<slice>", "exec")

    def function(self, **helpers: Any) -> Callable[..., dict[str, Any]]:
        namespace = {"torch": torch, "math": math, "plain": plain, "SHAPE": SHAPE, **helpers}
        exec(self._code, namespace)
        found: Callable[..., dict[str, Any]] = namespace["sliced"]
        return found

    def in_float64(self) -> Slice:
        code = re.sub(r"\.(?:half|bfloat16|float)\(\)", ".double()", self.facts["code"])
        return Slice({"code": re.sub(r"torch\.(?:b?float16|float32)", "torch.float64", code), "inputs": self.inputs})

    def for_fixed(self, inputs: dict[str, Any], precision: str) -> dict[str, Any] | None:
        """The same inputs under the names that the fixed slice gives them, if it needs no others."""
        available = [(each["label"], each["role"], inputs[each["name"]]) for each in self.inputs]
        found = {}
        for wanted in self.fixed.inputs if self.fixed else ():
            same = [index for index, each in enumerate(available) if each[:2] == (wanted["label"], wanted["role"])]
            if same:
                found[wanted["name"]] = available.pop(same[0])[2]
            elif wanted["role"] == "dtype":
                found[wanted["name"]] = dtype_of(wanted, precision)
            else:
                return None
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


def plain(value: Any) -> Any:
    """A copy that an operation may change in place."""
    return value.clone() if isinstance(value, torch.Tensor) else value


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:140]}"
