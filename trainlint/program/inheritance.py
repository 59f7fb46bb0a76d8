"""What the methods that a class inherits pass to one that it overrides."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.graph.values import Call, Parameter, Value, spelling
from trainlint.program.origin import class_member, is_own_method, lineage


def passed_by_base(parameter: Parameter) -> Iterator[Value]:
    """The arguments for the parameter in each `self.method(...)` of a base class, which may lie in another file."""
    function = parameter.scope.function
    if not (function and function.owner and function.receiver) or parameter.name not in function.parameters[1:]:
        return
    if function.name == "forward" or function.name.startswith("__"):
        return  # Their callers are outside the class, so its bases need not be read.
    position = function.parameters.index(parameter.name) - 1
    for method in (each for base in lineage(function.owner)[1:] for each in base.methods()):
        if f".{function.name}(" in method.piece.text and class_member(function.owner, method.name) is method:
            for call in method.scope.values:
                if isinstance(call, Call) and spelling(call) == function.name and is_own_method(call):
                    yield from filter(None, [call.argument(position, parameter.name)])
