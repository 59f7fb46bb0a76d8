"""Which of torch's layers a call runs."""

from __future__ import annotations

from trainlint.graph.values import Call, Value
from trainlint.program.instances import callables
from trainlint.program.origins import called, origin


def layers_run_by(call: Value) -> list[tuple[str, Call]] | None:
    """Each by its class and its building, in order. `None` unless it is one layer or `Sequential` of torch's."""
    built = callables(call.function) if isinstance(call, Call) and not called(call) else []
    return _in_order(built[0]) if len(built) == 1 else None


def _in_order(built: Value) -> list[tuple[str, Call]] | None:
    package, _, name = (called(built) or "").rpartition(".")
    if package != "torch.nn" or not isinstance(built, Call) or (built.unpacked and name == "Sequential"):
        return None
    if name != "Sequential":
        return [(name, built)]
    inner = [_in_order(origin(each)) for each in built.arguments]
    return [layer for some in inner for layer in some or [("", built)]]
