"""Follows the engine's edges through an excerpt, to tell what is the scene's, what is computed, and what is free."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import libcst as cst

from trainlint.api import (
    CONTAINER_MUTATORS,
    Attribute,
    AttributeStore,
    Call,
    Choice,
    Constant,
    Defined,
    Element,
    Imported,
    Items,
    Name,
    Opaque,
    Operator,
    Parameter,
    Value,
    callee_class,
    constant,
    is_discarded,
    known,
    parts_of,
    spelling,
    target,
    words,
)

from .plan import LIBRARY, OBJECTS, SCENE
from .units import Casting

_CONVERSIONS = words("len int float bool min max round abs ceil floor")
_RESULTS = words("forward batches dropout scaled_dot_product_attention")
"""What these give is data, and no handle on the scene."""
_NUMBERS = known.COMPARISONS | words("is is_not in not_in not neg invert sub mul div floordiv mod pow")


class Influence:
    def __init__(self, casting: Casting, follows_data: bool) -> None:
        self.casting, self._follows_data = casting, follows_data
        self.assigned: dict[Hashable, list[Value]] = defaultdict(list)
        """All that the excerpt assigns to each variable."""
        self.changes: dict[Hashable, list[Value]] = defaultdict(list)
        """The statements that may change each variable's object: `x.append(y)`, `x[i] = y`."""
        self._note_writes()
        self._sources = {value: self._sources_of(value) for value in casting.unit_of}
        self.staged: set[Value] = set()
        """Something of the scene's goes into these."""
        self.known: set[Value] = set()
        """All others are free."""
        self.holders: set[Value] = set()
        """The scene can be changed through these: each is an object of it, or holds or shows one."""
        for found, test in ((self.staged, self._is_staged), (self.known, self._is_known), (self.holders, self._holds)):
            self._spread(found, test)

    def _spread(self, found: set[Value], test: Callable[[Value], bool]) -> None:
        count = -1
        while count < (count := len(found)):
            for value in self._sources:
                if value not in found and test(value):
                    found.add(value)

    def _note_writes(self) -> None:
        for unit in self.casting.units:
            for name, bindings in unit.scope.bindings.items():
                owner = unit.scope if unit.scope.function else None
                self.assigned[owner, name] += [value for _, value in bindings]
        for value in (unit_of := self.casting.unit_of):
            if isinstance(value, AttributeStore):
                self.assigned[".", value.name].append(value)
            elif value not in self.casting.helpers and (changed := _changed_by(value)) and changed in unit_of:
                holder = next((each for each in self.spine(changed) if isinstance(each, Name | Attribute)), None)
                self.changes[holder and self.variable(holder)].append(value)

    def variable(self, read: Name | Attribute) -> Hashable:
        """A script's variables are every unit's, and an attribute is known by its name alone."""
        if isinstance(read, Attribute):
            return ".", read.name
        own = self.casting.unit_of[read].scope
        return own if own.function and read.name in own.bindings else None, read.name

    def definitions(self, read: Name | Attribute) -> Sequence[Value]:
        """Within a function, those that reach the read. Any of a script's or an object's may."""
        variable = self.variable(read)
        if isinstance(read, Name) and read.target and (read.scope.function or not self._is_shared(read)):
            return [read.target]
        return self.assigned.get(variable, ())

    def _is_shared(self, read: Name) -> bool:
        return any(each.scope is not read.scope for each in self.assigned[None, read.name])

    def spine(self, value: Value) -> list[Value]:
        """`a.b[c](d)`, `a.b[c]`, `a.b` and `a`, as far as they run as they are written."""
        casting = self.casting
        if casting.is_replaced(value) or value in casting.helpers:
            return [value]
        if len(given := casting.unwrapped.get(value, [])) == 1:
            return self.spine(given[0])
        is_a_link = isinstance(value, Attribute | Call) or (isinstance(value, Operator) and value.name == "getitem")
        base = value.base if isinstance(value, Attribute) else value.inputs[0] if is_a_link else None
        return [value, *(self.spine(base) if base else ())]

    def root(self, value: Value) -> str:
        """The code that the expression starts from, if that is the probe's."""
        return self.casting.codes.get(self.spine(value)[-1], "")

    def _sources_of(self, value: Value) -> Sequence[Value]:
        casting = self.casting
        if casting.is_replaced(value):
            return ()
        if helper := casting.helpers.get(value):
            results = (*helper.scope.returns, *helper.scope.yields) if isinstance(value, Call) else ()
            return [each for each in results if each.node in helper.expressions]
        match value:
            case Name() | Attribute():
                stored = (each for change in self.changes.get(self.variable(value), ()) for each in _stored_by(change))
                return [*self.definitions(value), *stored]
            case Parameter(argument=Value() as argument) if casting.unit_of[value].is_given_its_arguments:
                return [self.as_passed(argument, value)] if argument is not value.default else [argument]
            case Element(whole=whole, index=int(index)) if abs(index) < len(items := self._items(whole)):
                return [items[index]]
            case Operator(name="comprehension") | Choice(node=cst.IfExp()):
                return parts_of(value)[:-1]
        return casting.unwrapped.get(value) or value.inputs

    def _items(self, whole: Value) -> list[Value]:
        given: Sequence[Value] = (
            whole.items if isinstance(whole, Items) and not whole.keys else self.casting.unwrapped.get(whole, ())
        )
        return [*given] if len(given) > 1 else []

    def as_passed(self, argument: Value, parameter: Parameter) -> Value:
        """The engine binds a receiver to the object, and the excerpt passes the expression for it."""
        call, function = parameter.scope.caller, parameter.scope.function
        if call and function and parameter.name == function.receiver and not callee_class(call):
            return receiver_written(call)
        return argument

    def _any(self, found: set[Value], value: Value) -> bool:
        return not found.isdisjoint(self._sources[value])

    def _is_staged(self, value: Value) -> bool:
        casting = self.casting
        if value in casting.watched or SCENE in casting.codes.get(value, ""):
            return True
        if isinstance(value, Parameter) and isinstance(casting.unit_of[value].user, Name):
            return True  # A library calls it with arguments of its own.
        if isinstance(value, Attribute) and value.base in self.staged:
            return True
        if isinstance(value, Call) and value in casting.helpers:
            return self._any(self.staged, value) or not self.staged.isdisjoint(value.inputs[1:])
        if isinstance(value, Call) and not (self._follows_data or value in casting.unwrapped or self.root(value)):
            return value.function in self.staged
        return self._any(self.staged, value)

    def _is_known(self, value: Value) -> bool:
        casting, code = self.casting, self.casting.codes.get(value)
        if value in self.staged or code:
            return value in self.staged or not (code or "").startswith(f"{LIBRARY}.free")
        if helper := casting.helpers.get(value):
            is_an_object = not isinstance(value, Call) or callee_class(value) is not None
            return is_an_object or (not helper.is_long and self._any(self.known, value))
        match value:
            case Constant() | Items(node=cst.List() | cst.Dict() | cst.Set()) | Operator(name="comprehension"):
                return True
            case Defined() | Imported():
                return isinstance(value.node, cst.Lambda)
            case Parameter() if value.scope is not casting.unit_of[value].scope:
                return True  # A lambda's.
            case Name() | Attribute():
                is_set = not self.known.isdisjoint(self.definitions(value))
                return is_set or (isinstance(value, Attribute) and value.base in self.known)
            case Choice():
                return not self.known.isdisjoint(value.inputs)
            case Operator(name="getitem" | "setitem") | Opaque(node=cst.Call()):
                return value.inputs[0] in self.known
            case Call(arguments=[owner, *_]) if casting.codes.get(value.function) == f"{LIBRARY}.member":
                return owner in self.known
            case Call() if value not in casting.unwrapped and _last_name(self.root(value)) not in _CONVERSIONS:
                return value.function in self.known
            case Opaque(node=cst.FormattedString() | cst.ConcatenatedString()):
                return all(isinstance(each, Constant) for each in value.parts)
            case Call() | Operator(in_place=False) | Opaque(parts=[_, *_]):
                operands = casting.unwrapped.get(value) or value.inputs[isinstance(value, Call) :]
                variable = [each for each in operands if not isinstance(each, Constant)]
                return not variable or not self.known.isdisjoint(variable)
        return self._any(self.known, value)

    def _holds(self, value: Value) -> bool:
        casting, code = self.casting, self.casting.codes.get(value, "{}")
        if code.startswith(tuple(f"{SCENE}.{each}" for each in OBJECTS)):
            return True
        is_the_probes = isinstance(value, Call) and self.root(value).startswith((SCENE, LIBRARY))
        name = _last_name(code if "{}" not in code else casting.codes.get(value.inputs[0], "")) if is_the_probes else ""
        if is_the_probes and value in casting.watched and name not in _RESULTS | {"DataLoader"}:
            return True
        if "{}" not in code or code.startswith(f"{SCENE}.batches"):
            return False
        if isinstance(value, Call) and value not in casting.helpers and value not in casting.unwrapped:
            is_passed_on = is_the_probes and name not in _CONVERSIONS | _RESULTS
            return not self.holders.isdisjoint(value.inputs if is_passed_on else [value.function])
        if isinstance(value, Operator) and value.name in _NUMBERS | {"getitem"}:
            is_a_setting = constant(value.operands[-1]) in ("lr", "weight_decay")
            return value.name == "getitem" and value.operands[0] in self.holders and not is_a_setting
        return self._any(self.holders, value) or (isinstance(value, Attribute) and value.base in self.holders)


def receiver_written(call: Call) -> Value:
    """The expression that a copied method gets as its first argument."""
    callee, function, found = call.function, call.scope.function, target(call)
    if not (isinstance(callee, Attribute) and found and found.function.name == callee.name):
        return callee
    is_inherited = spelling(callee.base) == "super" and function and function.receiver
    return (
        call.scope.bindings[function.receiver][0][1] if is_inherited and function and function.receiver else callee.base
    )


def _changed_by(value: Value) -> Value | None:
    match value:
        case Call(function=Attribute(base=subject)) if is_discarded(value):
            return subject
        case Operator(name="setitem", operands=[subject, *_]):
            return subject
    return None


def _stored_by(change: Value) -> Sequence[Value]:
    if isinstance(change, Call):
        return change.arguments if spelling(change) in CONTAINER_MUTATORS | {"add"} else ()
    return change.inputs[-1:]


def _last_name(code: str) -> str:
    return re.sub(r"\(.*", "", code).rpartition(".")[2]
