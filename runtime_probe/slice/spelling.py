"""Writes an operation again as the user spelled it, around new operands.

Only operations from the analysis's table get here, and all of those are pure.
"""

from __future__ import annotations

from collections.abc import Mapping

from trainlint.api import LAYERS, OPERANDS, SYMBOLS, Attribute, Call, Operation, called, resolve, words

IRRELEVANT = words("device out requires_grad non_blocking inplace persistent memory_format copy pin_memory name")
"""Keywords that do not bear on the values."""
_IN_PLACE = {"div": "truediv", "logical_and": "and", "logical_or": "or"}


def written(found: Operation, operands: Mapping[str, str], rest: list[str]) -> str:
    """An expression, which changes no operand."""
    operands = {name: code for name, code in operands.items() if name not in IRRELEVANT}
    if isinstance(found.value, Call):
        if found.in_place:
            operands["input"] = f"copied({operands['input']})"
        return _call(found, found.value, operands, rest)
    codes = list(operands.values())
    if found.name == "getitem":
        return f"{codes[0]}[{codes[1]}]"
    if found.name == "setitem":
        return f"assigned({', '.join(codes)})"
    if found.in_place:
        return f"operator.i{_IN_PLACE.get(found.name, found.name)}(copied({codes[0]}), {codes[1]})"
    return f"{SYMBOLS[found.name]} {codes[0]}" if len(codes) == 1 else f" {SYMBOLS[found.name]} ".join(codes)


def _call(found: Operation, call: Call, operands: dict[str, str], rest: list[str]) -> str:
    callee = resolve(call.function)
    if dotted := called(call):
        function = dotted.removeprefix("builtins.")
    elif isinstance(callee, Attribute) and found.library is None:
        function = f"{operands.pop('input')}.{callee.name}"
    else:  # A module object or a partial
        is_layer = any(layer.operation == found.name for layer in LAYERS.values())
        function = f"torch.nn.functional.{found.name}" if is_layer else f"torch.{found.name}"
    arguments = []
    for name in OPERANDS[found.name]:
        if name in operands:
            arguments.append(operands.pop(name))
        elif name != "input":
            break
    spelled = {
        operand: keyword
        for keyword, value in call.keywords.items()
        for operand in found.operands
        if found[operand] is value
    }
    keywords = [f"{spelled.get(name, name)}={code}" for name, code in operands.items()]
    return f"{function}({', '.join([*arguments, *rest, *keywords])})"
