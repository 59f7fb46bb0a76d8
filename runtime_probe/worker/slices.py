"""A slice, what its code may call, and what an experiment says about it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Request = dict[str, Any]
NOT_PLANTED = "no failure showed, but none shows with the fault planted either"


class Trial(NamedTuple):
    verdict: str
    witness: str | None = None
    reason: str = ""
    fix_holds: bool | None = None
    repro: str | None = None
    assumptions: list[str] | None = None
    """Where they are other than the slice's own."""

    @property
    def holds(self) -> bool | None:
        """Whether the code that was tried is right, if that could be told."""
        return {"dismissed": True, "confirmed": False}.get(self.verdict)


class Slice:
    def __init__(self, sliced: dict[str, Any]) -> None:
        self.facts = sliced
        self.fixed = Slice(sliced["fixed"]) if "fixed" in sliced else None
        self.assumptions: list[str] = sliced.get("assumptions", [])
        """Those that it was cut with."""

    def function(self, **helpers: Any) -> Callable[..., dict[str, Any]]:
        namespace = NAMESPACE | helpers
        exec(self.facts["code"], namespace)
        found: Callable[..., dict[str, Any]] = namespace["sliced"]
        return found

    def vetted(self, trial: Trial) -> Trial:
        """Inconclusive, where the slice was cut in a way that cannot bear the verdict out."""
        reason = self.facts["doubts"].get(trial.verdict)
        return Trial("inconclusive", None, reason, assumptions=trial.assumptions) if reason else trial

    def with_role(self, *roles: str) -> list[dict[str, Any]]:
        return [each for each in self.facts["inputs"] if each["role"] in roles]


def copied(value: Any) -> Any:
    """For an operation that works in place."""
    return value.clone() if isinstance(value, torch.Tensor) else value


def assigned(tensor: Any, index: Any, value: Any) -> Any:
    result = tensor.clone()
    result[index] = value
    return result


NAMESPACE: dict[str, Any] = {"torch": torch, "math": math, "operator": operator, "copied": copied, "assigned": assigned}


def unless_it_raises(fix_holds: Callable[[], bool | None]) -> bool | None:
    """The original ran, so a fix that raises does not hold."""
    try:
        return fix_holds()
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError):
        return False


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:140]}"
