"""Runs the steps of a numerical slice: on one set of inputs as they are written, or on many sets at once."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import torch

from ..slices import NAMESPACE

_NARROW = re.compile(r"torch\.(?:b?float16|float32)")
Values = dict[str, Any]
Described = dict[str, Any]
"""An input, as the slicer describes it."""


@dataclass(frozen=True)
class Step:
    name: str
    code: str
    reads: Sequence[str]
    label: str = ""
    kind: str = ""
    bare: str | None = None
    dtypes: Mapping[str, str] | None = None
    is_linear: bool = False
    axes: str | None = None

    @property
    def function(self) -> Callable[..., Any]:
        return _compiled(f"lambda {', '.join(self.reads)}: {self.code}")

    def left_out(self) -> Step:
        return replace(self, code=self.bare, kind="") if self.bare else self


@lru_cache(maxsize=4096)
def _compiled(code: str) -> Callable[..., Any]:
    found: Callable[..., Any] = eval(code, NAMESPACE | {"along_axes": _along_axes})
    return found


def _along_axes(form: Callable[[Any], Any], x: torch.Tensor, given: Any) -> Any:
    """The form works along the last axis."""
    axes = tuple(range(x.dim()) if given is None else [given] if isinstance(given, int) else given)
    last = tuple(range(-len(axes), 0))
    moved = x.movedim(axes, last)
    found = form(moved.flatten(last[0]))
    return found.reshape(moved.shape).movedim(last, axes) if found.numel() == x.numel() else found


@dataclass(eq=False)
class Calculation:
    steps: list[Step]
    inputs: list[Described]
    marks: dict[str, str]
    doubts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Calculation:
        return cls([Step(**each) for each in facts["steps"]], facts["inputs"], facts["marks"], dict(facts["doubts"]))

    def with_role(self, *roles: str) -> list[Described]:
        return [each for each in self.inputs if each["role"] in roles]

    def before(self, *names: str) -> set[str]:
        """These, and all that they are computed from."""
        found = set(names)
        for step in reversed(self.steps):
            found.update(step.reads if step.name in found else ())
        return found

    def feeding(self, *names: str) -> set[str]:
        """The same, less what gives only its shape or its dtype."""
        found = set(names)
        for step in reversed(self.steps):
            found.update(step.reads if step.name in found and step.kind != "measure" else ())
        return found

    def unseen(self, by_value: Collection[str]) -> str | None:
        """Why code that was not run may hold the cure. The values of inputs count only in these roles."""
        feeding = self.feeding(*(name for mark, name in self.marks.items() if mark != "fixed"))
        for each in self.inputs:
            is_free = each["role"] in by_value and each["name"] in feeding and not each.get("is_open", True)
            if is_free or not each.get("has_known_dtype", True):
                return f"it depends on `{each['label']}`, and the code that computes that was not run"
        return self.doubts.get("confirmed") if by_value else None

    def after(self, name: str) -> list[Step]:
        """The steps of the code as written that are computed from this one."""
        reached, found = {name}, []
        for step in self.as_written:
            if not reached.isdisjoint(step.reads):
                reached.add(step.name)
                found.append(step)
        return found

    @cached_property
    def as_written(self) -> list[Step]:
        """Without those that only a fix needs."""
        needed = self.before(*(name for mark, name in self.marks.items() if mark != "fixed"))
        return [each for each in self.steps if each.name in needed]

    @cached_property
    def code(self) -> str:
        return "\n".join(each.code for each in self.steps)


class Run:
    """The values so far. Those among `many` have a first axis with one candidate in each row."""

    def __init__(self, values: Mapping[str, Any], many: Collection[str] = ()) -> None:
        self.values, self.many = dict(values), set(many)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def with_steps(self, steps: Iterable[Step], is_wide: bool = False) -> Run:
        """Another run, which goes on from this one. A wide one computes in float64, whatever the code casts to."""
        run = Run(self.values, self.many)
        for step in steps:
            run._take(self._widened(step) if is_wide else step, is_wide)
        return run

    def _widened(self, step: Step) -> Step:
        is_a_float = getattr(getattr(self.values.get(step.name), "dtype", None), "is_floating_point", False)
        if step.kind == "cast" and is_a_float:
            return replace(step, code=f"{step.bare}.double()")
        return replace(step, code=_NARROW.sub("torch.float64", step.code)) if "torch." in step.code else step

    def _take(self, step: Step, is_wide: bool) -> None:
        given = [
            widened(self.values[name]) if is_wide and step.kind != "measure" else self.values[name]
            for name in step.reads
        ]
        axes = [0 if name in self.many else None for name in step.reads]
        self.many.discard(step.name)
        if 0 not in axes:
            self.values[step.name] = step.function(*given)
        elif step.kind == "measure":
            self.values[step.name] = step.function(
                *(each if axis is None else each[0] for each, axis in zip(given, axes, strict=True))
            )
        else:
            if "copied(" in step.code or "assigned(" in step.code:  # What is changed in place needs the axis too.
                count = len(given[axes.index(0)])
                shared = [
                    axis is None and isinstance(each, torch.Tensor) for each, axis in zip(given, axes, strict=True)
                ]
                given = [
                    each.expand(count, *each.shape) if is_shared else each
                    for each, is_shared in zip(given, shared, strict=True)
                ]
                axes = [0 if is_shared else axis for axis, is_shared in zip(axes, shared, strict=True)]
            self.values[step.name] = torch.vmap(step.function, tuple(axes))(*given)
            self.many.add(step.name)

    def rows(self, name: str, tensor: Any = None) -> torch.Tensor:
        """The named value, or a tensor of its shape, with one flat row for each candidate or one for them all.

        Results are compared on the CPU, where plain numbers are too.
        """
        found = torch.as_tensor(self.values[name] if tensor is None else tensor).cpu()
        return found.reshape(len(found) if name in self.many else 1, -1)


def widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def gradients(result: Any, sources: Sequence[Any]) -> list[torch.Tensor | None]:
    """Of the result's sum. `None` for a source that takes none."""
    taking = [each for each in sources if getattr(each, "requires_grad", False)]
    if not taking or not getattr(result, "requires_grad", False):
        return [None] * len(sources)
    found = iter(torch.autograd.grad(result, taking, torch.ones_like(result), retain_graph=True, allow_unused=True))
    return [next(found) if getattr(each, "requires_grad", False) else None for each in sources]


def dtype_of(described: Described, precision: str) -> torch.dtype:
    found: torch.dtype = getattr(torch, described["dtypes"][precision])
    return found
