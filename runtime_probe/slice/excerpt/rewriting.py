"""Writes a unit out: its kept statements, with the stand-ins in their places."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

import libcst as cst

from trainlint.api import (
    AttributeStore,
    Call,
    Parameter,
    Value,
    api,
    callee_class,
    named_dtype,
    parts_of,
    source_of,
    spelling,
    target,
    text_of,
)

from ..program import CannotSlice
from .influence import Influence, receiver_written
from .plan import LIBRARY, SCENE
from .pruning import Pruning
from .taming import tamed
from .units import Unit

_NO_BEARING = ("device", "pin_memory", "non_blocking")


def written(unit: Unit, influence: Influence, pruning: Pruning) -> ast.FunctionDef:
    tree = ast.parse(f"def {unit.identifier}(): pass").body[0]
    assert isinstance(tree, ast.FunctionDef)
    if (function := unit.scope.function) and unit.user:
        tree.args = _signature(function.node.params, unit.is_given_its_arguments or not unit.scope.caller)
    rewriter = _Rewriter(unit, influence, pruning)
    statements = (each.visit(rewriter) for each in unit.body)
    tree.body = [line for each in statements if isinstance(each, cst.CSTNode) for line in tamed(_parsed(each))]
    return tree


class _Rewriter(cst.CSTTransformer):
    def __init__(self, unit: Unit, influence: Influence, pruning: Pruning) -> None:
        self._unit, self._casting, self._known, self._pruning = unit, influence.casting, influence.known, pruning
        self._dropped = pruning.dropped(unit)

    def on_visit(self, node: cst.CSTNode) -> bool:
        if value := self._unit.expressions.get(node):
            return value not in self._pruning.unread and not self._casting.is_replaced(value)
        is_not_run = isinstance(node, cst.Annotation | cst.ExceptHandler | cst.BaseParenthesizableWhitespace)
        return not is_not_run and node not in self._dropped

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT | cst.RemovalSentinel:
        if original_node in self._dropped:
            return cst.RemoveFromParent()
        value = self._unit.expressions.get(original_node)
        if value is None:
            return self._without_free_heads(original_node, updated_node)  # type: ignore[return-value]
        code = "..." if value in self._pruning.unread else self._code(value, updated_node)
        # The target of an annotated assignment cannot start with a parenthesis.
        is_bare = re.fullmatch(r"[A-Za-z_][\w.]*", code) or isinstance(value, AttributeStore)
        return updated_node if not code else cst.parse_expression(code if is_bare else f"({code})")  # type: ignore[return-value]

    def _without_free_heads(self, original: cst.CSTNode, updated: cst.CSTNode) -> cst.CSTNode:
        expressions = self._unit.expressions
        if isinstance(original, cst.While) and (test := expressions.get(original.test)):
            return updated if self._pruning.is_decided(parts_of(test)) else updated.with_changes(test=cst.Name("True"))
        if isinstance(original, cst.With) and self._known.isdisjoint(
            expressions.get(each.item) for each in original.items
        ):
            return cst.If(cst.Name("True"), cst.ensure_type(updated, cst.With).body)
        return updated

    def _code(self, value: Value, node: cst.CSTNode) -> str:
        """Nothing, where it stays as it is."""
        stand_in = self._casting.codes.get(value)
        code = self._rewritten(value, node) if stand_in is None or "{}" in stand_in else ""
        if stand_in:
            code = stand_in.replace("{}", code or text_of(node))
        for name in self._casting.watched.get(value, ()):
            code = f"{SCENE}.watch({name!r}, {code or text_of(node)})"
        return code

    def _rewritten(self, value: Value, node: cst.CSTNode) -> str:
        if isinstance(node, cst.FormattedString | cst.ConcatenatedString):
            parts = [f"({text_of(each.expression)})" for each in _placeholders(node)]
            return f"{LIBRARY}.free('text')({', '.join(parts)})" if parts else ""
        if isinstance(value, Call) and isinstance(node, cst.Call):
            return self._call(value, node)
        return helper.identifier if (helper := self._casting.helpers.get(value)) else ""

    def _call(self, call: Call, node: cst.Call) -> str:
        dropped = _NO_BEARING if api(call.function) else ()
        arguments = [_argument(each) for each in node.args if not each.keyword or each.keyword.value not in dropped]
        callee = text_of(node.func)
        receiver = text_of(node.func.value) if isinstance(node.func, cst.Attribute) else callee
        if helper := self._casting.helpers.get(call):
            name = helper.identifier
            if not helper.is_given_its_arguments:  # A callback or a hook, which a library calls with its own.
                return f"({name}(), {callee}())[0]" if spelling(call) == "step" else f"{name}()"
            if callee_class(call):
                return f"{LIBRARY}.built({', '.join([name, *arguments])})"
            if (found := target(call)) and found.receiver:
                own = receiver_written(call)
                arguments.insert(
                    0, own.name if isinstance(own, Parameter) else callee if own is call.function else receiver
                )
            return f"{name}({', '.join(arguments)})"
        if given := self._casting.unwrapped.get(call):
            if given[0] in call.arguments:
                return ", ".join(text_of(each.value) for each in node.args[: len(given)])
            dtype = next(filter(None, map(named_dtype, call.inputs[1:])), None)
            return f"{receiver}.to({LIBRARY}.torch.{dtype})" if dtype else receiver
        if call.function not in self._known:
            arguments = [each for each in arguments if not re.search(r"\(+\.\.\.\)+$", each[:40])] or ["..."] * bool(
                arguments
            )
        if call in self._casting.unread:
            callee = f"{LIBRARY}.unread({source_of(call.function)!r}, {callee})"
        return f"{callee}({', '.join(arguments)})"


def _argument(argument: cst.Arg) -> str:
    text = f"({text_of(argument.value)})"
    if argument.star == "**":
        return f"**{LIBRARY}.keywords({text})"
    return f"{argument.keyword.value}={text}" if argument.keyword else argument.star + text


def _placeholders(node: cst.CSTNode) -> Iterator[cst.FormattedStringExpression]:
    for child in node.children:
        yield from [child] if isinstance(child, cst.FormattedStringExpression) else _placeholders(child)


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


def _parsed(node: cst.CSTNode) -> ast.stmt:
    try:
        body = ast.parse(text_of(node).strip()).body
    except SyntaxError as error:
        raise CannotSlice("the code has newer syntax than the Python that runs trainlint") from error
    return body[0] if len(body) == 1 else ast.If(ast.Constant(True), body, [])
