"""Writes the sizes, axes and indices of a slice. One that is set elsewhere is left for the worker to find."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import libcst as cst

from trainlint.api import (
    SYMBOLS,
    UNKNOWN,
    Call,
    Element,
    Items,
    Opaque,
    Operation,
    Operator,
    Value,
    called,
    constant,
    identity,
    known,
    number,
    operation_at,
    origin,
    source_of,
    spelling,
    words,
)

from .patterns import measured
from .program import CannotSlice, Program, literal

LARGEST_LITERAL = 8192
_ARITHMETIC = words("add sub mul div floordiv mod pow")


class Sizes:
    def __init__(self, program: Program, shaped_like: Callable[[Value], str]) -> None:
        self._program = program
        self._shaped_like = shaped_like
        """Gives a variable that has the shape of a value."""
        self._unknown: dict[Hashable, dict[str, Any]] = {}

    def knows(self, value: Value, depth: int = 0) -> bool:
        """Whether the value is a size of the slice's, or arithmetic on those and constants."""
        if measured(value) or identity(value) in self._unknown:
            return True
        found = operation_at(origin(value))
        if not found or found.library == "torch" or found.name not in _ARITHMETIC | {"sqrt"} or depth > 6:
            return False
        variable = [each for each in found.operands.values() if constant(each) is UNKNOWN]
        return bool(variable) and all(self.knows(each, depth + 1) for each in variable)

    def write(self, value: Value, is_extent: bool = True) -> str:
        """An extent is the length of an axis. Any other size is an offset along one, such as a window."""
        source = origin(value)
        if (exact := constant(value)) is not UNKNOWN:
            if type(exact) is int and exact > LARGEST_LITERAL:
                raise CannotSlice("a tensor is too large")
            return literal(exact)
        if base := measured(source):
            return self._measure(source, base)
        match source:
            case Items():
                return self._tuple([self.write(item, is_extent) for item in source.items])
            case Opaque(node=cst.Tuple(elements=elements) | cst.List(elements=elements)) if source.parts:
                return self._tuple(self._spread(source.parts, [type(each) is not cst.Element for each in elements]))
            case Operator(name="neg", operands=[inner]):
                return f"(-{self.write(inner, is_extent)})"
            case Operator(operands=[left, right]) if source.name in _ARITHMETIC:
                return f"({self.write(left, is_extent)} {SYMBOLS[source.name]} {self.write(right, is_extent)})"
            case Call(arguments=[only]) if called(source) == "math.sqrt":
                return f"math.sqrt({self.write(only, is_extent)})"
        return self._free(value, is_extent)

    def axis(self, value: Value) -> str:
        if constant(value) is not UNKNOWN or isinstance(origin(value), Items):
            return self.write(value)
        axis = number(value)
        self._program.assume(f"`{source_of(value)}` is {-1 if axis is None else axis}")
        return literal(-1 if axis is None else axis)

    def index(self, part: Value) -> str:
        source = origin(part)
        if not (isinstance(source, Operator) and source.name == "slice"):
            return self.write(part)
        start, stop, step = (
            "" if constant(bound) is None else self.write(bound, is_extent=position == 1)
            for position, bound in enumerate(source.operands)
        )
        return f"{start}:{stop}" + f":{step}" * bool(step)

    def unnamed_arguments(self, found: Operation) -> list[str]:
        """Those of `view(batch, *rest)`."""
        call = found.value
        if not isinstance(call, Call) or not call.unpacked:
            return [self.write(each) for each in found.rest]
        stars = [each.star for each in cst.ensure_type(call.node, cst.Call).args if not each.keyword]
        if "**" in stars or "*" not in known.OPERANDS[found.name]:
            raise CannotSlice(f"the arguments of `{source_of(call)}` are not known")
        parts = [*found.rest, *call.unpacked]
        return self._spread(parts, [bool(star) for star in stars[-len(parts) :]])

    def _spread(self, parts: Sequence[Value], starred: Sequence[bool]) -> list[str]:
        return ["*" * star + self.write(part) for part, star in zip(parts, starred, strict=True)]

    @staticmethod
    def _tuple(items: Sequence[str]) -> str:
        return f"({', '.join(items)}{',' * (len(items) == 1)})"

    def _measure(self, source: Value, tensor: Value) -> str:
        if isinstance(source, Element):
            if source.index is None:
                return self._free(source, is_extent=True)
            return f"{self.write(source.whole)}[{source.index}]"
        if isinstance(source, Operator):
            return f"{self.write(source.operands[0])}[{self.index(source.operands[1])}]"
        size = operation_at(source)
        axis = f"[{self.axis(size['dim'])}]" if size and "dim" in size.operands else ""
        return f"{self._shaped_like(tensor)}.shape{axis}"

    def _free(self, value: Value, is_extent: bool) -> str:
        key = identity(value)
        if key not in self._unknown:
            self._program.input(spelling(value), "size", source_of(value), is_extent=False)
            self._unknown[key] = self._program.inputs[-1]
        self._unknown[key]["is_extent"] |= is_extent
        return str(self._unknown[key]["name"])
