"""Writes the engine's values out as steps, back through helpers, callers and constructors to what is left open.

A value gets into a slice only as a literal or as an operation from the library's tables, so nothing with an effect runs.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal

import libcst as cst

from trainlint.api import (
    FLOATS,
    UNKNOWN,
    Attribute,
    Call,
    Choice,
    Constant,
    Element,
    Items,
    Opaque,
    Operation,
    Operator,
    Parameter,
    Precision,
    Value,
    api,
    callables,
    called,
    classes_built,
    constant,
    constants,
    contents,
    dtype,
    dtype_meant,
    dtype_operand,
    fill_of,
    follow_into,
    given_name,
    identity,
    ingredients,
    instance,
    is_at,
    is_named,
    kind,
    known,
    lowest_fill,
    named_dtype,
    names,
    number,
    operation,
    operation_at,
    origin,
    present,
    resolve,
    result_of,
    source_of,
    spelling,
    strip,
    summed,
    targets,
    terms,
    words,
)

from . import unknowns
from .program import Kind, Program, Step, literal
from .spelling import IRRELEVANT, written
from .ways import Way, is_a_size

MAX_DEPTH, MAX_STEPS = 30, 50
LARGEST_SIZE = 16
"""A larger size is kept only where it is written out. Otherwise the worker finds one."""

Want = Literal[
    "tensor",
    "any",
    "factor",
    "bound",
    "limit",
    "term",
    "condition",
    "classes",
    "index",
    "size",
    "length",
    "axis",
    "dtype",
]
"""What the reader of a value makes of it, which says what it is where nothing else does."""
_WANTS: dict[str, Want] = {
    **dict.fromkeys(words("mask condition attn_mask"), "condition"),
    **dict.fromkeys(words("dim dim0 dim1 start_dim end_dim dims"), "axis"),
    **dict.fromkeys(
        words("size start stop step length steps diagonal shifts pad num_classes normalized_shape k"), "size"
    ),
    **dict.fromkeys(words("min max min_val max_val eps threshold ignore_index"), "limit"),
    "value": "bound",
    **dict.fromkeys(words("input tensors target query key"), "tensor"),
    "index": "index",
    "dtype": "dtype",
}
_TRIED: dict[str, tuple[float, ...]] = {
    "factor": (1.0, 0.01, 100.0),
    "epsilon": (1e-3, 1e-12),
    "bound": (1e-3, 1e-12, 1.0, 1e4, -1e4),
}
"""For a number that is set out of sight."""
_LOGICAL = words("invert logical_not logical_and logical_or xor")
_FILLS = words("masked_fill setitem")
_GUARDS = known.CLAMPS | _FILLS | words("nan_to_num maximum minimum hardtanh")
_RAISING_FILLS = words("masked_fill fill full full_like new_full")
_SUMS = words("sum cumsum norm logsumexp prod")
_NOT_RUN = words("empty empty_like new_empty randint randperm rand rand_like randn randn_like parameter finfo iinfo")
_BUILTINS = {f"builtins.{name}" for name in words("abs float int len max min round sum bool tuple list range")}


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
        self._not_run: dict[str, Value] = {}
        self._open: list[Value] = []
        self._above_a_mark = 0

    def code(self, value: Value, want: Want = "tensor") -> str:
        """A variable or a literal that holds the value."""
        marks = [mark for mark, site in self.watched.items() if is_at(value, site) and mark not in self.marks]
        self._above_a_mark += bool(marks)
        role = next((self.roles[mark] for mark in marks if mark in self.roles), None)
        found = self.stand_in(value, role) if role else self._code(value, want)
        self._above_a_mark -= bool(marks)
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
            is_large = want == "size" and type(source.value) is int and source.value > LARGEST_SIZE
            if not is_large or isinstance(value, Constant):
                return literal(source.value)
            return self._once(("size", source.value), lambda: self._size(value))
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
            return self._once(("unknown", identity(source)), lambda: self._unknown(value, source, want))

        def compute() -> str:
            self._open.append(source)
            found = self._computed(value, source, want) or self._unknown(value, source, want)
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
            or called(source) in _BUILTINS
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
            return self.step(found, {}, want) if self._can_run(found) else None
        if isinstance(source, Opaque) and isinstance(source.node, cst.Tuple | cst.List):
            stars = ["*" * isinstance(each, cst.StarredElement) for each in source.node.elements]
            return f"({''.join(f'{star}{self.code(each, want)}, ' for star, each in zip(stars, source.parts, strict=False))})"
        return self._other_call(source, want) if isinstance(source, Call) else None

    def _collection(self, source: Items | Operator, want: Want) -> str:
        if isinstance(source, Operator) and source.name == "slice":
            return f"slice({', '.join(self.code(each, 'size') for each in source.operands)})"
        if isinstance(source, Operator):
            self.program.doubts.setdefault("dismissed", f"only one item of `{source_of(source)}` was run")
        items = "".join(
            f"{self._index(each) if want == 'index' else self.code(each, want)}, " for each in source.inputs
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
            if source.index is None or not self._gives_parts(whole):
                return None
            return self._let(source, f"{self.code(whole, 'any')}[{source.index}]")
        if source.name in ("shape", "dtype", "ndim"):
            is_a_models = instance(whole) or is_named(whole, names.MODEL) or called(origin(whole)) == "builtins.next"
            if source.name == "dtype" and is_a_models:
                return None
            tensor = self._for_its_shape(whole) if source.name != "dtype" else self._for_its_dtype(whole)
            return self._let(source, f"{tensor}.{source.name}", "measure")
        if source.name in ("min", "max", "eps", "tiny") and (info := operation(whole, "finfo")):
            given = self.code(info["dtype"], "dtype") if "dtype" in info.operands else ""
            return self._let(source, f"torch.finfo({given}).{source.name}", "measure")
        if source.name in known.VIEW_ATTRIBUTES:
            tensor = self.code(whole)
            if source.name == "data":
                return self._let(source, f"{tensor}.detach()", "cut", tensor)
            return self._let(source, f"{tensor}.{source.name}", "layout", tensor)
        if source.name in ("values", "indices") and self._gives_parts(whole):
            return self._let(source, f"{self.code(whole)}[{int(source.name == 'indices')}]")
        return None

    def _gives_parts(self, whole: Value) -> bool:
        source = self.way.source(whole)
        if isinstance(source, Attribute):
            return source.name == "shape"
        found = operation_at(source)
        if found and found.name == "getitem":
            return self._gives_parts(found.input)
        return self._can_run(found) if found else isinstance(source, Call) and _other_pure(source) is not None

    def _for_its_shape(self, tensor: Value) -> str:
        """What computes the tensor is left out, unless the slice needs its elements too."""
        key = identity(self.way.source(tensor, enters=False))
        if key not in self._variables and key not in self._measured:
            dtypes = unknowns.dtypes_of(self.way.here(tensor))
            self._measured[key] = self.program.input(spelling(tensor), "shape", source_of(tensor), dtypes=dtypes)
        return self._variables.get(key) or self._measured[key]

    def _for_its_dtype(self, tensor: Value) -> str:
        """A short computation is run, as it may hold a cast that the analysis does not know."""
        source = self.way.source(tensor)
        is_computed = isinstance(source, Choice) or (operation_at(source) and not unknowns.is_learned(source))
        is_near = is_computed and len(list(ingredients(source, limit=30))) < 30
        return self.code(tensor) if is_near or unknowns.may_be_cast_unseen(source) else self._for_its_shape(tensor)

    def _can_run(self, found: Operation) -> bool:
        if found.name == "getitem":
            is_a_key = isinstance(constants(found["index"], None)[0], str)
            if list(contents(found.input)) and not isinstance(self.way.source(found.input), Items):
                return False
            is_a_setting = unknowns.is_a_number(self.way.source(found.input))
            return not is_a_key and (not is_a_setting or self._gives_parts(found.input))
        if (called(found.value) or "").startswith("einops."):
            return found.name in known.LAYOUT
        if found.name in _NOT_RUN or found.name not in known.OPERATIONS or found.library == "numpy":
            return False
        if found.name == "setitem" and isinstance(strip(found.input, {"setitem"}), Items):
            return False
        if found.name == "from_numpy" and not operation(found.input, "numpy"):
            return False
        if found.name == "add" and self._above_a_mark and self._has_a_learned_term(found):
            return False
        if found.name in unknowns.UNIFORM and unknowns.may_be_filled_unseen(found.value):
            return False
        if found.name == "buffer" and operation(found.input, *unknowns.UNIFORM):
            return False  # Statistics start so.
        if found.name in ("cat", "stack"):
            return isinstance(self.way.source(found["tensors"]), Items | Operator)
        return found.complete or "*" in known.OPERANDS[found.name]

    def _has_a_learned_term(self, total: Operation) -> bool:
        """Such a sum can be anything, whatever its other terms are."""
        parts = (strip(term, known.LAYOUT | {"dropout"}) for _, term in terms(total.value))
        return any(
            isinstance(each, Call) and not operation(each, "parameter") and unknowns.is_learned(each) for each in parts
        )

    def step(self, found: Operation, given: Mapping[str, str], want: Want = "tensor") -> str:
        """Runs the operation, with the given code for some of its operands."""
        name, cast_to = found.name, dtype_operand(found)
        is_a_move = name in ("to", "type") and cast_to is None
        if (
            is_a_move
            or name in known.COPIES - {"detach"}
            or name in ("buffer", "parameter")
            or (called(found.value) or "").startswith("einops.")
            or "dropout" in name
        ):
            return self._passed_on(found, given.get("input") or given.get("data") or self.code(found.input))
        if name in ("size", "dim", "numel"):
            axis = self.code(found["dim"], "axis") if "dim" in found.operands else ""
            return self._let(found.value, f"{self._for_its_shape(found.input)}.{name}({axis})", "measure")
        if self.tames_fills and name in _RAISING_FILLS and (fill := fill_of(found, FLOATS["float16"].max + 1)):
            key = next(key for key, each in found.operands.items() if each is fill.constant)
            given = {key: literal(math.copysign(1e4, fill.amounts()[0])), **given}
        operands = {
            key: given.get(key) or self._operand(found, key, each, want)
            for key, each in found.operands.items()
            if key not in IRRELEVANT
        }
        rest = [self.code(cast_to, "dtype")] if cast_to in found.rest and cast_to else self._rest(found)
        variable = self._let(found.value, written(found, operands, rest), *_kind(found, operands))
        if name in ("softmax", "sum", "mean"):
            self.program.steps[variable].axes = operands.get("dim", "-1" if name == "softmax" else "None")
        return variable

    def _passed_on(self, found: Operation, tensor: str) -> str:
        if found.name in ("buffer", "parameter"):
            held = self.program.input("dtype", "dtype", "the model's dtype", dtypes=unknowns.dtypes_of(found.value))
            return self._let(found.value, f"{tensor}.to({held})", "cast", tensor)
        if (called(found.value) or "").startswith("einops."):
            return self._let(found.value, tensor, "dropout", tensor)
        return self._let(found.value, tensor, "dropout", tensor) if "dropout" in found.name else tensor

    def _operand(self, found: Operation, key: str, operand: Value, want: Want) -> str:
        name = found.name
        if key == "index" and name in ("getitem", "setitem"):
            return self._index(operand)
        if (key == "input" and name in known.LIKE_CONSTRUCTORS) or (key == "other" and name in known.LAYOUT):
            return self._for_its_dtype(operand) if key == "input" else self._for_its_shape(operand)
        if key == "other" and name == "type_as":
            return self._for_its_dtype(operand)
        if want == "index" and name in words("add sub mul floordiv mod tensor as_tensor") and key != "dtype":
            return self.code(operand, want)
        if name == "add" and self.tames_fills and not self._above_a_mark and not operation(operand):
            return self.code(operand, "term")
        if name in _LOGICAL:
            return self.code(operand, "condition")
        if key == "target" and name in known.TOKEN_LOSSES:
            return self.code(operand, "classes")
        if key == "input" and want in ("classes", "index") and name in known.SAME_ELEMENTS | _FILLS:
            return self.code(operand, want)
        if isinstance(found.value, Operator) or found.library == "python":
            if name == "neg" and want == "limit":
                return self.code(operand, want)
            if want in ("size", "length", "axis") or name == "getitem":
                return self.code(operand, want if want in ("size", "length", "axis", "classes", "index") else "tensor")
            if key != "input" or name != "setitem":
                return self.code(
                    operand, "factor" if name in ("mul", "div", "pow", "neg") or found.library else "bound"
                )
        if key == "dim" and name in ("max", "min") and number(operand) is None and "dim" not in spelling(operand):
            return self.code(operand, "bound")
        if name == "where" and key != "condition":
            return self.code(operand, "bound")
        return self.code(operand, _WANTS.get(key, "factor" if name in ("mul", "div", "pow") else "any"))

    def _rest(self, found: Operation) -> list[str]:
        if found.name in known.CASTS:
            return []
        want: Want = "tensor" if found.name in known.PRODUCTS else "axis" if found.name in known.TRANSPOSES else "size"
        want = "length" if found.name == "arange" and "positions" in self.roles.values() else want
        want = "any" if found.name in ("linspace", "scatter_add", "index_add") else want
        unpacked = found.value.unpacked if isinstance(found.value, Call) else []
        stars = {each.value: each.star for each in getattr(found.value.node, "args", ())}
        given = [each for each in (*found.rest, *unpacked) if stars.get(each.node) != "**"]
        return [stars.get(each.node, "") + self.code(each, want) for each in given]

    def _index(self, part: Value) -> str:
        source = self.way.source(part, enters=False)
        if isinstance(source, Items | Constant) or operation(source, "slice"):
            return self.code(part, "index")
        is_a_mask = unknowns.holds_flags(part) or unknowns.holds_flags(strip(part, known.SAME_ELEMENTS))
        return self.code(part, "condition" if is_a_mask and kind(part) != "python" else "index")

    def _other_call(self, call: Call, want: Want) -> str | None:
        """A pure function or a layer without weights, of which the analysis knows nothing."""
        name, callee = called(call) or "", resolve(call.function)
        if name in _BUILTINS or (name.startswith("math.") and name.count(".") == 1):
            if name == "builtins.len" and call.arguments:
                return self._let(call, f"len({self._for_its_shape(call.arguments[0])})", "measure")
            if name in ("builtins.sum", "builtins.list", "builtins.tuple") and want not in ("size", "index"):
                if not call.arguments or not isinstance(self.way.source(call.arguments[0]), Items | Operator):
                    return None
            wanted: Want = "tensor" if name == "builtins.sum" else want if want in ("size", "length") else "bound"
            wanted = "size" if want == "index" or name == "builtins.range" else wanted
            given = self._arguments(call, wanted, wanted)
            is_a_cut = name == "builtins.float" and len(call.arguments) == 1
            return self._let(
                call,
                f"{name.removeprefix('builtins.')}({given})",
                "cut" if is_a_cut else "",
                given if is_a_cut else None,
            )
        if function := _other_pure(call):
            if name:
                return self._let(
                    call,
                    f"{function}({self._arguments(call, 'dtype' if 'type' in name else 'tensor', 'dtype' if 'type' in name else 'any')})",
                )
            assert isinstance(callee, Attribute)
            tensor = self.code(callee.base)
            receiver = f"copied({tensor})" if function.endswith("_") else tensor
            return self._let(call, f"{receiver}.{function}({self._arguments(call, 'any', 'any')})")
        if terms_of_a_group := summed(call):
            self.program.doubts.setdefault("dismissed", f"`{source_of(call)}` was run with only one group")
            tensor = self.code(terms_of_a_group)
            return self._let(call, f"{tensor}.sum(0, keepdim=True).expand_as({tensor})", "sum")
        if several := [each for each in targets(call) if not classes_built(call)]:
            self.program.doubts.setdefault("dismissed", f"`{source_of(call.function)}` may be code that was not run")
            scope = follow_into(call, self.way.pick(call.spot, several))
            result = scope and result_of(scope, call)
            return self.code(result, want).removesuffix(".bool()") if result else None
        built = [] if name or isinstance(callee, Attribute) else callables(callee)
        layer = self.way.pick(call.spot, built) if built and len(call.inputs) == 2 and call.arguments else None
        if layer and called(layer) == "torch.nn.Sequential" and (last := unknowns.last_layer(layer)):
            layer, tensor = origin(last), self.stand_in(call, "values")
        elif layer:
            tensor = self.code(call.arguments[0]) if unknowns.is_weightless(layer) else ""
        if not (isinstance(layer, Call) and unknowns.is_weightless(layer)):
            return None
        wanted = "size" if re.search("Pool|latten|sample|Pixel|old", spelling(layer)) else "factor"
        return self._let(call, f"{called(layer)}({self._arguments(layer, wanted, wanted)})({tensor})")

    def _arguments(self, call: Call, first: Want, others: Want) -> str:
        given = [self.code(each, others if at else first) for at, each in enumerate(call.arguments)]
        named = ((key, each) for key, each in call.keywords.items() if key not in IRRELEVANT)
        return ", ".join([*given, *(f"{key}={self.code(each, _WANTS.get(key, others))}" for key, each in named)])

    def _let(self, value: Value, code: str, kind: Kind = "", bare: str | None = None) -> str:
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

    def _unknown(self, value: Value, source: Value, want: Want) -> str:
        if want == "size":
            exact = constant(source)
            return literal(exact) if type(exact) is int and exact <= LARGEST_SIZE else self._size(value)
        is_a_number = want in ("axis", "length") or (
            want not in ("tensor", "condition") and unknowns.is_a_number(source)
        )
        is_a_number |= want == "limit" and isinstance(source, Parameter) and not kind(source)
        if want == "dtype":
            return self._dtype(value, source)
        if is_a_number and want != "index":
            return self._number(value, source, want)
        is_open = unknowns.is_open(self.way, source)
        is_flags = want == "condition" or unknowns.holds_flags(value) or unknowns.holds_flags(source)
        role: str = want if want in ("classes", "index") else "mask" if is_flags else "values"
        role = "additive" if role in ("mask", "values") and want != "condition" and lowest_fill(source) else role
        role = "additive" if want == "term" and is_flags else role
        facts = {"dtypes": unknowns.dtypes_of(source), **unknowns.range_of(source), "is_open": is_open}
        facts["has_known_dtype"] = not unknowns.may_be_cast_unseen(source)
        if want == "index":
            facts["is_scalar"] = unknowns.is_one_position(value)
        name = self.program.input(spelling(value) or given_name(source), role, source_of(source), **facts)
        self._not_run[name] = source
        return name

    def _size(self, value: Value) -> str:
        return self.program.input(spelling(value), "size", source_of(value))

    def _dtype(self, value: Value, source: Value) -> str:
        if isinstance(source, Parameter) and source.default and (name := named_dtype(source.default)):
            self.program.assume(f"`{source.name}` keeps its default of torch.{name}")
            return f"torch.{name}"
        is_open = (
            not isinstance(source, Call)
            or called(source) == "torch.get_default_dtype"
            or (not called(source) and not targets(source))
        )
        dtypes = {each.value: dtype_meant(source, each) or each.activations for each in Precision}
        return self.program.input("dtype", "dtype", source_of(value), dtypes=dtypes, has_known_dtype=is_open)

    def _number(self, value: Value, source: Value, want: Want) -> str:
        if settings := self.way.settings(source):
            picked = self.way.pick(source.spot, settings)
            if len(settings) > 1:
                self.program.assume(f"`{source_of(value)}` is {picked!r}")
            if isinstance(picked, int | float | str):
                return literal(picked)
        if want in ("axis", "length"):
            assumed = -1 if want == "axis" else 4096
            self.program.assume(f"`{source_of(value)}` is {assumed}")
            return literal(assumed)
        is_an_epsilon = is_named(value, names.EPSILON) or is_named(source, names.EPSILON)
        use = "epsilon" if is_an_epsilon else "bound" if want in ("bound", "limit") else "factor"
        if is_named(value, names.IGNORED_LABEL):
            return literal(-100)
        return self.program.input(spelling(value), "setting", source_of(value), use=use, tries=_TRIED[use])

    def finish(self) -> None:
        """An input that is made of the slice's other values is not free, and a measured tensor is the computed one."""
        for name, source in self._not_run.items():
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


def _other_pure(call: Call) -> str | None:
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


def _kind(found: Operation, operands: Mapping[str, str]) -> tuple[Kind, str | None]:
    """With what the step gives when it is left out."""
    name, tensor = found.name, operands.get("input") or operands.get("data")
    if name in words("detach item numpy tensor from_numpy") and number(found.input) is None:
        return "cut", tensor
    if name in known.CASTS:
        return "cast", tensor
    if name in known.LAYOUT and name not in ("chunk", "split", "unbind") and kind(found.value) != "python":
        return "layout", tensor
    if name in _GUARDS:
        return "guard", tensor
    if name in ("add", "where") or (
        name in ("max", "min") and "dim" in operands and type(constant(found["dim"])) is not int
    ):
        sides = [key for key in ("input", "other", "dim") if key in operands and not _is_fixed(found[key])]
        if len(sides) == 1:
            return "guard", operands[sides[0]]
    return (
        "test"
        if name in known.COMPARISONS
        else "product"
        if name in known.PRODUCTS
        else "sum"
        if name in _SUMS
        else "",
        None,
    )


def _is_fixed(value: Value) -> bool:
    return number(value) is not None or unknowns.is_a_number(origin(value))
