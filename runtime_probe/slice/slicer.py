"""Writes the engine's values out as steps, back through helpers, callers and constructors to what is left open.

A value gets into a slice only as a literal or as a pure operation from the tables, so nothing with an effect runs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import libcst as cst

from trainlint.api import (
    UNKNOWN,
    Attribute,
    Call,
    Choice,
    Constant,
    Element,
    Items,
    Opaque,
    Operator,
    Precision,
    Value,
    api,
    called,
    constant,
    dtype,
    given_name,
    identity,
    ingredients,
    instance,
    is_at,
    is_named,
    kind,
    known,
    named_dtype,
    names,
    operation,
    operation_at,
    origin,
    present,
    source_of,
    spelling,
)

from . import calls, inputs, operations, unknowns
from .program import Kind, Program, Step, literal
from .wants import Want
from .ways import Way, is_a_size

MAX_DEPTH, MAX_STEPS = 30, 50


class Slicer:
    def __init__(self, way: Way) -> None:
        self.way = way
        self.program = Program()
        self.watched: dict[str, Value] = {}
        """Expressions whose variables an experiment needs, by their marks."""
        self.marks: dict[str, str] = {}
        self.roles: dict[str, str] = {}
        """For a mark, the role of the input that takes the expression's place."""
        self.path: Sequence[Value] = ()
        """At a branch that offers one of these, no other option is tried."""
        self.steps_allowed = MAX_STEPS
        """For each value that is asked for."""
        self._last_step = 0
        self.tames_fills = False
        """Whether constants that raise are made small, so that they do not pass for the flagged one."""
        self._variables: dict[Hashable, str] = {}
        self._measured: dict[Hashable, str] = {}
        self.not_run: dict[str, Value] = {}
        self._open: list[Value] = []
        self.above_a_mark = 0

    def code(self, value: Value, want: Want = "tensor") -> str:
        """A variable or a literal that holds the value."""
        marks = [mark for mark, site in self.watched.items() if is_at(value, site) and mark not in self.marks]
        self.above_a_mark += bool(marks)
        role = next((self.roles[mark] for mark in marks if mark in self.roles), None)
        found = self.stand_in(value, role) if role else self._code(value, want)
        self.above_a_mark -= bool(marks)
        if marks and not self.is_a_variable(found):
            found = self.program.let("constant", found)
        if want in ("index", "classes") and self.program.inputs.get(found, {}).get("role") == "values":
            self.program.inputs[found]["role"] = want
        self.marks |= dict.fromkeys(marks, found)
        is_converted = want == "condition" and self.is_a_variable(found)
        return f"{found}.bool()" if is_converted and dtype(value, Precision.FP32) != "bool" else found

    def stand_in(self, value: Value, role: str, **facts: Any) -> str:
        """An input in place of the value, whatever computes that."""
        source = self.way.source(value, enters=False)
        facts = {"dtypes": unknowns.dtypes_of(source), **unknowns.range_of(source), **facts}
        name = self._variables[identity(source)] = self.program.input(spelling(value), role, source_of(value), **facts)
        return name

    def give(self, value: Value, variable: str) -> None:
        self._variables[identity(self.way.source(value, enters=False))] = variable

    def variable(self, value: Value) -> str | None:
        return self._variables.get(identity(self.way.source(value, enters=False)))

    def is_a_variable(self, code: str) -> bool:
        return code in self.program.steps or code in self.program.inputs

    def _code(self, value: Value, want: Want) -> str:
        source = self.way.source(value, enters=want != "size")
        if isinstance(source, Constant):
            is_large = want == "size" and type(source.value) is int and source.value > inputs.LARGEST_SIZE
            if not is_large or isinstance(value, Constant):
                return literal(source.value)
            return self._once(("size", source.value), lambda: inputs.size(self, value))
        if isinstance(source, Operator) and source.name == "neg" and isinstance(source.operands[0], Constant):
            return literal(constant(source))
        if isinstance(source, Items) or (isinstance(source, Operator) and source.name in ("slice", "comprehension")):
            return self._collection(source, want)
        if not self._open:
            self._last_step = len(self.program.steps) + self.steps_allowed
        if (
            source in self._open
            or len(self._open) > min(MAX_DEPTH, self.steps_allowed)
            or len(self.program.steps) > self._last_step
        ):
            return self._once(("unknown", identity(source)), lambda: inputs.unknown(self, value, source, want))

        def compute() -> str:
            self._open.append(source)
            found = self._computed(value, source, want) or inputs.unknown(self, value, source, want)
            self._open.pop()
            return found

        return self._once(identity(source), compute)

    def _once(self, key: Hashable, compute: Callable[[], str]) -> str:
        if key not in self._variables:
            self._variables[key] = compute()
        return self._variables[key]

    def _computed(self, value: Value, source: Value, want: Want) -> str | None:
        if name := named_dtype(source):
            return f"torch.{name}"
        if api(source):
            return None if (exact := constant(source)) is UNKNOWN else literal(exact)
        if isinstance(source, Choice):
            option = self._option(source)
            return self.code(option, want).removesuffix(".bool()") if option else None
        if isinstance(source, Attribute | Element):
            return self._part(source, want)
        is_of_sizes = (
            isinstance(source, Operator | Opaque)
            or operation(source, "size", "dim", "numel")
            or called(source) in calls.BUILTINS
            or (called(source) or "").startswith("math.")
        )
        if (item := operation(source, "getitem")) and want == "size":
            is_of_sizes = isinstance(self.way.source(item.input), Items) or is_a_size(item.input)
        if unknowns.is_learned(source) or (want == "size" and (not is_of_sizes or kind(source) == "tensor")):
            return None
        if found := operation_at(source):
            if (
                found.library == "numpy"
                and (exact := constant(source)) is not UNKNOWN
                and found.name not in unknowns.UNIFORM
            ):
                return literal(exact)
            return operations.step(self, found, {}, want) if operations.can_run(self, found) else None
        if isinstance(source, Opaque) and isinstance(source.node, cst.Tuple | cst.List):
            stars = ["*" * isinstance(each, cst.StarredElement) for each in source.node.elements]
            items = (f"{star}{self.code(each, want)}, " for star, each in zip(stars, source.parts, strict=False))
            return f"({''.join(items)})"
        return calls.other_call(self, source, want) if isinstance(source, Call) else None

    def _collection(self, source: Items | Operator, want: Want) -> str:
        if isinstance(source, Operator) and source.name == "slice":
            return f"slice({', '.join(self.code(each, 'size') for each in source.operands)})"
        if isinstance(source, Operator):
            self.program.doubts.setdefault("dismissed", f"only one item of `{source_of(source)}` was run")
        items = "".join(
            f"{operations.index(self, each) if want == 'index' else self.code(each, want)}, " for each in source.inputs
        )
        return f"[{items}]" if want == "tensor" or isinstance(source.node, cst.List) else f"({items})"

    def _option(self, choice: Choice) -> Value | None:
        options = [(each, region) for each, region in choice.options if present(each)] or [*choice.options]
        on_the_path = [each for each in options if any(is_at(origin(each[0]), step) for step in self.path)]
        is_a_loop_head = any(each.scope is choice.scope and each.order > choice.order > 0 for each, _ in options)
        if is_a_loop_head:
            later = [each for each in options[1:] if origin(each[0]) not in self._open]
            if len(later) < len(options) - 1:
                self.program.doubts.setdefault(
                    "dismissed", f"only one turn of a loop over `{source_of(choice)}` was run"
                )
            options = later or options[:1]
        elif in_a_loop := [each for each in options if _loops(each[0]) - _loops(choice) and not each[1]]:
            options = in_a_loop if all(each.scope is choice.scope for each, _ in options) else options
        elif len(options) > 1 and not any(region for _, region in options):
            options = [each for each in options if self.way.can_compute(each[0])]
        # A tensor that the caller gives says more than the one that is made up in its absence.
        options.sort(key=lambda each: bool(each[1] and each[1].kind == "if" and operation(each[1].head, "is")))
        return self.way.option(choice, on_the_path or options)

    def _part(self, source: Attribute | Element, want: Want) -> str | None:
        whole = source.base if isinstance(source, Attribute) else source.whole
        if isinstance(source, Element):
            if source.index is None or not self.gives_parts(whole):
                return None
            return self.let(source, f"{self.code(whole, 'any')}[{source.index}]")
        if source.name in ("shape", "dtype", "ndim"):
            is_a_models = instance(whole) or is_named(whole, names.MODEL) or called(origin(whole)) == "builtins.next"
            if source.name == "dtype" and is_a_models:
                return None
            tensor = self.for_its_shape(whole) if source.name != "dtype" else self.for_its_dtype(whole)
            return self.let(source, f"{tensor}.{source.name}", "measure")
        if source.name in ("min", "max", "eps", "tiny") and (info := operation(whole, "finfo")):
            given = self.code(info["dtype"], "dtype") if "dtype" in info.operands else ""
            return self.let(source, f"torch.finfo({given}).{source.name}", "measure")
        if source.name in known.VIEW_ATTRIBUTES:
            tensor = self.code(whole)
            if source.name == "data":
                return self.let(source, f"{tensor}.detach()", "cut", tensor)
            return self.let(source, f"{tensor}.{source.name}", "layout", tensor)
        if source.name in ("values", "indices") and self.gives_parts(whole):
            return self.let(source, f"{self.code(whole)}[{int(source.name == 'indices')}]")
        return None

    def gives_parts(self, whole: Value) -> bool:
        source = self.way.source(whole)
        if isinstance(source, Attribute):
            return source.name == "shape"
        found = operation_at(source)
        if found and found.name == "getitem":
            return self.gives_parts(found.input)
        return (
            operations.can_run(self, found)
            if found
            else isinstance(source, Call) and calls.other_pure(source) is not None
        )

    def for_its_shape(self, tensor: Value) -> str:
        """What computes the tensor is left out, unless the slice needs its elements too."""
        key = identity(self.way.source(tensor, enters=False))
        if key not in self._variables and key not in self._measured:
            dtypes = unknowns.dtypes_of(self.way.here(tensor))
            self._measured[key] = self.program.input(spelling(tensor), "shape", source_of(tensor), dtypes=dtypes)
        return self._variables.get(key) or self._measured[key]

    def for_its_dtype(self, tensor: Value) -> str:
        """A short computation is run, as it may hold a cast that the analysis does not know."""
        source = self.way.source(tensor)
        is_computed = isinstance(source, Choice) or (operation_at(source) and not unknowns.is_learned(source))
        is_near = is_computed and len(list(ingredients(source, limit=30))) < 30
        return self.code(tensor) if is_near or unknowns.may_be_cast_unseen(source) else self.for_its_shape(tensor)

    def let(self, value: Value, code: str, kind: Kind = "", bare: str | None = None) -> str:
        is_plain = kind == "measure"
        step = Step(
            code,
            source_of(value),
            kind,
            bare,
            None if is_plain else unknowns.dtypes_of(value),
            unknowns.is_linear(value),
        )
        found = operation_at(value)
        return self.program.let(given_name(value) or (found.name if found else spelling(value)), step)

    def finish(self) -> None:
        """An input that is made of the slice's other values is not free, and a measured tensor is the computed one."""
        for name, source in self.not_run.items():
            made_of = (self._variables.get(identity(each)) for each in unknowns.free_parts(self.way, source))
            if any(each in self.program.steps and not self.program.steps[each].is_linear for each in made_of):
                self.program.inputs[name]["is_open"] = False
        for key, name in self._measured.items():
            if (computed := self._variables.get(key)) and name not in self.program.needed_for(Step(computed).reads):
                del self.program.inputs[name]
                self.program.steps[name] = Step(computed, kind="measure")
        self._measured.clear()


def _loops(value: Value) -> set[Value]:
    return {region.head for region in value.regions() if region.kind == "loop"}
