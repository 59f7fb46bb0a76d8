"""Shortens a slice without changing what it can compute, so that fewer shapes have to be guessed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from typing import Any

from .program import Program, Step

_HOLD_ELEMENTS = ("values", "mask", "additive", "classes", "index")


def simplify(program: Program, marked: Collection[str]) -> None:
    """A view, a test or a product of inputs that nothing else reads is as free as they are, and becomes an input."""
    while True:
        steps = {name: program.steps[name] for name in program.needed_for(marked) if name in program.steps}
        readers = Counter(
            [*marked, *(each for step in steps.values() if step.kind != "measure" for each in step.reads)]
        )
        own = {name: each for name, each in program.inputs.items() if readers[name] == 1}
        found = ((name, facts) for name, step in steps.items() if (facts := _as_an_input(program, step, own)))
        name, facts = next(found, (None, {}))
        if name is None:
            return
        del program.steps[name]
        program.inputs[name] = facts | {"name": name}


def _as_an_input(program: Program, step: Step, own: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
    if step.kind in ("layout", "dropout") and step.bare in own and own[step.bare]["role"] in _HOLD_ELEMENTS:
        return own[step.bare] | ({"shape": (4,)} if step.code.endswith((".flatten()", "((-1))")) else {})
    if step.kind not in ("test", "product") or not step.reads:
        return None
    given = [own.get(name) for name in step.reads if program.inputs.get(name, {}).get("role") != "setting"]
    tensors = [each for each in given if each and each["role"] == "values" and math.isinf(each["high"] - each["low"])]
    if not tensors or len(tensors) < len(given):
        return None
    facts = {"label": step.label, "is_open": all(each.get("is_open", True) for each in tensors)}
    if step.kind == "test":
        return facts | {"role": "mask", "dtypes": dict.fromkeys(tensors[0]["dtypes"], "bool"), "low": 0, "high": 1}
    is_any = step.dtypes and all(each["low"] < 0 < each["high"] for each in tensors)
    return tensors[0] | facts | {"dtypes": step.dtypes} if is_any else None
