"""Slices with the user's own layout: views, indexing, products, reductions and masks, for the worker to fit shapes to.

Each is the twin of a flat slice. It takes the same branches, and goes on where that one has to stop.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from trainlint.api import (
    Attribute,
    Choice,
    Element,
    Items,
    Operation,
    Precision,
    Use,
    Value,
    constant,
    dtype,
    given_name,
    identity,
    kind,
    known,
    number,
    operation,
    operation_at,
    origin,
    present,
    source_of,
    spelling,
    strip,
    words,
)

from . import patterns
from .elementwise_slicer import MAX_DEPTH, REDUCTIONS, ROW_OPERATIONS
from .numeric_slicer import NumericSlicer
from .patterns import CARVE, JOINS, LOGICAL, UNIFORM, is_pairwise, listed
from .program import CannotSlice, literal
from .reorderings import RANKINGS, reordering
from .sizes import Sizes
from .spelling import IRRELEVANT, write

_MOVES = known.LAYOUT | JOINS | words("tril triu pad setitem arange eye argmax argmin")
_PRODUCTS = words("matmul bmm mm einsum linear dot outer cosine_similarity cumsum")
_ALONG_AN_AXIS = REDUCTIONS | ROW_OPERATIONS
_AXES = words("dim dim0 dim1 dim2 start_dim end_dim dims")
_OFFSETS = words("diagonal offset k start shifts pad")
_GIVE_TUPLES = ("chunk", "split", "unbind", "max", "min")


class ShapedSlicer(NumericSlicer):
    def __init__(self, flat: NumericSlicer) -> None:
        super().__init__(flat.precisions, ())
        self.picks = flat.picks
        self.sizes = Sizes(self.program, self._shaped_like)
        self.goes_through_products = False
        """Whether products and reductions are run. Otherwise their results are free."""
        self.keeps_layout = True
        """While it is off, elements stay where they are, as in a flat slice."""
        self.axes = "None"
        """Of the last operation along an axis."""
        self.layout_matters = False
        """Whether this slice does anything that its flat twin does not."""
        self._masks: dict[Hashable, str] = {}
        self._indices: dict[Hashable, str] = {}
        self._only_measured: dict[Hashable, dict[str, Any]] = {}

    def follow(self, use: Use, code: str) -> str:
        if use.operand == "tensors":
            parts = [
                code if use.value in present(each) else self.tensor(each) for each in listed(use.operation["tensors"])
            ]
            if code not in parts:
                raise CannotSlice("the mask is lost in a list")
            code = f"[{', '.join(parts)}]"
        return super().follow(use, code)

    def step(self, found: Operation, given: Mapping[str, str], role: str = "values") -> str:
        if found.name in RANKINGS or (found.name in known.COMPARISONS and self._is_guard(found.value)):
            self._doubt_reach(f"`{source_of(found.value)}` selects by value")
        if found.name == "dropout":
            self._doubt_reach("dropout is left out")
        if not self._has_layout(found):
            return super().step(found, given, role)
        if found.name == "rearrange":
            raise CannotSlice("the worker has no einops")
        is_along_rows = constant(found.get("dim")) == -1 and (
            found.name in ROW_OPERATIONS or constant(found.get("keepdim")) is True
        )
        self.layout_matters |= not (is_along_rows or found.name in UNIFORM)
        operands = {
            name: given.get(name) or self._argument(found, name, operand, role)
            for name, operand in found.operands.items()
            if name not in IRRELEVANT
        }
        if found.name in _ALONG_AN_AXIS:
            self.axes = operands.get("dim", "None")
        if found.name == "einsum":
            rest = [literal(constant(found.rest[0])), *map(self._tensors, found.rest[1:])]
        else:
            rest = self.sizes.unnamed_arguments(found)
        result = write(self.program, found, operands, rest, given_name(found.value) or found.name)
        self._latest[identity(found.value)] = result
        return result

    def _doubt_reach(self, reason: str) -> None:
        """The ranges that a search sees may have gaps, or stop short of the real ones."""
        self.doubts.setdefault("reach", reason)

    def _has_layout(self, found: Operation) -> bool:
        if found.library == "numpy" or is_pairwise(found):
            return False
        if found.name in _ALONG_AN_AXIS | UNIFORM:
            return True
        return self.keeps_layout and found.name in _MOVES | _PRODUCTS

    def _compute(self, value: Value, source: Value, role: str) -> str:
        if identity(source) in self.opaque:
            return self._free(value, role)
        if isinstance(source, Choice):
            option = self._settled(source)
            return self.tensor(option, role) if option else self._free(value, role)
        if self.sizes.knows(source) or (role == "pattern" and patterns.is_setting(source)):
            return self.sizes.write(value, is_extent=False)
        if self.keeps_layout and (part := self._part(source, role)):
            return part
        found = operation_at(source)
        if role == "mask" and (not found or found.name in known.COMPARISONS or patterns.flag_operands(found)):
            return self._mask(value, "mask") if number(value) is None else super()._compute(value, source, role)
        return super()._compute(value, source, role)

    def _settled(self, choice: Choice) -> Value | None:
        """The option that the flat slice took. A branch that it never met ends the slice."""
        options = self._options(choice)
        taken = options if len(options) == 1 else [each for each in options if each[0] is self.picks.get(choice)]
        for option, region in taken:
            self._enter(region)
            return option
        return None

    def _part(self, source: Value, role: str) -> str | None:
        """`x.T`, or one result of an operation that has several."""
        if isinstance(source, Attribute) and source.name in ("T", "mT"):
            self.layout_matters = True
            return f"{self.tensor(source.base, role)}.{source.name}"
        if isinstance(source, Element):
            index = source.index
        else:
            index = {"values": 0, "indices": 1}.get(source.name) if isinstance(source, Attribute) else None
        whole = None if index is None else operation(source.inputs[0], *_GIVE_TUPLES) or reordering(source.inputs[0])
        if whole is None or not self._goes_through(whole):
            return None
        return self.program.let(given_name(source) or whole.name, f"{self.tensor(whole.value, role)}[{index}]")

    def _special(self, found: Operation, role: str) -> str | None:
        if self._has_layout(found):
            return self.step(found, {}, role) if self._goes_through(found) else None
        return super()._special(found, role)

    def _other(self, value: Value, source: Value, found: Operation | None) -> str | None:
        moved = reordering(source)
        if not moved or not self.keeps_layout or not self.goes_through_products:
            return super()._other(value, source, found)
        self.layout_matters = True
        if moved.name in RANKINGS:
            self._doubt_reach(f"`{source_of(source)}` selects by value")
        codes = {name: self._argument(moved, name, each, "values") for name, each in moved.operands.items()}
        tensor, keywords = codes.pop("input"), ", ".join(f"{name}={code}" for name, code in codes.items())
        keywords = codes["dims"] if moved.name == "flip" else keywords  # It takes a lone axis only by position.
        return self.program.let(given_name(source) or moved.name, f"{tensor}.{moved.name}({keywords})")

    def _goes_through(self, found: Operation) -> bool:
        if found.name in REDUCTIONS | _PRODUCTS | RANKINGS:
            return self.goes_through_products and found.complete
        if found.name in JOINS:
            return isinstance(origin(found["tensors"]), Items)
        if found.name == "getitem":
            return self._can_run(found)
        return not self.independent_of(found)

    def _seen_through(self, view: Value, whole: Value, role: str) -> str:
        if found := operation(view):
            self._leave_out(found)
        return self.tensor(whole, role)

    def _reduction(self, name: str, operand: str, keywords: str) -> str:
        raise CannotSlice("a scatter has no axis to keep")

    def _argument(self, found: Operation, name: str, operand: Value, role: str) -> str:
        if name in _AXES:
            return self.sizes.axis(operand)
        if name == "index":
            return self._index(found)
        if name == "indices":
            return self._positions(operand)
        if name == "tensors":
            return self._tensors(operand, role)
        if (name == "input" and found.name in UNIFORM) or (name == "other" and found.name in known.LAYOUT):
            return self._shaped_like(operand)
        if name == "input":
            holds_mask = found.name in REDUCTIONS and patterns.holds_flags(operand)
            return self.tensor(operand, "mask" if holds_mask else "values" if found.name in _PRODUCTS else role)
        if name in ("other", "weight", "bias", "value", "mask", "dtype", "eps", "p"):
            return self._operand(found, name, operand, role)
        return self.sizes.write(operand, is_extent=name not in _OFFSETS)

    def _operand(self, found: Operation, name: str, operand: Value, role: str) -> str:
        if role == "pattern" and name != "dtype":
            return self.tensor(operand, role)
        return super()._operand(found, name, operand, role)

    def _tensors(self, value: Value, role: str = "values") -> str:
        codes = ", ".join(self.tensor(each, role) for each in listed(value))
        return f"[{codes}]" if isinstance(origin(value), Items) else codes

    def _index(self, found: Operation) -> str:
        parts, writes = listed(found["index"]), found.name == "setitem"
        codes = []
        for part in parts:
            if patterns.is_plain_index(part, writes):
                codes.append(self.sizes.index(part))
            elif operation(part, "slice"):
                raise CannotSlice(f"`{source_of(part)}` can cover any part")
            elif found.name in ("getitem", "setitem") and patterns.is_mask_index(part):
                codes.append(self._condition(part))
            elif not writes or (len(parts) > 1 and patterns.is_one_position(part)):
                codes.append(self._positions(part, is_scalar=writes))
            elif len(parts) == 1:
                codes.append(self._condition(part))
            else:
                raise CannotSlice(f"`{source_of(part)}` can pick any part")
        return ", ".join(codes)

    def _positions(self, index: Value, is_scalar: bool = False) -> str:
        """Computed where sizes or the order of the slice's own values decide them, and otherwise free."""
        if patterns.is_pattern(index) and kind(index) == "tensor":
            return self.tensor(index, "pattern")
        if self._is_guard(index):
            if self._is_a_rank(index):
                self._doubt_reach(f"`{source_of(index)}` selects by value")
                return self.tensor(index)
            self._doubt_freedom(index)
        if identity(index) not in self._indices:
            is_scalar |= kind(index) == "python"
            self.program.assume(f"`{source_of(index)}` " + ("is one position" if is_scalar else "holds small indices"))
            self._doubt_reach(f"`{source_of(index)}` can pick other elements")
            name = self.program.input(spelling(index), "index", source_of(index), is_scalar=is_scalar)
            self._indices[identity(index)] = name
        return self._indices[identity(index)]

    @staticmethod
    def _is_a_rank(index: Value) -> bool:
        """Whether it is a view of what `argmax`, `max`, `sort` or the like return."""
        whole = strip(index, known.SAME_ELEMENTS)
        whole = whole.inputs[0] if isinstance(whole, Attribute | Element) else whole
        return bool(operation(whole, "argmax", "argmin", "max", "min") or reordering(whole))

    def _condition(self, operand: Value) -> str:
        return self._mask(operand, "condition")

    def _mask(self, value: Value, role: str, depth: int = 0, is_carved: bool = False) -> str:
        """A `condition` is boolean, and a `mask` keeps its own dtype. What hangs on data can be any pattern."""
        key = identity(value), role
        if key not in self._masks:
            self._masks[key] = self._compute_mask(value, role, depth, is_carved)
        self._latest[key[0]] = self._masks[key]
        return self._masks[key]

    def _compute_mask(self, value: Value, role: str, depth: int, is_carved: bool) -> str:
        source = origin(value)
        if isinstance(source, Choice) and depth < MAX_DEPTH and (option := self._settled(source)):
            return self._mask(option, role, depth + 1, is_carved)
        found = operation_at(source)
        is_converted = role == "condition" and dtype(value, Precision.FP32) != "bool"
        if patterns.is_pattern(value, is_carved):
            return self.tensor(value, "pattern") + ".bool()" * is_converted
        parts = patterns.flag_operands(found) if found and depth < MAX_DEPTH else {}
        if found and not parts and found.name in known.COMPARISONS and self._is_guard(value):
            return self.step(found, {})
        if not found or not parts or (found.name in JOINS and not self._goes_through(found)):
            if role == "mask":
                self._not_run.append(value)
                return self._free(value, role)
            self._assume_any_pattern(value)
            return self._input(value, role)
        is_numeric = found.name in known.COMPARISONS | known.CASTS | {"sub"}
        given = {}
        for name, operand in parts.items():
            wanted = "condition" if found.name in LOGICAL or name == "mask" else "mask" if is_numeric else role
            codes = ", ".join(self._mask(each, wanted, depth + 1, found.name in CARVE) for each in listed(operand))
            given[name] = f"[{codes}]" if name == "tensors" else codes
        return self.step(found, given) + ".bool()" * (is_converted and is_numeric)

    def _shaped_like(self, value: Value) -> str:
        if known_variable := self.variable(value):
            return known_variable
        view = operation(value, *known.LAYOUT)
        if view and self._goes_through(view) and all(map(patterns.is_plain_index, patterns.index_parts(view))):
            code = self.step(view, {"input": self._shaped_like(view.input)})
            self._latest.pop(identity(value), None)  # It holds the shape, and maybe not the elements.
            return code
        if identity(value) not in self._only_measured:
            self.program.input(spelling(value), "shape", source_of(value), dtypes=self._dtypes(value))
            self._only_measured[identity(value)] = self.program.inputs[-1]
        return str(self._only_measured[identity(value)]["name"])

    def _input(self, value: Value, role: str, **facts: Any) -> str:
        """A tensor whose shape was read before its elements is still one tensor."""
        earlier = self._only_measured.get(identity(value))
        if not earlier or earlier["role"] != "shape":
            return super()._input(value, role, **facts)
        del earlier["dtypes"]
        earlier.update(role=role, **facts)
        return str(earlier["name"])

    def _free(self, value: Value, role: str) -> str:
        return super()._free(value, "values" if role == "pattern" else role)

    def _allows_any_epsilon(self) -> bool:
        return self.goes_through_products
