"""Finds the statements that are watched or act on the scene, and those that they depend on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import libcst as cst

from trainlint.api import (
    Attribute,
    AttributeStore,
    Call,
    Element,
    Name,
    Operator,
    Parameter,
    Value,
    call_of,
    is_discarded,
    parts_of,
    reaching,
    with_lambdas,
)

from .influence import Influence
from .plan import ACTIONS, LIBRARY, SCENE
from .units import Unit

_ACTIONS = tuple(f"{SCENE}.{each}" for each in ACTIONS)


@dataclass(eq=False)
class Step:
    """A simple statement, or the head of a block."""

    node: cst.CSTNode
    unit: Unit
    parent: Step | None
    values: list[Value]

    def value_of(self, field: str) -> Value | None:
        return self.unit.expressions.get(getattr(self.node, field, self.node))


class Pruning:
    def __init__(self, influence: Influence, follows_data: bool) -> None:
        self._flow, self._casting, self._follows_data = influence, influence.casting, follows_data
        self._steps = [step for unit in self._casting.units for step in self._steps_of(unit)]
        self._step_of = {value: step for step in self._steps for value in step.values}
        self._kept: set[Step] = set()
        self._read: set[Value] = set()
        self.unread: set[Value] = set()
        """Arguments that nothing needs."""
        self.running: set[Unit] = set()
        needed = [step for step in self._steps if self._acts(step)]
        while needed:
            for step in needed:
                self._keep(step)
            needed = [step for step in self._steps if step not in self._kept and self._decides_the_course(step)]

    def dropped(self, unit: Unit) -> set[cst.CSTNode]:
        return {step.node for step in self._steps if step.unit is unit and step not in self._kept}

    def _steps_of(self, unit: Unit) -> Iterator[Step]:
        values: dict[cst.CSTNode | None, list[Value]] = defaultdict(list)
        is_a_lambda = unit.scope.function and isinstance(unit.scope.function.node, cst.Lambda)
        for value in (each for each in unit.scope.values if each in self._casting.unit_of):
            values[None if is_a_lambda else value.place.statement] += with_lambdas([value])

        def walk(nodes: Iterable[cst.CSTNode], parent: Step | None) -> Iterator[Step]:
            for node in nodes:
                if isinstance(node, cst.SimpleStatementLine | cst.Try | cst.TryStar):
                    yield from walk(_inside(node), parent)
                else:
                    yield (step := Step(node, unit, parent, values[None if is_a_lambda else node]))
                    yield from walk(_inside(node), step)

        return walk(unit.body, None)

    def _keep(self, step: Step | None) -> None:
        if step is None or step in self._kept or isinstance(step.node, cst.Assert | cst.Raise):
            return
        self._kept.add(step)
        self.running.add(step.unit)
        self._note_reads([each for each in step.values if step.unit.expressions.get(each.node) is each])
        self._keep(step.parent or (self._step_of.get(step.unit.user) if step.unit.user else None))

    def _note_reads(self, values: list[Value]) -> None:
        """Of an expression or a statement, less the arguments that are not needed, or not yet."""
        left_out: set[Value] = set()
        for value in reversed(values):
            if value not in left_out and value in self._casting.unit_of:
                for part in self._needless_parts(value) if isinstance(value, Call) else ():
                    self.unread.add(part)
                    left_out.update(parts_of(part))
        for value in values:
            if value not in left_out and value in self._casting.unit_of and value not in self._read:
                self._read.add(value)
                self._follow(value)

    def _needless_parts(self, call: Call) -> Iterator[Value]:
        flow, casting = self._flow, self._casting
        if helper := casting.helpers.get(call):
            bound = {each.argument for each in helper.scope.values if isinstance(each, Parameter)}
            given = [each for each in call.inputs[1:] if each in bound or not helper.is_given_its_arguments]
        elif call in casting.unwrapped:
            given = [each for each in call.inputs[1:] if each not in casting.unwrapped[call]]
        elif call.function not in flow.known and not flow.root(call).startswith(f"{LIBRARY}.free('text"):
            # A call that is not run needs no arguments but those that come from the scene.
            given = [each for each in call.inputs[1:] if not (self._follows_data and each in flow.staged)]
            given = [each for each in given if each not in flow.holders]
        else:
            given = []
        return (each for each in given if each not in self._read and not self._must_run(each))

    def _follow(self, value: Value) -> None:
        flow = self._flow
        if isinstance(value, Call) and (helper := self._casting.helpers.get(value)):
            if value in flow.known and not is_discarded(value):
                for step in (each for each in self._steps if each.unit is helper and _gives_a_result(each)):
                    self._keep(step)
        elif isinstance(value, Name | Attribute) and not self._casting.is_replaced(value):
            call = call_of(value)
            if call and isinstance(value, Attribute) and (is_discarded(call) or call in self._casting.helpers):
                return
            variable = flow.variable(value)
            # Once the excerpt assigns a variable, a free value has to overwrite that too.
            is_computed = not flow.known.isdisjoint(flow.assigned.get(variable, ()))
            for each in reaching(flow.definitions(value)):
                if isinstance(each, Parameter):
                    self._pass(each)
                elif is_computed:
                    self._keep(self._step_of.get(each))
            for each in flow.changes.get(variable, ()) if is_computed else ():
                self._keep(self._step_of.get(each))

    def _pass(self, parameter: Parameter) -> None:
        if parameter.argument in self.unread and parameter.argument:
            self.unread.remove(parameter.argument)
        if parameter.argument and parameter.argument is not parameter.default:
            self._note_reads(parts_of(parameter.argument))

    def _must_run(self, value: Value) -> bool:
        return any(self._is_an_action(each) or each in self._casting.helpers for each in parts_of(value))

    def _is_an_action(self, value: Value) -> bool:
        return value in self._casting.watched or self._casting.codes.get(value, "").startswith(_ACTIONS)

    def _acts(self, step: Step) -> bool:
        flow, node = self._flow, step.node
        if any(map(self._is_an_action, step.values)):
            return True
        result, is_for_its_effect = step.value_of("value"), isinstance(node, cst.Expr) or self._is_unwanted(step)
        calls = [result and flow.spine(result)[0]]
        if is_for_its_effect and result and (not isinstance(result, Call) or result.function in flow.known):
            calls += [each for each in parts_of(result) if each in self._casting.unit_of]  # As in a comprehension.
        if any(self._may_change_the_scene(each, is_for_its_effect) for each in calls if isinstance(each, Call)):
            return True
        return any(self._changes_the_scene(each, step) for each in step.values)

    def _is_unwanted(self, step: Step) -> bool:
        """Whether it returns a value that the caller throws away."""
        user = step.unit.user
        return isinstance(step.node, cst.Return) and isinstance(user, Call) and is_discarded(user)

    def _may_change_the_scene(self, call: Call, is_for_its_effect: bool) -> bool:
        flow = self._flow
        if flow.spine(call)[-1] in self._casting.helpers:
            return False
        if is_for_its_effect or call.function not in flow.known:
            handed = (flow.spine(each)[0] for each in call.inputs[1:])
            if any(each in flow.holders and not _is_made_anew(each) for each in handed):
                return True
        is_of_the_scene = flow.root(call).startswith(SCENE) and flow.root(call) != f"{SCENE}.module"
        return call.function in flow.holders and (is_for_its_effect or is_of_the_scene)  # `model = model.half()`

    def _changes_the_scene(self, value: Value, step: Step) -> bool:
        flow = self._flow
        match value:
            case AttributeStore() if value.base in flow.holders:
                return value.value in flow.known or self._casting.codes.get(value.base) != f"{SCENE}.module"
            case Operator(in_place=True, operands=[changed, *_]) if changed in flow.holders:
                is_an_item = any(isinstance(each, Element) for each in reaching(changed.inputs))
                return value.name == "setitem" or is_an_item or not isinstance(changed, Name)
        return False

    def _decides_the_course(self, step: Step) -> bool:
        """An exit under a test of free values is taken not to happen."""
        if step.unit not in self.running:
            return False
        if not isinstance(step.node, cst.Return | cst.Break | cst.Continue):
            return _gives_a_result(step)
        left = branch = step.parent
        while left and (isinstance(step.node, cst.Return) or not isinstance(left.node, cst.For | cst.While)):
            left = left.parent
        if branch is None or (left and left not in self._kept):
            return False
        return branch in self._kept or (isinstance(branch.node, cst.If) and self.is_decided(branch.values))

    def is_decided(self, test: list[Value]) -> bool:
        """Whether a short run can answer the test."""
        is_periodic = any(isinstance(each, Operator) and each.name == "mod" for each in test)
        read = (each for each in test if isinstance(each, Name) and each in self._casting.unit_of)
        return is_periodic or self._flow.known.issuperset(read)


def _is_made_anew(value: Value) -> bool:
    return isinstance(value.node, cst.Call | cst.Subscript | cst.Dict | cst.BinaryOperation)


def _gives_a_result(step: Step) -> bool:
    return isinstance(step.node, cst.Return) or any(isinstance(each.node, cst.Yield) for each in step.values)


def _inside(node: cst.CSTNode) -> list[cst.CSTNode]:
    """The statements of its blocks. No handler is run."""
    match node:
        case cst.SimpleStatementLine() | cst.IndentedBlock() | cst.SimpleStatementSuite():
            return [*node.body]
        case cst.If(orelse=cst.If() as other):
            return [*node.body.body, other]
        case cst.If() | cst.For() | cst.While() | cst.With() | cst.Try() | cst.TryStar():
            later = filter(None, (getattr(node, part, None) for part in ("orelse", "finalbody")))
            return [each for block in (node, *later) for each in block.body.body]
        case cst.Match():
            return [each for case in node.cases for each in case.body.body]
    return []
