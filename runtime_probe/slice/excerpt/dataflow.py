"""Which variables of an excerpt hold something of the scene's, which can be computed, and which are free."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from .plan import LIBRARY, OBJECTS, SCENE
from .steps import Key, Step, arguments, assignments, defaults, locals_of, parameters, root, spine, steps_of, stored_by
from .transcription import Unit

_CONVERSIONS = ("len", "int", "float", "bool", "min", "max", "round", "abs", "ceil", "floor", "often", "free")
_RESULTS = ("forward", "batches", "dropout", "scaled_dot_product_attention")
"""What these give is data, and no handle on the scene."""


class Dataflow:
    """It ignores the order of statements, which at worst keeps one too many."""

    def __init__(self, units: Sequence[Unit], follows_data: bool) -> None:
        self.follows_data = follows_data
        self.units = {unit.tree.name: unit for unit in units}
        self.steps = [step for unit in units for step in steps_of(unit.tree.body, unit, None)]
        self.locals = {unit: locals_of(unit) for unit in units}
        for step in self.steps:
            step.bindings = list(self._bindings(step))
        self._staged: set[Key] = set()
        self._holders: set[Key] = set()
        self._known = {
            self.key(step.unit, each.arg) for step in self.steps for each in step.parts if isinstance(each, ast.arg)
        }
        handed_on = {name for step in self.steps for name in self.handed_on(step)}
        self._staged |= {(name, each) for name in handed_on for each in parameters(self.units[name])}
        self._known |= {("", name) for name in handed_on}
        while self._spread():
            pass

    def _spread(self) -> bool:
        before = len(self._staged) + len(self._known) + len(self._holders)
        for key, value, step in ((*binding, each) for each in self.steps for binding in each.bindings):
            if self.is_staged(value, step.unit):
                self._staged.add(key)
            if self.holds(value, step.unit):
                self._holders.add(key)
            is_out_of_reach = key == ("", step.unit.tree.name) and step.unit.is_long and key not in self._staged
            if not (self.is_free(value, step.unit) or is_out_of_reach):
                self._known.add(key)
        for step in self.steps:
            changed = self.changed(step)
            for stored in stored_by(step.node) if changed in self._known else ():
                self._staged |= {changed} if changed and self.is_staged(stored, step.unit) else set()
                self._holders |= {changed} if changed and self.holds(stored, step.unit) else set()
        return len(self._staged) + len(self._known) + len(self._holders) > before

    def key(self, unit: Unit, name: str) -> Key:
        return (unit.tree.name if name in self.locals[unit] else "", name)

    def key_of(self, node: ast.AST, unit: Unit) -> Key | None:
        if isinstance(node, ast.Name):
            return self.key(unit, node.id)
        return (".", node.attr) if isinstance(node, ast.Attribute) and root(node) != LIBRARY else None

    def is_known(self, key: Key | None) -> bool:
        return key in self._known

    def is_staged(self, node: ast.AST, unit: Unit) -> bool:
        """Whether something of the scene's goes into the expression."""
        if (key := self.key_of(node, unit)) in self._staged or key == ("", SCENE):
            return True
        is_opaque = (
            isinstance(node, ast.Call) and not self.follows_data and root(node) not in (LIBRARY, SCENE, *self.units)
        )
        parts = [node.func] if isinstance(node, ast.Call) and is_opaque else ast.iter_child_nodes(node)
        return any(self.is_staged(part, unit) for part in parts)

    def holds(self, node: ast.AST, unit: Unit) -> bool:
        """Whether the scene can be changed through the expression, which is an object of it, or holds or shows one."""
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="watch"), args=[_, inner]) if name == SCENE:
                callee = inner.func if isinstance(inner, ast.Call) and root(inner) in (LIBRARY, SCENE) else None
                return self.holds(inner, unit) or (
                    callee is not None and getattr(callee, "attr", "") not in (*_RESULTS, "DataLoader")
                )
            case ast.Attribute(value=ast.Name(id=name)) if name == SCENE:
                return node.attr in OBJECTS
            case ast.Name():
                return self.key(unit, node.id) in self._holders
            case ast.Attribute():
                return (".", node.attr) in self._holders or self.holds(node.value, unit)
            case ast.Call(func=ast.Attribute(attr=name)) if root(node) in (LIBRARY, SCENE) and not self.holds(
                node.func, unit
            ):
                given = (*node.args, *node.keywords)
                return name not in (*_CONVERSIONS, *_RESULTS) and any(self.holds(each, unit) for each in given)
            case ast.Call(func=base) | ast.Subscript(value=base) | ast.Starred(value=base):
                return self.holds(base, unit)
        is_a_number = isinstance(node, ast.Compare | ast.UnaryOp) or (
            isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add)
        )
        return not is_a_number and any(self.holds(each, unit) for each in ast.iter_child_nodes(node))

    def is_free(self, node: ast.AST, unit: Unit) -> bool:
        """Whether nothing is known of the expression's value."""
        if self.is_staged(node, unit):
            return False
        match node:
            case ast.Name():
                return node.id != LIBRARY and self.key(unit, node.id) not in self._known
            case ast.Call(func=ast.Attribute(attr=name)) if root(node) == LIBRARY and name in (*_CONVERSIONS, "few"):
                return name == "free" or self._all_free(node.args, unit)
            case ast.Attribute():
                return (".", node.attr) not in self._known and self.is_free(node.value, unit)
            case ast.Call(func=base) | ast.Subscript(value=base) | ast.Starred(value=base) | ast.UnaryOp(operand=base):
                return self.is_free(base, unit)
            case ast.BinOp() | ast.BoolOp() | ast.Compare() | ast.Tuple():
                operands = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
                return self._all_free(operands, unit) and not (
                    isinstance(node, ast.Tuple) and any(isinstance(each, ast.Constant) for each in operands)
                )
            case ast.IfExp():
                return self.is_free(node.body, unit) and self.is_free(node.orelse, unit)
        return False

    def _all_free(self, operands: Sequence[ast.expr], unit: Unit) -> bool:
        variable = [each for each in operands if not isinstance(each, ast.Constant)]
        return bool(variable) and all(self.is_free(each, unit) for each in variable)

    def changed(self, step: Step) -> Key | None:
        """The variable whose object the statement may change: `x.append(y)`, `x[i] = y`."""
        match step.node:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=subject))):
                pass
            case ast.Delete(targets=[ast.Subscript(value=subject)]):
                pass
            case (
                ast.Assign(targets=[ast.Subscript(value=subject)]) | ast.AugAssign(target=ast.Subscript(value=subject))
            ):
                pass
            case _:
                return None
        return next(filter(None, (self.key_of(each, step.unit) for each in spine(subject))), None)

    def calls(self, step: Step) -> Iterator[tuple[Unit, ast.Call]]:
        for call in (each for each in step.parts if isinstance(each, ast.Call)):
            callee = call.args[0] if ast.unparse(call.func) == f"{LIBRARY}.built" else call.func
            if isinstance(callee, ast.Name) and callee.id in self.units:
                yield self.units[callee.id], call

    def handed_on(self, step: Step) -> set[str]:
        named = {each.id for each in step.parts if isinstance(each, ast.Name) and each.id in self.units}
        return named - {unit.tree.name for unit, _ in self.calls(step)}

    def _bindings(self, step: Step) -> Iterator[tuple[Key, ast.expr]]:
        for node in (step.node, *step.parts):
            for target, value in assignments(node):
                stored = (each for each in ast.walk(target) if isinstance(getattr(each, "ctx", None), ast.Store))
                yield from ((key, value) for each in stored if (key := self.key_of(each, step.unit)) and key[1] != "_")
            if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) and node.value:
                yield ("", step.unit.tree.name), node.value
        for unit, call in self.calls(step):
            given = dict(arguments(unit, call))
            yield from given.items()
            yield from ((key, value) for key, value in defaults(unit) if key not in given)
