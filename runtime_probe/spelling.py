"""Writes an operation again as the user spelled it, around new operands.

Only operations from the analysis's table get here, and all of those are pure.
"""

from __future__ import annotations

from collections.abc import Mapping

from trainlint.api import LAYERS, OPERANDS, SYMBOLS, Attribute, Call, Operation, called, resolve, words

from .program import Program

IRRELEVANT = words("device out requires_grad non_blocking inplace persistent memory_format copy pin_memory name")
"""Keywords that do not bear on the values."""


def write(program: Program, found: Operation, operands: Mapping[str, str], rest: list[str], hint: str) -> str:
    """Adds the operation to the program, and gives the variable that holds its result."""
    operands = {name: code for name, code in operands.items() if name not in IRRELEVANT}
    if found.in_place:
        # The user's tensor is not a leaf of the graph, and nothing else in the slice may see it change.
        operands["input"] = program.let(hint, f"plain({operands['input']})")
    if isinstance(found.value, Call):
        return program.let(hint, _call(found, found.value, operands, rest))
    codes = list(operands.values())
    if found.name == "getitem":
        return program.let(hint, f"{codes[0]}[{codes[1]}]")
    if found.in_place:
        statement = f"[{codes[1]}] = {codes[2]}" if found.name == "setitem" else f" {SYMBOLS[found.name]}= {codes[1]}"
        program.lines.append(codes[0] + statement)
        return codes[0]
    return program.let(
        hint, f"{SYMBOLS[found.name]} {codes[0]}" if len(codes) == 1 else f" {SYMBOLS[found.name]} ".join(codes)
    )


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
