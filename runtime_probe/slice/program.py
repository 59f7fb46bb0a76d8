"""A slice as it is being written: named steps, and the inputs that they start from."""

from __future__ import annotations

import ast
import builtins
import keyword
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

_RESERVED = {
    "torch",
    "math",
    "operator",
    "copied",
    "assigned",
    "stand_in",
    "moved",
    "out",
    "got",
    "sliced",
    *dir(builtins),
}

Kind = Literal["", "layout", "cast", "guard", "cut", "dropout", "test", "product", "sum", "measure", "assumed"]
"""A `guard` bounds or repairs, a `cut` ends the graph, and a `measure` reads no element."""


class CannotSlice(Exception):
    """The code cannot be isolated. The message is the verdict's reason."""


@dataclass
class Step:
    code: str
    label: str = ""
    """The user's expression."""
    kind: Kind = ""
    bare: str | None = None
    """What the step gives when it is left out."""
    dtypes: dict[str, str] | None = None
    """In each precision, for an input that takes the step's place."""
    is_linear: bool = False
    """Whether it is as free as any input that it reads."""
    axes: str | None = None
    """Those that a softmax or a reduction works along."""

    @property
    def reads(self) -> list[str]:
        found = (each.id for each in ast.walk(ast.parse(self.code, mode="eval")) if isinstance(each, ast.Name))
        return [name for name in dict.fromkeys(found) if name not in _RESERVED]


@dataclass
class Program:
    steps: dict[str, Step] = field(default_factory=dict)
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """For a verdict that this slice cannot bear out, the reason."""

    reuses_steps: bool = False
    """For a fix, whose operands are read again from the edited file."""

    def _fresh(self, hint: str) -> str:
        """A variable that is named like the user's where that is possible."""
        stem = hint if re.fullmatch(r"[A-Za-z]\w*", hint, re.ASCII) and not keyword.iskeyword(hint) else "value"
        name, number = stem, 1
        while name in self.steps or name in self.inputs or name in _RESERVED:
            number += 1
            name = f"{stem}_{number}"
        return name

    def let(self, hint: str, step: Step | str) -> str:
        step = Step(step) if isinstance(step, str) else step
        same = (name for name, each in self.steps.items() if self.reuses_steps and each.code == step.code)
        name = next(same, None) or self._fresh(hint)
        self.steps.setdefault(name, step)
        return name

    def input(self, hint: str, role: str, label: str, **facts: Any) -> str:
        name = self._fresh(hint)
        self.inputs[name] = {"name": name, "role": role, "label": label, **facts}
        return name

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def needed_for(self, names: Iterable[str]) -> list[str]:
        """The steps and inputs that these are computed from, each after all that it reads."""
        found: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in found:
                for each in self.steps[name].reads if name in self.steps else ():
                    visit(each)
                found[name] = None

        for name in names:
            visit(name)
        return list(found)

    def as_steps(self, marks: dict[str, str]) -> dict[str, Any]:
        """For an experiment that runs the steps one by one, and knows some of them by a mark."""
        needed = self.needed_for(marks.values())
        steps = ((name, self.steps[name]) for name in needed if name in self.steps)
        return {
            "steps": [{"name": name, "reads": step.reads, **vars(step)} for name, step in steps],
            "inputs": [self.inputs[name] for name in needed if name in self.inputs],
            "marks": marks,
            "assumptions": self.assumptions,
            "doubts": self.doubts,
        }

    def as_function(self, **outputs: str) -> dict[str, Any]:
        """For one that runs them all: a function `sliced` of the inputs, which returns the outputs by name."""
        returned = ", ".join(f"{name!r}: {expression}" for name, expression in outputs.items())
        lines = [*(f"{name} = {step.code}" for name, step in self.steps.items()), f"return {{{returned}}}"]
        return {
            "code": f"def sliced({', '.join(self.inputs)}):\n" + "".join(f"    {line}\n" for line in lines),
            "inputs": list(self.inputs.values()),
            "assumptions": self.assumptions,
            "doubts": self.doubts,
        }


def literal(value: object) -> str:
    """Only literals of the user's reach a slice as they are, and only through here."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is ...:
        return "..."
    if value is None or isinstance(value, bool | int | float | str):
        return f"({value!r})" if repr(value).startswith("-") else repr(value)
    raise CannotSlice("a constant is not a plain literal")
