"""Lowers LibCST expressions to values. Fields are read directly: a visitor is three times slower."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import libcst as cst

from trainlint.graph import definitions
from trainlint.graph.scope import Scope, Variables
from trainlint.graph.values import (
    Attribute,
    AttributeStore,
    Call,
    Choice,
    Constant,
    Defined,
    Element,
    Items,
    Name,
    Opaque,
    Operator,
    Overwritten,
    Place,
    Region,
    Value,
)
from trainlint.index.outline import Piece
from trainlint.library.operators import CONTAINER_MUTATORS, OPERATOR_NAMES

_KEYWORD_CONSTANTS = {"True": True, "False": False, "None": None}


class ExpressionLowering:
    place: Place

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.variables = scope.variables
        self.add = scope.add
        self._attributes_of: dict[str, set[str]] = {}

    @contextmanager
    def inside(self, region: Region | None, variables: Variables | None = None) -> Iterator[None]:
        saved = self.place, self.variables
        self.place, self.variables = self.place.within(region), variables or self.variables
        yield
        self.place, self.variables = saved

    def bind(self, name: str, value: Value) -> None:
        self.variables.changes[name] = value
        self.scope.bindings[name].append((len(self.scope.values), value))
        if "." in name:
            self._attributes_of.setdefault(name.partition(".")[0], set()).add(name)

    def assign(self, target: cst.BaseExpression, value: Value) -> None:
        match target:
            case cst.Name(value=name):
                self.bind(name, value)
                for stale in self._attributes_of.pop(name, ()):
                    self.variables.changes[stale] = self.add(Opaque(target, self.place, []))
            case cst.Attribute():
                self.add(AttributeStore(target, self.place, self.lower(target.value), target.attr.value, value))
                if key := _variable(target):
                    self.bind(key, value)
            case cst.Subscript():
                operands = [self.lower(target.value), self._index(target), value]
                stored = self.add(Operator(self.place.statement, self.place, "setitem", operands, in_place=True))
                self._mutate(target.value, stored)
            case cst.Tuple() | cst.List():
                self._unpack(target.elements, value)

    def _unpack(self, targets: Sequence[cst.BaseElement], whole: Value) -> None:
        from_end = 0
        for index, target in enumerate(targets):
            if isinstance(target, cst.StarredElement):
                from_end = len(targets)
                self.assign(target.value, self.add(Opaque(target.value, self.place, [whole])))
            else:
                self.assign(target.value, self.add(Element(target.value, self.place, whole, index - from_end)))

    def _mutate(self, changed: cst.CSTNode, result: Value) -> None:
        """Later reads of an object that changed in place see the change."""
        if isinstance(changed, cst.Attribute) and changed.attr.value == "data":
            changed = changed.value
        if isinstance(changed, cst.Call) and isinstance(changed.func, cst.Attribute):
            if _in_place(changed.func.attr.value):
                self._mutate(changed.func.value, result)
        elif (key := _variable(changed)) and self.variables.get(key):
            self.bind(key, result)

    def lower(self, node: cst.BaseExpression) -> Value:
        # `type(...) is` comes first, as `isinstance` is slow on LibCST's abstract classes.
        if type(node) is cst.Name:
            if node.value in _KEYWORD_CONSTANTS:
                return self.add(Constant(node, self.place, _KEYWORD_CONSTANTS[node.value]))
            return self.add(Name(node, self.place, node.value, self.variables.get(node.value)))
        if type(node) is cst.Attribute:
            base, key = self.lower(node.value), _variable(node)
            return self.add(
                Attribute(node, self.place, base, node.attr.value, self.variables.get(key) if key else None)
            )
        if type(node) is cst.Call:
            return self._call(node)
        if type(node) is cst.SimpleString or type(node) is cst.Integer or type(node) is cst.Float:
            return self.add(Constant(node, self.place, _literal(node)))
        if type(node) is cst.Subscript:
            return self._operator(node, "getitem", self.lower(node.value), self._index(node))
        if type(node) is cst.BinaryOperation or type(node) is cst.BooleanOperation:
            return self._operator(node, operator_name(node.operator), self.lower(node.left), self.lower(node.right))
        if type(node) is cst.Comparison and len(node.comparisons) == 1:
            operands = self.lower(node.left), self.lower(node.comparisons[0].comparator)
            return self._operator(node, operator_name(node.comparisons[0].operator), *operands)
        if type(node) is cst.UnaryOperation:
            return self._operator(node, operator_name(node.operator), self.lower(node.expression))
        if type(node) is cst.Tuple or type(node) is cst.List or type(node) is cst.Set:
            if all(type(item) is cst.Element for item in node.elements):
                return self.add(Items(node, self.place, [self.lower(item.value) for item in node.elements]))
        return self._rarer(node)

    def _rarer(self, node: cst.BaseExpression) -> Value:
        match node:
            case cst.FormattedString() | cst.ConcatenatedString():
                pass
            case cst.Dict():
                return self._dict(node)
            case cst.IfExp():
                return self._conditional(node)
            case cst.Ellipsis():
                return self.add(Constant(node, self.place, ...))
            case cst.NamedExpr():
                value = self.lower(node.value)
                self.assign(node.target, value)
                return value
            case cst.Lambda():
                function = definitions.Function.nested(node, self.place)
                return self.add(Defined(node, self.place, function))
            case cst.ListComp() | cst.SetComp() | cst.GeneratorExp():
                return self._comprehension(node, node.for_in, [node.elt])
            case cst.DictComp():
                return self._comprehension(node, node.for_in, [node.key, node.value])
            case cst.Yield():
                self.scope.is_generator = True
                if isinstance(node.value, cst.BaseExpression):
                    self.scope.yields.append(given := self.lower(node.value))
                    return self.add(Opaque(node, self.place, [given]))
        return self.add(Opaque(node, self.place, [self.lower(part) for part in _expressions_in(node)]))

    def _operator(self, node: cst.CSTNode, name: str, *operands: Value) -> Value:
        return self.add(Operator(node, self.place, name, list(operands)))

    def _call(self, node: cst.Call) -> Value:
        call = Call(node, self.place, self.lower(node.func), [], {}, [])
        for argument in node.args:
            value = self.lower(argument.value)
            if argument.keyword:
                call.keywords[argument.keyword.value] = value
            elif argument.star or call.unpacked:
                call.unpacked.append(value)
            else:
                call.arguments.append(value)
        self.add(call)
        if type(node.func) is cst.Attribute:
            self._note_side_effect(node.func, call)
        elif type(node.func) is cst.Name and node.func.value in self.scope.module.outline.overwriting:
            self._note_overwritten(self.scope.module.outline.overwriting[node.func.value], call)
        return call

    def _note_overwritten(self, callee: Piece, call: Call) -> None:
        for position, parameter in enumerate(callee.fields):
            given = call.argument(position, parameter)
            if parameter in callee.uses.overwrites and parameter not in callee.uses.assigns and isinstance(given, Name):
                self._mutate(given.node, self.add(Overwritten(call.node, self.place, given, call, parameter)))

    def _note_side_effect(self, method: cst.Attribute, call: Call) -> None:
        name, receiver = method.attr.value, method.value
        assert isinstance(call.function, Attribute)
        if _in_place(name) and isinstance(base := call.function.base, Name | Attribute | Call):
            if not (isinstance(base, Name) and base.name in ("self", "torch")):
                self._mutate(receiver, call)
        elif (
            name in CONTAINER_MUTATORS
            and (call.arguments or name == "sort")
            and isinstance(base := call.function.base, Name)
            and base.name != "self"
        ):
            self._mutate(receiver, self.add(Opaque(call.node, self.place, [base, call])))
        elif name == "register_buffer" and isinstance(receiver, cst.Name):
            key = call.argument(0, "name")
            if isinstance(key, Constant):
                self.bind(f"{receiver.value}.{key.value}", call)

    def _index(self, node: cst.Subscript) -> Value:
        parts = [self._slice(element.slice) for element in node.slice]
        if len(parts) == 1 and type(node.slice[0].comma) is not cst.Comma:
            return parts[0]
        return self.add(Items(node, self.place, parts))

    def _slice(self, node: cst.BaseSlice) -> Value:
        if type(node) is cst.Slice:
            bounds = (
                self.lower(bound) if bound else self.add(Constant(node, self.place, None))
                for bound in (node.lower, node.upper, node.step)
            )
            return self._operator(node, "slice", *bounds)
        index = cst.ensure_type(node, cst.Index)
        value = self.lower(index.value)
        return self.add(Opaque(node, self.place, [value])) if index.star else value

    def _dict(self, node: cst.Dict) -> Value:
        keys, items = [], []
        for element in node.elements:
            spread = not isinstance(element, cst.DictElement)
            keys.append(self.add(Opaque(element, self.place, [])) if spread else self.lower(element.key))  # type: ignore[attr-defined]
            items.append(self.lower(element.value))
        return self.add(Items(node, self.place, items, keys))

    def _conditional(self, node: cst.IfExp) -> Value:
        test, outer = self.lower(node.test), self.place.region
        options: list[tuple[Value, Region | None]] = []
        for region, arm in (
            (Region("if", test, outer), node.body),
            (Region("else", test, outer), node.orelse),
        ):
            with self.inside(region):
                options.append((self.lower(arm), region))
        return self.add(Choice(node, self.place, options))

    def _comprehension(self, node: cst.CSTNode, first: cst.CompFor, results: list[cst.BaseExpression]) -> Value:
        with self.inside(self.place.region, Variables(self.variables)):
            clause: cst.CompFor | None = first
            while clause:
                whole = self.lower(clause.iter)
                self.place = self.place.within(Region("loop", whole, self.place.region))
                self.assign(clause.target, self.add(Element(clause.target, self.place, whole, None)))
                for condition in clause.ifs:
                    self.lower(condition.test)
                clause = clause.inner_for_in
            parts = [self.lower(result) for result in results]
        return self._operator(node, "comprehension", *parts)


def operator_name(operator: cst.CSTNode) -> str:
    return OPERATOR_NAMES[type(operator).__name__.removesuffix("Assign")]


def _in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


def _variable(node: cst.CSTNode) -> str | None:
    """The key under which `x` or `x.attribute` is tracked."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute and type(node.value) is cst.Name:
        return f"{node.value.value}.{node.attr.value}"
    return None


def _literal(node: cst.SimpleString | cst.Integer | cst.Float) -> object:
    if type(node) is cst.SimpleString:
        return node.raw_value  # Escapes do not matter to keys and names, and evaluating them is slow.
    return float(node.value) if type(node) is cst.Float else int(node.value, 0)


def _expressions_in(node: cst.CSTNode) -> Iterator[cst.BaseExpression]:
    match node:
        case cst.FormattedString():
            yield from (part.expression for part in node.parts if isinstance(part, cst.FormattedStringExpression))
        case cst.ConcatenatedString():
            yield from (node.left, node.right)
        case _:
            for child in node.children:
                if isinstance(child, cst.BaseExpression) and not isinstance(child, cst.StarredElement):
                    yield child
                else:
                    yield from _expressions_in(child)
