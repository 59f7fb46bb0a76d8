"""Writes pure calls as steps, although the analysis knows nothing of them. That is how the probe knows more."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from trainlint.api import (
    Attribute,
    Call,
    Items,
    Operator,
    callables,
    called,
    classes_built,
    follow_into,
    instance,
    kind,
    known,
    origin,
    resolve,
    result_of,
    source_of,
    spelling,
    summed,
    targets,
    words,
)

from . import unknowns
from .spelling import IRRELEVANT
from .wants import WANTS, Want

if TYPE_CHECKING:
    from .slicer import Slicer

BUILTINS = {f"builtins.{name}" for name in words("abs float int len max min round sum bool tuple list range")}


def other_call(slicer: Slicer, call: Call, want: Want) -> str | None:
    """A pure function or a layer without weights, of which the analysis knows nothing."""
    name, callee = called(call) or "", resolve(call.function)
    if name in BUILTINS or (name.startswith("math.") and name.count(".") == 1):
        if name == "builtins.len" and call.arguments:
            return slicer.let(call, f"len({slicer.for_its_shape(call.arguments[0])})", "measure")
        if name in ("builtins.sum", "builtins.list", "builtins.tuple") and want not in ("size", "index"):
            if not call.arguments or not isinstance(slicer.way.source(call.arguments[0]), Items | Operator):
                return None
        wanted: Want = "tensor" if name == "builtins.sum" else want if want in ("size", "length") else "bound"
        wanted = "size" if want == "index" or name == "builtins.range" else wanted
        given = _arguments(slicer, call, wanted, wanted)
        is_a_cut = name == "builtins.float" and len(call.arguments) == 1
        return slicer.let(
            call,
            f"{name.removeprefix('builtins.')}({given})",
            "cut" if is_a_cut else "",
            given if is_a_cut else None,
        )
    if function := other_pure(call):
        if name:
            first: Want = "dtype" if "type" in name else "tensor"
            others: Want = "dtype" if "type" in name else "any"
            return slicer.let(call, f"{function}({_arguments(slicer, call, first, others)})")
        assert isinstance(callee, Attribute)
        tensor = slicer.code(callee.base)
        receiver = f"copied({tensor})" if function.endswith("_") else tensor
        return slicer.let(call, f"{receiver}.{function}({_arguments(slicer, call, 'any', 'any')})")
    if terms_of_a_group := summed(call):
        slicer.program.doubts.setdefault("dismissed", f"`{source_of(call)}` was run with only one group")
        tensor = slicer.code(terms_of_a_group)
        return slicer.let(call, f"{tensor}.sum(0, keepdim=True).expand_as({tensor})", "sum")
    if several := [each for each in targets(call) if not classes_built(call)]:
        slicer.program.doubts.setdefault("dismissed", f"`{source_of(call.function)}` may be code that was not run")
        scope = follow_into(call, slicer.way.pick(call.spot, several))
        result = scope and result_of(scope, call)
        return slicer.code(result, want).removesuffix(".bool()") if result else None
    built = [] if name or isinstance(callee, Attribute) else callables(callee)
    layer = slicer.way.pick(call.spot, built) if built and len(call.inputs) == 2 and call.arguments else None
    if layer and called(layer) == "torch.nn.Sequential" and (last := unknowns.last_layer(layer)):
        layer, tensor = origin(last), slicer.stand_in(call, "values")
    elif layer:
        tensor = slicer.code(call.arguments[0]) if unknowns.is_weightless(layer) else ""
    if not (isinstance(layer, Call) and unknowns.is_weightless(layer)):
        return None
    wanted = "size" if re.search("Pool|latten|sample|Pixel|old", spelling(layer)) else "factor"
    return slicer.let(call, f"{called(layer)}({_arguments(slicer, layer, wanted, wanted)})({tensor})")


def _arguments(slicer: Slicer, call: Call, first: Want, others: Want) -> str:
    given = [slicer.code(each, others if at else first) for at, each in enumerate(call.arguments)]
    named = ((key, each) for key, each in call.keywords.items() if key not in IRRELEVANT)
    return ", ".join([*given, *(f"{key}={slicer.code(each, WANTS.get(key, others))}" for key, each in named)])


def other_pure(call: Call) -> str | None:
    """The function by its full name, or the method by its own."""
    if call.unpacked:
        return None
    if name := called(call):
        package, _, last = name.rpartition(".")
        return (
            name if package.startswith("torch") and package in known.NAMESPACES and last in known.OTHER_PURE else None
        )
    method = resolve(call.function)
    is_a_tensors = isinstance(method, Attribute) and not instance(method.base) and kind(method.base) in ("tensor", None)
    return spelling(method) if is_a_tensors and spelling(method).removesuffix("_") in known.OTHER_PURE else None
