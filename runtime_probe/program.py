"""The text of a slice, and the free inputs that it takes."""

from __future__ import annotations

import keyword
import math
import re
from dataclasses import dataclass, field
from typing import Any

_RESERVED = {
    "torch",
    "math",
    "float",
    "int",
    "abs",
    "SHAPE",
    "tame",
    "stand_in",
    "seed",
    "out",
    "got",
    "sliced",
    "str",
    "sum",
    "slice",
    "pow",
    "POSITIONS",
    "EPSILON",
    "load",
    "dataset",
    "plain",
}


class CannotSlice(Exception):
    """The code cannot be isolated. The message is the verdict's reason."""


@dataclass
class Program:
    lines: list[str] = field(default_factory=list)
    inputs: list[dict[str, Any]] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    _names: set[str] = field(default_factory=set)

    def fresh(self, hint: str) -> str:
        """A variable that is named like the user's where that is possible."""
        stem = hint if re.fullmatch(r"[A-Za-z]\w*", hint, re.ASCII) and not keyword.iskeyword(hint) else "value"
        name, number = stem, 1
        while name in self._names or name in _RESERVED:
            number += 1
            name = f"{stem}_{number}"
        self._names.add(name)
        return name

    def let(self, hint: str, expression: str) -> str:
        name = self.fresh(hint)
        self.lines.append(f"{name} = {expression}")
        return name

    def input(self, hint: str, role: str, label: str, **facts: Any) -> str:
        name = self.fresh(hint)
        self.inputs.append({"name": name, "role": role, "label": label, **facts})
        return name

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def finish(self, **outputs: str) -> dict[str, Any]:
        """What the worker gets: a function `sliced` of the inputs, which returns the outputs by name."""
        returned = ", ".join(f"{name!r}: {expression}" for name, expression in outputs.items())
        parameters = ", ".join(each["name"] for each in self.inputs)
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {{{returned}}}"])
        return {"code": f"def sliced({parameters}):\n{body}", "inputs": self.inputs, "assumptions": self.assumptions}


def literal(value: object) -> str:
    """Only literals of the user's reach a slice as they are, and only through here."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is ...:
        return "..."
    if value is None or isinstance(value, bool | int | float | str):
        return f"({value!r})" if repr(value).startswith("-") else repr(value)
    raise CannotSlice("a constant is not a plain literal")
