"""Picks the functions of the user's that an excerpt needs, and copies them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from trainlint.api import (
    Attribute,
    Call,
    Defined,
    Function,
    Module,
    Name,
    Scope,
    Value,
    call_of,
    callee_class,
    follow,
    is_at,
    reach_of,
    resolve,
    target,
    text_of,
)

from ..program import CannotSlice
from .plan import LIBRARY, Plan
from .rewriting import Rewriter
from .taming import tamed

MAX_HELPERS = 40
MAX_HELPER_DEPTH = 3
SHORT_HELPER_ROWS = 20


@dataclass(eq=False)
class Unit:
    """One function of the excerpt. A helper has one for each call of it."""

    tree: ast.FunctionDef
    name: str
    is_long: bool
    """What such a helper returns is free, unless it comes from the scene."""
    is_module: bool


class Transcription:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.units: list[Unit] = []
        values = [*plan.watched.values(), *plan.also]
        sites = [site for value in values for site in value.call_chain()]
        self._wanted = {site.scope.function for site in sites}
        self._callees = {site.scope.caller: site.scope for site in sites if site.scope.caller}
        self._copied: set[Function | Module] = set()
        starts = {_owner(each): each for each in (*plan.before, *(list(v.call_chain())[-1].scope for v in values))}
        # Plans list a function before its caller. Copied in reverse, it is reached as a helper and needs no entry.
        order = [*(each for each in starts if isinstance(each, Module)), *reversed(starts)]
        names = {owner: self._unit(owner.scope, 0) for owner in order if owner not in self._copied}
        self.entries = [names[owner] for owner in starts if owner in names]

    def _unit(self, scope: Scope, depth: int) -> str:
        function, name = scope.function, f"__unit{len(self.units)}__"
        tree = ast.parse(f"def {name}(): pass").body[0]
        assert isinstance(tree, ast.FunctionDef)
        hint = function.name.strip("_<>") if function else "script"
        is_long = function is not None and function not in self._wanted and not _is_short(function)
        self.units.append(Unit(tree, hint, is_long, is_module=not function))
        self._copied.add(_owner(scope))
        rewriter = Rewriter(self, scope, depth)
        if function and depth:
            tree.args = _signature(function.node.params, is_given_all=not scope.caller or follow(scope.caller) is scope)
        tree.body = [line for node in _statements(scope) for line in tamed(_parsed(node.visit(rewriter)))]
        return name

    def helper(self, call: Call, depth: int) -> tuple[str, Scope] | None:
        """The unit that the call runs, if its function is worth copying."""
        if scope := next((scope for caller, scope in self._callees.items() if is_at(call, caller)), None):
            followed = follow(call)
            scope = followed if followed and followed.function is scope.function else scope
            return self._unit(scope, depth + 1), scope
        callee = call.function
        is_near = isinstance(callee, Name) or (isinstance(callee, Attribute) and isinstance(callee.base, Name | Call))
        found = target(call) if is_near and len(self.units) < MAX_HELPERS else None
        if found and self._is_worth_copying(found.function, call) and (scope := follow(call)):
            return self._unit(scope, depth + 1), scope
        return None

    def _is_worth_copying(self, function: Function, call: Call) -> bool:
        if function in self._wanted:
            return True
        if function.name == "forward" or callee_class(call) or call.scope.depth >= MAX_HELPER_DEPTH:
            return False
        return _is_short(function) or self._leads_to_the_topic(function)

    def _leads_to_the_topic(self, function: Function) -> bool:
        return self.plan.topic is not None and function in reach_of(function).leading_to(self.plan.topic)

    def callback(self, value: Value, depth: int) -> str | None:
        """A function that is handed on, such as a `worker_init_fn`."""
        passed = resolve(value)
        function = passed.definition if isinstance(passed, Defined) else None
        if (
            isinstance(function, Function)
            and not call_of(value)
            and depth < MAX_HELPER_DEPTH
            and len(self.units) < MAX_HELPERS
        ):
            if function in self._wanted or (self.plan.topic and self.plan.topic.is_in(function)):
                return self._unit(function.scope, depth + 1)
        return None


def _signature(parameters: cst.Parameters, is_given_all: bool) -> ast.arguments:
    header = _parsed(cst.FunctionDef(cst.Name("f"), parameters, cst.SimpleStatementSuite([cst.Pass()])))
    assert isinstance(header, ast.FunctionDef)
    signature = header.args

    def default(name: str, given: ast.expr | None) -> ast.expr:
        return given if isinstance(given, ast.Constant) else ast.parse(f"{LIBRARY}.free({name!r})", mode="eval").body

    positional = [*signature.posonlyargs, *signature.args]
    given = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults]
    signature.defaults = [default(each.arg, value) for each, value in zip(positional, given, strict=True)]
    del signature.defaults[: given.count(None) if is_given_all else 0]
    signature.kw_defaults = list(map(default, (each.arg for each in signature.kwonlyargs), signature.kw_defaults))
    for each in ast.walk(signature):
        if isinstance(each, ast.arg):
            each.annotation = None
    return signature


def _statements(scope: Scope) -> Iterator[cst.CSTNode]:
    function = scope.function
    if function and isinstance(function.node, cst.Lambda):
        yield cst.Return(function.node.body)
    elif function and not function.piece.members:
        yield from cst.ensure_type(function.node, cst.FunctionDef).body.body
    else:
        pieces = function.piece.members if function else scope.module.pieces
        yield from (node for each in pieces if each.kind not in ("def", "class") for node in each.statements()[1])


def _is_short(function: Function) -> bool:
    return (function.piece.text or text_of(function.node)).count("\n") < SHORT_HELPER_ROWS


def _owner(scope: Scope) -> Function | Module:
    return scope.function or scope.module


def _parsed(node: object) -> ast.stmt:
    assert isinstance(node, cst.CSTNode)
    try:
        body = ast.parse(text_of(node).strip()).body
    except SyntaxError as error:
        raise CannotSlice("the code has newer syntax than the Python that runs trainlint") from error
    return body[0] if len(body) == 1 else ast.If(ast.Constant(True), body, [])
