"""One way in which the project can get to a line: a caller for each function, and an arm of each branch."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from typing import Any, TypeVar

from trainlint.api import (
    MAX_CALLERS,
    UNKNOWN,
    Call,
    Choice,
    Constant,
    Element,
    Function,
    Items,
    Operator,
    Parameter,
    Precision,
    Region,
    Scope,
    Value,
    as_in,
    callables,
    called,
    calls_of,
    class_member,
    classes_built,
    constant,
    has_unseen_callers,
    identity,
    in_callers,
    kind,
    known,
    library_bases,
    may_enter,
    operation,
    origin,
    records_gradients,
    serves_others,
    settled_values,
    source_of,
    span_of,
    spelling,
)

from .program import CannotSlice

MAX_WAYS, MAX_ATTEMPTS = 10, 40
MAX_CALLER_DEPTH = 4
_TESTS: dict[str, Callable[[Any, Any], object]] = {
    **{name: getattr(operator, name) for name in known.COMPARISONS},
    "is": operator.eq,
    "is_not": operator.ne,
    "in": lambda item, items: item in items,
    "not_in": lambda item, items: item not in items,
}
_LISTS = ("builtins.list", "builtins.tuple")
T = TypeVar("T")


class _Entered(Exception):
    """A function now has a caller, so what was made of its values is out of date."""


class Way:
    def __init__(self, precisions: Sequence[Precision], picks: dict[Hashable, int]) -> None:
        self._picks = dict(picks)
        self.others: list[dict[Hashable, int]] = []
        """The ways that part from this one."""
        self._every_precision = precisions
        self._callers: dict[Function, Scope | None] = {}
        """`None` stands for a caller that the analysis cannot find."""
        self.outside_caller: str | None = None
        """Why a failure on this way need not be the project's."""
        self.start()

    def start(self) -> None:
        self.precisions = list(self._every_precision)
        """Those in which the branches so far can be taken."""
        self.regions: list[Region] = []
        self._answers: dict[Hashable, bool] = {}
        self._is_finished = False
        self.assumptions: list[str] = []

    def pick(self, key: Hashable, options: Sequence[T]) -> T:
        if key not in self._picks and len(options) > 1:
            self.others += [self._picks | {key: other} for other in range(1, len(options))]
            self._picks[key] = 0
        return options[min(self._picks.get(key, 0), len(options) - 1)]

    def here(self, value: Value) -> Value:
        """The value as the callers on this way make it."""
        for _ in self._callers:
            *_, outer = value.call_chain()
            scope = self._callers.get(outer.scope.function) if outer.scope.function else None
            if not (twin := scope and as_in(scope, value)):
                break
            value = twin
        return value

    def source(self, value: Value, enters: bool = True) -> Value:
        """Its origin. Where that is a parameter, the way goes on through one of the function's callers."""
        found = origin(self.here(value))
        for _ in self._callers:
            found = origin(self.here(found))
        enters = enters and not self._is_finished
        if enters and len(self._callers) < MAX_CALLER_DEPTH and (scopes := self.callers_giving(found)):
            function = found.scope.function
            assert function
            is_contained = _is_also_in_a_container(function, scopes)
            self._callers[function] = self.pick(
                function, [*scopes, *[None] * (is_contained or _may_have_other_callers(function))]
            )
            if self._callers[function] is None and not is_contained:
                self.outside_caller = (
                    f"it is right for the project's own calls, but fails if `{_name_of(function)}` has others"
                )
            raise _Entered
        return found

    def callers_giving(self, value: Value) -> list[Scope]:
        function = value.scope.function
        if not isinstance(value, Parameter) or function is None or function in self._callers:
            return []
        calls = ((each.scope, each.scope.caller) for each in in_callers(value))
        scopes = (scope for scope, call in calls if call and not call.scope.module.path.endswith("_test.py"))
        return [each for each in scopes if each.caller and each.caller.scope.function not in (function, *self._callers)]

    def calls(self) -> Iterator[str]:
        for function, scope in self._callers.items():
            if not (scope and scope.caller):
                continue
            span = span_of(scope.caller)
            yield f"`{_name_of(function)}` is {'built' if function.name == '__init__' else 'called'} as at " + (
                f"{os.path.basename(span.path)}:{span.start.row}"
            )

    def reach(self, value: Value) -> None:
        """The value is computed, so the branches around it are taken."""
        for region in self.here(value).regions():
            self._enter(region)

    def _enter(self, region: Region) -> None:
        if region.kind in ("if", "else") and region not in self.regions:
            self.regions.append(region)
            key, is_plain = self._question(region.head)
            self._answers.setdefault(key, (region.kind == "if") == is_plain)
            self.precisions = [each for each in self.precisions if may_enter(region, each)]

    def option(self, choice: Choice, options: Sequence[tuple[Value, Region | None]]) -> Value | None:
        """One of those that can be taken on this way."""
        possible = [each for each in options if len(options) == 1 or self._can_enter(each[1])]
        if not possible:
            return None
        value, region = self.pick((choice.spot, len(possible)), possible)
        if region and region.kind in ("if", "else"):
            if len(possible) > 1:
                self.assumptions.append(f"`{source_of(region.head)}` is {'true' if region.kind == 'if' else 'false'}")
            self._enter(region)
        elif not region and len(possible) > 1 and value.scope is not choice.scope:
            self.reach(value)  # It is stored under a condition.
        return value

    def can_compute(self, value: Value) -> bool:
        return all(map(self._can_enter, self.here(value).regions()))

    def finish(self) -> bool:
        """Whether the constants that the callers give allow every branch on the way."""
        self._is_finished, self._answers = True, {}
        return bool(self.precisions) and all(
            self._truth(each.head) in (None, each.kind == "if") for each in self.regions
        )

    def _can_enter(self, region: Region | None) -> bool:
        if region is None or region.kind not in ("if", "else"):
            return True
        is_possible = any(may_enter(region, each) for each in self.precisions)
        return is_possible and self._truth(region.head) in (None, region.kind == "if")

    def _question(self, test: Value) -> tuple[Hashable, bool]:
        """Equal for a test that is written twice, and for its opposite, for which the second is false."""
        found = self.source(test, enters=False)
        if isinstance(found, Operator) and found.name == "not":
            key, is_plain = self._question(found.operands[0])
            return key, not is_plain
        if isinstance(found, Operator) and found.name in ("is", "eq", "is_not", "ne"):
            return tuple(identity(self.source(each, enters=False)) for each in found.operands), found.name in (
                "is",
                "eq",
            )
        return identity(found), True

    def _truth(self, test: Value, depth: int = 0) -> bool | None:
        key, is_plain = self._question(test)
        if key in self._answers:
            return self._answers[key] == is_plain
        found = self.source(test)
        if isinstance(found, Operator) and found.name in ("not", "and", "or") and depth < 6:
            answers = {self._truth(each, depth + 1) for each in found.operands}
            if found.name == "not":
                return None if None in answers else not answers.pop()
            decisive = found.name == "or"
            return decisive if decisive in answers else None if None in answers else not decisive
        if called(found) == "builtins.all" and is_a_size(found.inputs[-1]):
            return True
        if isinstance(found, Operator) and found.name in _TESTS:
            sides = [self.settings(each) for each in found.operands]
            if [0] in sides:  # No tensor is empty.
                sides = [
                    side or [(1,) if "in" in found.name else 1] * is_a_size(each)
                    for side, each in zip(sides, found.operands, strict=True)
                ]
            pairs = product(*sides)
            try:
                answers = {bool(_TESTS[found.name](*pair)) for pair in pairs}
            except TypeError:
                return None
        else:
            answers = set(map(bool, self.settings(found)))
        return answers.pop() if len(answers) == 1 else None

    def settings(self, value: Value, depth: int = 0) -> list[Any]:
        """The plain values that the project gives it, or none where it may give another."""
        found = self.source(value)
        if isinstance(found, Constant):
            return [found.value]
        if isinstance(found, Choice | Items) and depth < 6:
            parts = [self.settings(each, depth + 1) for each in found.inputs]
            if not all(parts):
                return []
            return list(product(*parts))[:1] if isinstance(found, Items) else [each for part in parts for each in part]
        if self._is_finished:  # Users may change a default.
            return []
        if isinstance(found, Parameter) and found.default and not self.callers_giving(found):
            # A tensor that may be left out is still given as a rule.
            given = [each for each in self.settings(found.default, depth + 1) if each is not None]
        elif not (given := settled_values(found) or []):
            return [exact] if kind(found) != "tensor" and (exact := constant(found)) is not UNKNOWN else []
        given = list(dict.fromkeys(each for each in given if isinstance(each, Hashable)))
        if len(given) == 1:
            self.assumptions.append(f"`{source_of(found)}` keeps its default of {given[0]!r}")
        return given


def is_a_size(value: Value) -> bool:
    """A shape, a length, or a share of one."""
    source = origin(value)
    if (
        isinstance(source, Element)
        or operation(source, "getitem", "setitem", "floordiv", "mul", "add")
        or called(source) in _LISTS
    ):
        return is_a_size(source.inputs[isinstance(source, Call)])
    return spelling(source) in ("shape", "size", "numel", "len")


def is_differentiated(value: Value, levels: int = MAX_CALLER_DEPTH) -> bool:
    """False where each of the project's callers runs it without gradients."""
    function = value.scope.function
    if not records_gradients(value) or function is None or not levels or len(calls_of(function)) >= MAX_CALLERS:
        return records_gradients(value)
    calls = calls_of(function)
    is_a_hook = function.owner and library_bases(function.owner) - {"torch.nn.Module"}
    is_contained = _is_also_in_a_container(function, [each.scope for each in in_callers(value)])
    return bool(is_a_hook or is_contained) or not calls or any(is_differentiated(each, levels - 1) for each in calls)


def _name_of(function: Function) -> str:
    return function.owner.name if function.owner and function.name in ("__init__", "forward") else function.name


def _may_have_other_callers(function: Function) -> bool:
    is_public = not _name_of(function).startswith("_") and not function.outer and serves_others(function)
    return is_public or len(calls_of(function)) >= MAX_CALLERS or (not function.owner and has_unseen_callers(function))


def _is_also_in_a_container(function: Function, scopes: Sequence[Scope]) -> bool:
    """Whether the project builds a layer of this class that is not seen to be called, as in a `Sequential`."""
    constructor = class_member(function.owner, "__init__") if function.owner and function.name == "forward" else None
    called_here = {each.spot for scope in scopes if scope.caller for each in callables(scope.caller.function)}
    built = (each for each in calls_of(constructor) if classes_built(each)) if isinstance(constructor, Function) else ()
    return any(each.spot not in called_here for each in built)


def each_way(precisions: Sequence[Precision], cut: Callable[[Way], dict[str, Any] | None]) -> dict[str, Any]:
    """The slices that `cut` makes, and whether those are all. It gives `None` where the claim is not on the way."""
    slices: dict[str, dict[str, Any]] = {}
    pending: list[dict[Hashable, int]] = [{}]
    for _ in range(MAX_ATTEMPTS):
        if not pending or len(slices) == MAX_WAYS:
            break
        way = Way(precisions, pending.pop(0))
        if (sliced := _cut_along(way, cut)) and way.finish():
            sliced["doubts"] |= {"any confirmation": way.outside_caller} if way.outside_caller else {}
            sliced["precisions"] = [each.value for each in way.precisions]
            sliced["assumptions"] = list(dict.fromkeys([*way.calls(), *way.assumptions, *sliced["assumptions"]]))
            slices.setdefault(repr([sliced[key] for key in ("steps", "inputs", "precisions", "doubts")]), sliced)
        pending += way.others
    if not slices:
        raise CannotSlice("no caller in the project leads to the flagged operation in these precisions")
    return {"slices": list(slices.values()), "complete": not pending}


def _cut_along(way: Way, cut: Callable[[Way], dict[str, Any] | None]) -> dict[str, Any] | None:
    while True:
        try:
            return cut(way)
        except _Entered:
            way.start()
