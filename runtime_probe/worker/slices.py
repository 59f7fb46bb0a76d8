"""A slice as a function, and what an experiment says about it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Request = dict[str, Any]
SHAPE = (8, 8)
TAME_LIMIT = 1e4
NO_FIT = "no shapes were found for the code's own layout, so the slice was cut shorter"


class Trial(NamedTuple):
    verdict: str
    witness: str | None = None
    reason: str = ""
    fix_holds: bool | None = None
    repro: str | None = None
    assumptions: list[str] | None = None
    """Where they are other than the slice's own, such as the shapes that were found."""

    @property
    def holds(self) -> bool | None:
        """Whether the code that was tried is right, if that could be told."""
        return {"dismissed": True, "confirmed": False}.get(self.verdict)


class Slice:
    def __init__(self, sliced: dict[str, Any]) -> None:
        self.inputs: list[dict[str, Any]] = sliced["inputs"]
        self.facts = sliced
        self.fixed = Slice(sliced["fixed"]) if "fixed" in sliced else None
        self.shaped = Slice(sliced["shaped"]) if "shaped" in sliced else None
        self._code = compile(sliced["code"], "<slice>", "exec")
        self._derived: dict[object, Slice] = {}
        self.assumptions: list[str] = sliced.get("assumptions", [])
        """Those that it was cut with."""
        self.doubts: dict[str, str] = sliced.get("doubts", {})

    @staticmethod
    def namespace(**helpers: Any) -> dict[str, Any]:
        return {"torch": torch, "math": math, "plain": plain, "SHAPE": SHAPE, **helpers}

    def function(self, **helpers: Any) -> Callable[..., dict[str, Any]]:
        namespace = self.namespace(**helpers)
        exec(self._code, namespace)
        found: Callable[..., dict[str, Any]] = namespace["sliced"]
        return found

    def in_float64(self) -> Slice:
        if torch.float64 not in self._derived:
            code = re.sub(r"\.(?:half|bfloat16|float)\(\)", ".double()", self.facts["code"])
            code = re.sub(r"torch\.(?:b?float16|float32)", "torch.float64", code)
            self._derived[torch.float64] = Slice({"code": code, "inputs": self.inputs})
        return self._derived[torch.float64]

    @property
    def has_unknown_epsilon(self) -> bool:
        return bool(re.search(r"\bEPSILON\b", self.facts["code"]) or (self.shaped and self.shaped.has_unknown_epsilon))

    def with_epsilon(self, epsilon: float) -> Slice:
        def filled(facts: dict[str, Any]) -> dict[str, Any]:
            inner = {key: filled(facts[key]) for key in ("fixed", "shaped") if key in facts}
            return facts | inner | {"code": re.sub(r"\bEPSILON\b", repr(epsilon), facts["code"])}

        if epsilon not in self._derived:
            self._derived[epsilon] = Slice(filled(self.facts))
        return self._derived[epsilon]

    def with_bounds(self, bounds: dict[str, tuple[float, float]]) -> Slice:
        """The same code, with some of its free inputs kept within ranges."""

        def bounded(each: dict[str, Any]) -> dict[str, Any]:
            low, high = bounds[each["name"]]
            return each | {"low": max(low, each.get("low", low)), "high": min(high, each.get("high", high))}

        return Slice(
            self.facts | {"inputs": [bounded(each) if each["name"] in bounds else each for each in self.inputs]}
        )

    def vetted(self, trial: Trial) -> Trial:
        """Inconclusive, where the slice was cut in a way that cannot bear the verdict out."""
        reason = self.doubts.get(trial.verdict)
        return Trial("inconclusive", None, reason, assumptions=trial.assumptions) if reason else trial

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


def as_role(flags: torch.Tensor, described: dict[str, Any], precision: str) -> torch.Tensor:
    """Zeros and ones or, for an additive mask, zeros and the minimum of its dtype."""
    dtype = dtype_of(described, precision)
    is_additive = described["role"] == "additive" and dtype.is_floating_point
    return flags.double() * torch.finfo(dtype).min if is_additive else flags


def within_range(
    values: torch.Tensor, described: dict[str, Any], precision: str, dtype: torch.dtype | None = None
) -> torch.Tensor:
    """The values as the free input can hold them."""
    dtype = dtype or dtype_of(described, precision)
    limit = torch.finfo(dtype).max if dtype.is_floating_point else 1e4
    return values.double().clamp(max(described.get("low", 0), -limit), min(described.get("high", 1), limit)).to(dtype)


def tame(constant: Any) -> Any:
    """A mask's constant, made small enough for any dtype."""
    if isinstance(constant, torch.Tensor):
        return constant.clamp(-TAME_LIMIT, TAME_LIMIT)
    return max(-TAME_LIMIT, min(TAME_LIMIT, constant))


def plain(value: Any) -> Any:
    """A copy that an operation may change in place."""
    return value.clone() if isinstance(value, torch.Tensor) else value


def unless_it_raises(fix_holds: Callable[[], bool | None]) -> bool | None:
    """The original ran, so a fix that raises does not hold."""
    try:
        return fix_holds()
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError):
        return False


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:140]}"
