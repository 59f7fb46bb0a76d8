"""A claim as it reads in the fixed file, so that its experiment can be run again there."""

from __future__ import annotations

from dataclasses import fields, replace
from difflib import SequenceMatcher
from typing import Any, TypeVar

from trainlint.api import (
    Claim,
    Class,
    Defined,
    Effect,
    Fix,
    Function,
    Module,
    Namespace,
    Operation,
    Project,
    Run,
    Scope,
    Timeline,
    Value,
    follow,
    operation_at,
    spelling,
)

from ..program import CannotSlice

T = TypeVar("T")


def with_fix(claim: Claim, fix: Fix, project: Project) -> Claim:
    edited = project.workspace.document(fix.edits[0].span.path).edited(fix.edits)
    return moved_to(Project(project.workspace.with_overlay(edited)), claim)


def moved_to(project: Project, claim: Claim) -> Claim:
    """The project holds an edited version of the claim's code."""
    twins = _Twins(project)
    return replace(claim, **{each.name: twins.of(getattr(claim, each.name)) for each in fields(claim)})


class _Twins:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._effects: list[Effect] = []

    def of(self, old: Any) -> Any:
        match old:
            case Value():
                return self._value(old)
            case Timeline():
                self._effects = (timeline := Timeline(self._scope(old.scope))).effects
                return timeline
            case Effect():
                twin = self._value(old.value)
                return _one([each for each in self._effects if each.value is twin])
            case Operation():
                return _one([*filter(None, [operation_at(self._value(old.value))])])
            case Run():
                return Run(self._module(old.module))
            case tuple():
                return tuple(map(self.of, old))
        return old

    def _value(self, old: Value) -> Value:
        """A fix adds or respells a few values, so the two scopes line up as two texts do."""
        new = self._scope(old.scope).values
        before, after = ([(type(each), spelling(each)) for each in values] for values in (old.scope.values, new))
        changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        return _one(
            [
                new[at + old.order - start]
                for _, start, end, at, to in changes
                if start <= old.order < end and end - start == to - at
            ]
        )

    def _scope(self, old: Scope) -> Scope:
        if old.caller:
            return _one([scope] if (scope := follow(self._value(old.caller))) else [])
        return (self._definition(old.function) if old.function else self._module(old.module)).scope

    def _module(self, old: Module) -> Module:
        return _one([module] if (module := self._project.module(old.path)) else [])

    def _definition(self, old: Function | Class) -> Function | Class:
        if old.outer and old.outer.function and not getattr(old, "owner", None):
            siblings = [each.definition for each in self._scope(old.outer).values if isinstance(each, Defined)]
        else:
            home = self._definition(old.owner) if isinstance(old, Function) and old.owner else self._module(old.module)
            siblings = list(home.definitions()) if isinstance(home, Namespace) else []
        return _one([each for each in siblings if each.name == old.name])


def _one(candidates: list[T]) -> T:
    if len(candidates) != 1:
        raise CannotSlice("the fixed code cannot be lined up with the original")
    return candidates[0]
