"""The value of an epsilon that reaches a layer through its constructor."""

from __future__ import annotations

from trainlint.api import Parameter, Value, in_callers, number, origin


def settled_epsilon(value: Value) -> float | None:
    """What every caller in the file passes or, without callers, the default."""
    source = origin(value)
    passed = {number(each) for each in in_callers(source)} if isinstance(source, Parameter) else set()
    if not passed:
        return number(value)
    return passed.pop() if len(passed) == 1 else None
