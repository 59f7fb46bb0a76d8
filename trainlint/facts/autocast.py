"""Where autocast is on, and with which dtype."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

from trainlint.graph.values import Call, Constant, Imported, Value, spelling
from trainlint.library.dtypes import HALVES
from trainlint.library.precision import Precision
from trainlint.program.calls import expanded
from trainlint.program.constants import constant, feasible, named_dtype
from trainlint.program.origins import called, resolve


class Autocast(NamedTuple):
    """The arguments of one call."""

    enabled: Value | None
    dtype: Value | None
    device: object


def autocast_of(call: Call) -> Autocast:
    """`torch.cuda.amp.autocast` takes `enabled` first, and `torch.autocast` third."""
    callee, given = resolve(call.function), expanded(call)
    device = callee.dotted.split(".")[1] if isinstance(callee, Imported) and callee.dotted.count(".") > 2 else ""
    if device in ("cuda", "cpu"):
        return Autocast(given.argument(0, "enabled"), given.argument(1, "dtype"), device)
    return Autocast(
        given.argument(2, "enabled"), given.argument(1, "dtype"), constant(given.argument(0, "device_type"))
    )


def autocast_dtype(call: Call) -> str | None:
    """The half dtype that a call of `autocast` certainly turns on."""
    enabled, dtype, device = autocast_of(call)
    if expanded(call).unpacked or (enabled and constant(enabled) is not True):
        return None
    if dtype:
        return sole_dtype(dtype) if sole_dtype(dtype) in HALVES else None
    return "bfloat16" if device == "cpu" else "float16"


def autocasts(value: Value, precision: Precision) -> bool:
    """Whether autocast governs this line."""
    if not precision.autocast:
        return False
    blocks = (resolve(region.head) for region in value.regions() if region.kind == "with")
    functions = filter(None, (site.scope.function for site in value.call_chain()))
    for manager in chain(blocks, (call for function in functions for call in function.decorator_calls)):
        if isinstance(manager, Call) and "autocast" in (called(manager) or spelling(manager)):
            return constant(autocast_of(manager).enabled) is not False
        if isinstance(manager, Call) and sole_dtype(manager.keywords.get("cast_inputs") or manager) == "float32":
            return False
    return True


def sole_dtype(value: Value) -> str | None:
    found = {
        named_dtype(option) or (option.value if isinstance(option, Constant) else None)
        for option in feasible(value, None)
    }
    return str(found.pop()) if len(found) == 1 and None not in found else None
