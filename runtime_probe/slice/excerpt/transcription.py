"""Picks the functions of the user's that an excerpt needs, and what takes the place of their expressions.

What a library name means is decided here, by the analysis. No import of the user's is copied.
"""

from __future__ import annotations

import re

from trainlint.api import (
    PREPARING_METHODS,
    Attribute,
    AttributeStore,
    Call,
    Defined,
    Function,
    Module,
    Name,
    Operator,
    Parameter,
    Scope,
    Target,
    Value,
    api,
    call_of,
    callee_class,
    constant,
    follow,
    follow_into,
    in_callers,
    is_at,
    library_bases,
    parts_of,
    reach_of,
    resolve,
    spelling,
    target,
    text_of,
    wrapped,
)

from ...worker.scenes.free import Barred
from ..program import literal
from .library import PYTHON, constructor
from .plan import LIBRARY, SCENE, Plan
from .units import Casting, Unit

MAX_HELPERS = 40
MAX_HELPER_DEPTH = 3
SHORT_HELPER_ROWS = 20


class Transcription:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.casting = Casting()
        values = [*plan.watched.values(), *plan.also]
        sites = [site for value in values for site in value.call_chain()]
        self._wanted = {site.scope.function for site in sites}
        self._callees = {site.scope.caller: site.scope for site in sites if site.scope.caller}
        starts = {_owner(each): each for each in (*plan.before, *(list(v.call_chain())[-1].scope for v in values))}
        # Plans list a function before its caller. Copied in reverse, it is reached as a helper and needs no entry.
        entries: dict[Function | Module, Unit] = {}
        for owner in (*(each for each in starts if isinstance(each, Module)), *reversed(starts)):
            if all(_owner(each.scope) is not owner for each in self.casting.units):
                is_whole = isinstance(owner, Function) and not (starts[owner].is_partial or starts[owner].caller)
                entries[owner] = self._unit(starts[owner] if is_whole else owner.scope, None, 0)
        self.entries = [entries[owner] for owner in starts if owner in entries]

    def _unit(self, scope: Scope, user: Value | None, depth: int) -> Unit:
        casting, function = self.casting, scope.function
        if copied := next((each for each in casting.units if each.scope is scope), None):
            return copied
        is_long = function is not None and function not in self._wanted and not _is_short(function)
        is_given_all = isinstance(user, Call) and (follow(user) or function_given(user)) is scope
        casting.units.append(unit := Unit(scope, f"__unit{len(casting.units)}__", user, is_long, is_given_all))
        casting.unit_of |= dict.fromkeys(unit.values, unit)
        stores = [each for each in unit.values if isinstance(each, AttributeStore)]
        for value in reversed(unit.expressions.values()):  # The outermost first, as it may take its parts with it.
            if value in casting.unit_of:
                self._cast(value, stores)
        for value in unit.expressions.values():
            if value in casting.unit_of and not casting.is_replaced(value):
                if found := self._helper(value) if isinstance(value, Call) else self._callback(value, depth):
                    casting.helpers[value] = self._unit(found, value, depth + 1)
                elif isinstance(value, Call) and (given := self._given_back(value)):
                    casting.unwrapped[value] = given
        return unit

    def _cast(self, value: Value, stores: list[AttributeStore]) -> None:
        if marks := [name for name, watched in self._plan.watched.items() if is_at(value, watched)]:
            self.casting.watched[value] = marks
        if code := self._stand_in(value) or self._known(value, stores):
            self.casting.codes[value] = re.sub(r"\bscene\.", f"{SCENE}.", code)
            for part in parts_of(value)[:-1] if "{}" not in code else ():
                self.casting.unit_of.pop(part, None)

    def _given_back(self, call: Call) -> list[Value]:
        """Nothing, where the plan has a stand-in for the function."""
        return [] if any(is_at(call.function, each) for each in self._plan.replaced) else _acts_as(call)

    def _stand_in(self, value: Value) -> str | None:
        replaced = (code for site, code in self._plan.replaced.items() if is_at(value, site))
        return next(replaced, None) or self._plan.stand_in(value)

    def _known(self, value: Value, stores: list[AttributeStore]) -> str | None:
        """A library's name, a setting that is assigned elsewhere, or a member that must not be reached."""
        if isinstance(value, Operator) and value.name == "eq" and "__name__" in map(spelling, value.operands):
            return "True"
        if not isinstance(value, Name | Attribute | AttributeStore):
            return None
        is_barred = value.name.startswith("__") or (value.name in Barred.NAMES and not isinstance(value, Name))
        otherwise = f"{LIBRARY}.free('object').the_{value.name.strip('_')}" if is_barred else None
        if isinstance(value, AttributeStore) or value.name.startswith("__"):
            return otherwise
        if isinstance(value, Attribute) and (not isinstance(value.base, Name | Attribute) or self._is_replaced(value)):
            return otherwise
        if name := api(value):
            known = self._plan.library.get(name) or PYTHON.get(name)
            known = known or (constructor(name) if self._plan.builds_layers else None)
            is_patched = any(each.base is value for each in stores)  # A library's own objects are not to be changed.
            return known if known and not is_patched else otherwise
        if value.target is None and type(exact := constant(value)) in (bool, int, float):
            is_stored = isinstance(value, Attribute) and any(each.name == value.name for each in stores)
            return None if is_stored else literal(exact)
        return otherwise

    def _is_replaced(self, read: Attribute) -> bool:
        return spelling(read.base) != "self" and self._stand_in(read.base) is not None

    def _helper(self, call: Call) -> Scope | None:
        """The body that the call runs, if it is worth copying."""
        if SCENE in self.casting.codes.get(call.function, "") or api(call.function) in self._plan.library:
            return None
        if scope := next((scope for caller, scope in self._callees.items() if is_at(call, caller)), None):
            followed = follow(call)
            return followed if followed and followed.function is scope.function else scope
        callee = call.function
        is_near = isinstance(callee, Name) or (isinstance(callee, Attribute) and isinstance(callee.base, Name | Call))
        if not is_near or len(self.casting.units) >= MAX_HELPERS:
            return None
        if found := target(call):
            return follow(call) if self._is_worth_copying(found.function, call) else None
        body = function_given(call)
        return body if body and body.function and self._is_worth_copying(body.function, call) else None

    def _is_worth_copying(self, function: Function, call: Call) -> bool:
        if function in self._wanted:
            return True
        if function.name == "forward" or call.scope.depth >= MAX_HELPER_DEPTH:
            return False
        if cls := callee_class(call):  # A model, a dataset or an optimizer has a stand-in.
            return _is_short(function) and not library_bases(cls)
        topic = self._plan.topic
        return _is_short(function) or (topic is not None and function in reach_of(function).leading_to(topic))

    def _callback(self, value: Value, depth: int) -> Scope | None:
        """A function that is handed on, such as a `worker_init_fn`."""
        passed = resolve(value) if isinstance(value, Name) and not call_of(value) else None
        function = passed.definition if isinstance(passed, Defined) else None
        if isinstance(function, Function) and depth < MAX_HELPER_DEPTH and len(self.casting.units) < MAX_HELPERS:
            if function in self._wanted or (self._plan.topic and self._plan.topic.is_in(function)):
                return function.scope
        return None


def function_given(call: Value) -> Scope | None:
    """The body of a function that is a parameter, where all of the project's callers give the same one."""
    callee = resolve(call.function) if isinstance(call, Call) else None
    given = [resolve(each) for each in in_callers(callee)] if isinstance(callee, Parameter) else []
    function, *others = {each.definition if isinstance(each, Defined) else None for each in given} or {None}
    return follow_into(call, Target(function)) if isinstance(function, Function) and not others else None


def _acts_as(call: Call) -> list[Value]:
    """The stand-ins stay on their device, and a progress bar, DDP or an accelerator gives back what it is given."""
    if isinstance(call.function, Attribute):
        if spelling(call) in ("to", "cuda", "cpu") and not api(call.function):
            return [call.function.base]
        if spelling(call) in PREPARING_METHODS:
            return call.arguments
    is_a_wrapper = call.arguments and (spelling(call) == "tqdm" or wrapped(call) is call.arguments[0])
    return call.arguments[:1] if is_a_wrapper else []


def _is_short(function: Function) -> bool:
    return (function.piece.text or text_of(function.node)).count("\n") < SHORT_HELPER_ROWS


def _owner(scope: Scope) -> Function | Module:
    return scope.function or scope.module
