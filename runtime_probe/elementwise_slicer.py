"""Flat slices for claims about values and dtypes.

Every tensor gets one shape, and operations that only move elements are left out, so that one call can try
every value of a dtype. What cannot be run becomes a free input, with the dtype and the range that the
analysis gives it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from trainlint.api import (
    ANY,
    PYTHON_FLOAT,
    PYTHON_INT,
    UNKNOWN,
    Attribute,
    Choice,
    Constant,
    Element,
    Items,
    Operation,
    Precision,
    Region,
    Use,
    Value,
    api,
    chain_of,
    constant,
    constants,
    dtype,
    dtype_operand,
    given_name,
    identity,
    interval,
    is_scalar_tensor,
    kind,
    known,
    lowest_fill,
    may_enter,
    named_dtype,
    names,
    number,
    operation,
    operation_at,
    origin,
    plain,
    present,
    reachable,
    requested_dtype,
    source_of,
    spelling,
    summed,
    words,
)

from . import patterns
from .dependence import is_computed_from, is_ranked, sources
from .epsilons import settled_epsilon
from .patterns import LOGICAL, UNIFORM
from .program import CannotSlice, Program, literal
from .spelling import IRRELEVANT, write

MAX_DEPTH = 25
MAX_INPUTS = 10

_LEFT_OUT = known.LAYOUT | known.COPIES - {"detach"} | words("dropout cat stack")
ROW_OPERATIONS = words("softmax log_softmax normalize")
_RUNNABLE = known.ELEMENTWISE | known.CASTS | UNIFORM | ROW_OPERATIONS | words("detach tril triu setitem finfo tensor")
_EXTENTS = {
    "mask": "holds zeros and ones",
    "additive": "holds zeros and the minimum of its dtype",
    "classes": "holds class labels",
    "positions": "counts up from 0",
    "probabilities": "holds probabilities",
}
_CONDITIONS = ("mask", "condition", "index")
REDUCTIONS = words("sum mean var std norm amax amin max min logsumexp")
_SETTINGS = (
    "p",
    "eps",
    "min",
    "max",
    "min_val",
    "max_val",
    "beta",
    "threshold",
    "exponent",
    "alpha",
    "approximate",
    "nan",
    "posinf",
    "neginf",
)


class ElementwiseSlicer:
    """Makes one variant: at each branch it takes the option that `decisions` names, or else the first."""

    def __init__(self, precisions: Sequence[Precision], decisions: Sequence[int]) -> None:
        self.program = Program()
        self.precisions = list(precisions)
        self.independent_of: Callable[[Operation], object] = lambda _: False
        """Operations with a failure of their own, whose results are to be free inputs."""
        self.opaque: set[Hashable] = set()
        """Values that are to be free inputs, whatever computes them."""
        self.path: Sequence[Value] = ()
        """At a branch that offers one of these, no other option is tried."""
        self.reduces = False
        """Whether reductions are run, along the last axis. Otherwise their results are free."""
        self.operand: Hashable = None
        """The identity of the flagged operand."""
        self.operand_sources: set[Hashable] = set()
        """What the flagged operands are computed from. A test of one of these may be a guard, so it is run."""
        self.has_square_inputs = True
        """Otherwise each row is a candidate of its own, and a triangle of them means nothing."""
        self.is_rowwise = False
        self.doubts: dict[str, str] = {}
        """For a verdict that this slice cannot bear out, the reason."""
        self.forks: list[int] = []
        self.picks: dict[Choice, Value] = {}
        """The option that was taken at each branch."""
        self.freed: dict[str, Value] = {}
        """What each free input stands for."""
        self._decisions = decisions
        self._taken: dict[object, object] = {}
        self._variables: dict[object, str] = {}
        self._open: list[Value] = []
        self._latest: dict[object, str] = {}
        self._view: tuple[object, ...] = ()
        """The reshapes and selections through which the current value is seen."""
        self._lining: tuple[Value, ...] = ()
        """The reshapes since the last reduction that were taken to move nothing."""
        self._first_lining: dict[object, tuple[Value, ...]] = {}
        self._holding_values: set[Hashable] = set()
        self._not_run: list[Value] = []

    def finish(self, outputs: Mapping[str, str]) -> dict[str, Any]:
        for value in self._not_run:
            if any(identity(each) in self._holding_values for each in sources(value)[1:]):
                self._doubt_freedom(value)
        return self.program.finish(**outputs) | {"doubts": self.doubts}

    def _doubt_freedom(self, value: Value) -> None:
        reason = (
            f"it fails if `{source_of(value)}` is free, but that is computed from other values that may rule this out"
        )
        self.doubts.setdefault("confirmed", reason)

    def variable(self, value: Value) -> str | None:
        """The variable that holds the value, if the slice computes it."""
        return self._latest.get(identity(value))

    def tensor(self, value: Value, role: str = "values") -> str:
        key = identity(value), self._view
        if key not in self._variables:
            source = origin(value)
            tensors = sum(each["role"] not in ("size", "shape") for each in self.program.inputs)
            if source in self._open or len(self._open) > MAX_DEPTH or tensors > MAX_INPUTS:
                return self._free(value, role)
            self._open.append(source)
            lining, self._lining = self._lining, () if is_reduction(source) else self._lining
            self._variables[key] = self._compute(value, source, role)
            self._lining = lining
            self._open.pop()
        if number(value) is None and not _is_scalar(value):
            if role == "values":
                self._holding_values.add(key[0])
            if self._first_lining.setdefault(key, self._lining) != self._lining:
                self.doubts["dismissed"] = f"`{source_of(value)}` meets another view of itself, in too many ways to try"
        self._latest[key[0]] = self._variables[key]
        return self._variables[key]

    def _seen_through(self, view: Value, whole: Value, role: str) -> str:
        """`x[:n]` and `x[n:]` hold different elements, so each gets free inputs of its own."""
        self.program.assume("every tensor has one shape, so reshapes and indexing are left out")
        picked = operation(view, "getitem")
        outer = self._view, self._lining
        if self._lines_up(view, whole):
            self._lining = (*self._lining, view)
        else:
            self._view = (*self._view, identity(picked["index"] if picked else view))
        code = self.tensor(whole, role)
        if found := operation(view):
            code = self._selected(found, code)
        self._view, self._lining = outer
        return code

    def _selected(self, view: Operation, code: str) -> str:
        """What a test of the values leaves out becomes NaN, and no failure counts on such an operand."""
        mask = patterns.selector(view)
        if mask and self._is_guard(mask) and not is_computed_from(view.input, {self.operand}):
            return self.program.let("selected", f"{code}.where({self._condition(mask)}, torch.nan)")
        self._leave_out(view)
        return code

    def _leave_out(self, view: Operation) -> None:
        if (index := view.get("index") or view.get("mask")) and self._is_guard(index):
            self._doubt_freedom(index)

    def _is_guard(self, selector: Value) -> bool:
        return is_computed_from(selector, self.operand_sources)

    def _lines_up(self, view: Value, whole: Value) -> bool:
        """Around a reduction, a reshape or an index only lines the result up with what it came from."""
        return self.reduces and (not self._picks_elements(view) or is_reduction(plain(whole)))

    @staticmethod
    def _picks_elements(view: Value) -> bool:
        is_selection = isinstance(view, Element) or operation(view, "getitem", "chunk", "split") is not None
        return is_selection and not _only_adds_axes(view)

    def _compute(self, value: Value, source: Value, role: str) -> str:
        if isinstance(source, Constant):
            return literal(source.value)
        if (
            identity(source) in self.opaque
            or role in ("classes", "positions")
            or (is_scalar_tensor(source) and number(source) is None)
        ):
            return self._free(value, role)
        if isinstance(source, Choice):
            return self.tensor(self._choose(source), role)
        if (kind(source) == "python" or api(source)) and (exact := number(source)) is not None:
            return literal(exact)
        if info := _limits_of(source):
            return f"torch.finfo({self._dtype(info, info['dtype'])}).{spelling(source)}"
        if isinstance(source, Attribute | Element) and len(steps := list(chain_of(source, known.LAYOUT))) > 1:
            return self._seen_through(source, steps[1], role)
        found = operation_at(source)
        if found and (special := self._special(found, role)):
            return special
        if found and self._can_run(found):
            return self.step(found, {}, role)
        if other := self._other(value, source, found):
            return other
        self._not_run.append(value)
        return self._free(value, role)

    def _special(self, found: Operation, role: str) -> str | None:
        """For a subclass that runs more than elementwise operations."""
        return None

    def _other(self, value: Value, source: Value, found: Operation | None) -> str | None:
        return None

    def _can_run(self, found: Operation) -> bool:
        if found.name in ("cat", "stack") or found.library in ("numpy", "python") or not found.complete:
            return False
        if self.independent_of(found):
            return False
        if found.name == "getitem":
            return not isinstance(constants(found["index"], None)[0], str) and spelling(found.input) != "shape"
        if found.name in known.WRAPPERS:
            return found.name == "buffer" or (found.name == "tensor" and number(found.value) is not None)
        return found.name in _RUNNABLE or found.name in _LEFT_OUT

    def follow(self, use: Use, code: str) -> str:
        """Runs the next operation on the way of a value, which the code holds."""
        return self.step(use.operation, {use.operand: code})

    def step(self, found: Operation, given: Mapping[str, str], role: str = "values") -> str:
        """Runs the operation, with the given code for some of its operands."""
        self.precisions = [precision for precision in self.precisions if reachable(found.value, precision)]
        hint = given_name(found.value) or found.name
        is_move = found.name in ("to", "type") and dtype_operand(found) is None
        if found.name in _LEFT_OUT or is_move or found.name in ("buffer", "parameter"):
            if not given and found.name in known.LAYOUT | {"dropout"}:
                return self._seen_through(found.value, found.input, role)
            code = next(iter(given.values()), None) or self.tensor(found.input, role)
            if found.name not in ("buffer", "parameter"):
                return code
            held = self.program.input("dtype", "dtype", "the model's dtype", dtypes=self._dtypes(found.value))
            return self.program.let(hint, f"{code}.to({held})")
        if found.name == "type_as" and not self.variable(found["other"]):
            held = self._dtype(found, found["other"])
            return self.program.let(hint, f"{given.get('input') or self.tensor(found.input, role)}.to({held})")
        self.is_rowwise |= found.name in ROW_OPERATIONS
        wanted = dtype_operand(found)
        operands = {
            name: given.get(name) or self._operand(found, name, operand, role)
            for name, operand in found.operands.items()
            if name not in IRRELEVANT
        }
        rest = [self._dtype(found, wanted)] if wanted in found.rest and wanted else []
        if found.name in UNIFORM and "*" in known.OPERANDS[found.name]:
            operands.pop("size", None)
            rest = ["SHAPE"]
        if found.name in ROW_OPERATIONS:
            operands["dim"] = "-1"
        result = write(self.program, found, operands, rest, hint)
        self._latest[identity(found.value)] = result
        return result

    def _operand(self, found: Operation, name: str, operand: Value, role: str) -> str:
        if name == "dtype":
            return self._dtype(found, operand)
        if name in ("dim", "size", "diagonal"):
            return {"dim": "-1", "size": "SHAPE", "diagonal": literal(number(operand) or 0)}[name]
        if name == "condition" and self.reduces and operation(operand, *known.COMPARISONS):
            return self.tensor(operand)
        if name == "index" and (parts := patterns.listed(operand))[1:] and any(map(patterns.holds_positions, parts)):
            self.doubts["confirmed"] = (
                f"it fails if the index of `{source_of(found.input)}` covers enough, which is not known"
            )
        if name in _CONDITIONS or (found.name in LOGICAL and self._is_guard(found.value)):
            return self._condition(operand)
        if name in _SETTINGS or names.EPSILON.search(spelling(operand)):
            return self._setting(operand)
        holds_mask = found.name in ("mul", "sub") and (
            patterns.holds_flags(operand) or (role == "mask" and found.name == "sub")
        )
        keeps_role = found.name in known.CASTS | known.BOOLEAN_RESULTS and name == "input"
        return self.tensor(
            operand, "mask" if holds_mask and not _holds_a_fill(operand) else role if keeps_role else "values"
        )

    def _setting(self, operand: Value) -> str:
        """A bound or an epsilon. To leave it free would be to invent the failure."""
        if names.EPSILON.search(spelling(operand)) and constant(operand) is UNKNOWN and self._allows_any_epsilon():
            if (settled := settled_epsilon(operand)) is not None:
                self.program.assume(f"`{source_of(operand)}` is {settled:g}")
                return literal(settled)
            if not _limits_of(origin(operand)):
                self.program.assume(f"`{source_of(operand)}` is set elsewhere, and lies between 1e-12 and 0.001")
                return "EPSILON"
        known_inputs = len(self.program.inputs)
        code = self.tensor(operand)
        if any(each["role"] != "dtype" for each in self.program.inputs[known_inputs:]):
            raise CannotSlice(f"the value of `{source_of(operand)}` is not known")
        return code

    def _allows_any_epsilon(self) -> bool:
        """Whether the experiment can try an unknown epsilon at both ends of the usual range."""
        return self.reduces

    def _condition(self, operand: Value) -> str:
        """A causal mask is computed, as it never hides a whole row, and so is a guard. Any other is free."""
        if (test := operation(operand, *known.COMPARISONS, *LOGICAL)) and self._is_guard(operand):
            return self.step(test, {})
        last = operation_at(
            list(chain_of(operand, known.SAME_ELEMENTS | words("buffer invert logical_not eq ne gt")))[-1]
        )
        if last and self.has_square_inputs and last.name in ("tril", "triu") and number(last.input) == 1:
            return f"{self.tensor(operand, 'mask')}.bool()"
        key = "condition", identity(operand), self._view
        if key not in self._variables:
            self._variables[key] = self.program.input("mask", "condition", source_of(operand))
            self._assume_any_pattern(operand)
        return self._variables[key]

    def _assume_any_pattern(self, mask: Value) -> None:
        self.program.assume(f"`{source_of(mask)}` can be any pattern")
        # Without an operand to guard, the claim is about fully masked rows, and the top k leave none.
        is_bound = self._is_guard(mask) if self.operand_sources else is_ranked(mask)
        if is_bound and not operation(mask, "tril", "triu"):
            self._doubt_freedom(mask)

    def _dtype(self, found: Operation, operand: Value) -> str:
        if name := named_dtype(operand):
            return f"torch.{name}"
        source = origin(operand)
        if isinstance(source, Attribute) and source.name == "dtype" and (tensor := self.variable(source.base)):
            return f"{tensor}.dtype"
        dtypes = {each.value: requested_dtype(found, each) or each.activations for each in Precision}
        return self.program.input("dtype", "dtype", source_of(operand), dtypes=dtypes)

    def _options(self, choice: Choice) -> list[tuple[Value, Region | None]]:
        options = [
            (option, region)
            for option, region in choice.options
            if present(option) and origin(option) not in self._open
        ]
        options = [
            each
            for each in options
            if not each[1] or any(may_enter(each[1], precision) for precision in self.precisions)
        ]
        agreeing = [each for each in options if each[1] and self._taken.get(each[1].head) == each[1].kind]
        return [each for each in options if origin(each[0]) in self.path] or agreeing or options

    def _choose(self, choice: Choice) -> Value:
        options = self._options(choice)
        if not options:
            raise CannotSlice(f"no branch gives `{source_of(choice)}` a value")
        index = 0
        if len(options) > 1:
            index = self._decisions[len(self.forks)] if len(self.forks) < len(self._decisions) else 0
            self.forks.append(len(options))
        self._enter(options[index][1])
        self.picks.setdefault(choice, options[index][0])
        return options[index][0]

    def _enter(self, region: Region | None) -> None:
        if region and region.kind in ("if", "else"):
            self._taken.setdefault(region.head, region.kind)
            self.program.assume(f"`{source_of(region.head)}` is {'true' if region.kind == 'if' else 'false'}")
            self.precisions = [precision for precision in self.precisions if may_enter(region, precision)]

    def _free(self, value: Value, role: str) -> str:
        label, bounds = source_of(value), interval(value)
        if (default := number(value)) is not None and UNKNOWN in constants(value, None) and kind(value) != "tensor":
            self.program.assume(f"`{label}` keeps its default of {default:g}")
            return literal(default)
        if role == "values" and not isinstance(origin(value), Attribute) and lowest_fill(value):
            role = "additive"
        extent = _EXTENTS.get(
            role, "can be any number" if bounds == ANY else f"lies in [{bounds.low:g}, {bounds.high:g}]"
        )
        is_half = role == "values" and dtype(value, Precision.FP16) == "float16"
        self.program.assume(f"`{label}` {extent}" + " in the precision's dtype" * is_half)
        facts = {"dtypes": self._dtypes(value), "is_scalar": _is_scalar(value), "low": bounds.low, "high": bounds.high}
        return self._input(value, role, **facts)

    def _input(self, value: Value, role: str, **facts: Any) -> str:
        name = self.program.input(spelling(value), role, source_of(value), **facts)
        self.freed[name] = value
        return name

    @staticmethod
    def _dtypes(value: Value) -> dict[str, str]:
        """A scalar promotes nothing. The full tensor that stands in for it must not either."""
        return {each.value: each.activations if _is_scalar(value) else dtype(value, each) for each in Precision}


def _is_scalar(value: Value) -> bool:
    return is_scalar_tensor(value) or dtype(value, Precision.FP32) in (PYTHON_FLOAT, PYTHON_INT)


def _limits_of(source: Value) -> Operation | None:
    """The call of `finfo`, where the value is one of its limits."""
    is_limit = isinstance(source, Attribute) and source.name in ("min", "max", "eps", "tiny")
    return operation(source.inputs[0], "finfo") if is_limit else None


def _holds_a_fill(value: Value) -> bool:
    bounds = interval(value)
    return bounds != ANY and not bounds.within(-1, 1) and bounds.high <= 0


def is_reduction(value: Value) -> bool:
    return operation(value, *REDUCTIONS) is not None or summed(value) is not None


def _only_adds_axes(view: Value) -> bool:
    index = operation(view, "getitem")
    parts = origin(index["index"]).inputs if index and isinstance(origin(index["index"]), Items) else []
    return bool(parts) and all(constant(each) in (None, ...) for part in parts for each in (part.inputs or [part]))
