"""Replaces, in a copied function, what an experiment stands in for.

What a library name means is decided here, by the analysis. No import of the user's is copied.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import libcst as cst

from trainlint.api import (
    PREPARING_METHODS,
    Attribute,
    AttributeStore,
    Call,
    Choice,
    Defined,
    Element,
    Imported,
    Name,
    Operator,
    Parameter,
    Scope,
    Value,
    api,
    callee_class,
    constant,
    follow,
    is_at,
    named_dtype,
    spelling,
    target,
    text_of,
    wrapped,
)

from ..program import literal
from .library import NOT_RUN, PYTHON, constructor
from .plan import LIBRARY, SCENE

if TYPE_CHECKING:
    from .transcription import Transcription

_NO_BEARING = ("device", "pin_memory", "non_blocking")


class Rewriter(cst.CSTTransformer):
    def __init__(self, transcription: Transcription, scope: Scope, depth: int) -> None:
        self._transcription, self._plan, self._depth = transcription, transcription.plan, depth
        self._values = {value.node: value for value in _expressions(scope)}
        self._stand_ins: dict[cst.CSTNode, str | None] = {}
        stores = [each for each in self._values.values() if isinstance(each, AttributeStore)]
        self._patched, self._stored = {each.base.node for each in stores}, {each.name for each in stores}

    def on_visit(self, node: cst.CSTNode) -> bool:
        if value := self._values.get(node):
            code = self._stand_ins[node] = self._stand_in(value) or self._known(value)
            return code is None or "{}" in code
        return not isinstance(node, cst.FunctionDef | cst.ClassDef | cst.Annotation | cst.BaseParenthesizableWhitespace)

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        value = self._values.get(original_node)
        if value is None:
            return updated_node
        stand_in = self._stand_ins[original_node]
        code = self._rewritten(value, updated_node) if stand_in is None or "{}" in stand_in else None
        if stand_in:
            stand_in = re.sub(r"\bscene\.", f"{SCENE}.", stand_in)
            code = stand_in.replace("{}", code or text_of(updated_node))
        for name, watched in self._plan.watched.items():
            if is_at(value, watched):
                code = f"{SCENE}.watch({name!r}, {code or text_of(updated_node)})"
        if code is None:
            return updated_node
        # The target of an annotated assignment cannot start with a parenthesis.
        return cst.parse_expression(code if re.fullmatch(r"[A-Za-z_][\w.]*", code) else f"({code})")  # type: ignore[return-value]

    def _stand_in(self, value: Value) -> str | None:
        replaced = (code for site, code in self._plan.replaced.items() if is_at(value, site))
        return next(replaced, None) or self._plan.stand_in(value)

    def _known(self, value: Value) -> str | None:
        """A library's name, a setting that is assigned elsewhere, or a function that is handed on."""
        if isinstance(value, Operator) and value.name == "eq" and "__name__" in map(spelling, value.operands):
            return "True"
        if not isinstance(value, Name | Attribute):
            return None
        if value.name.startswith("__") and isinstance(value, Name):
            return f"{LIBRARY}.free('dunder')"
        if isinstance(value, Attribute) and (not isinstance(value.base, Name | Attribute) or self._is_replaced(value)):
            return None
        if name := api(value):
            known = self._plan.library.get(name) or PYTHON.get(name)
            known = known or (constructor(name) if self._plan.builds_layers else None)
            return None if value.node in self._patched else known  # A library's own objects are not to be changed.
        if value.target is None and type(exact := constant(value)) in (bool, int, float):
            return None if isinstance(value, Attribute) and value.name in self._stored else literal(exact)
        return self._transcription.callback(value, self._depth) if isinstance(value, Name) else None

    def _is_replaced(self, read: Attribute) -> bool:
        return spelling(read.base) != "self" and self._stand_in(read.base) is not None

    def _rewritten(self, value: Value, node: cst.CSTNode) -> str | None:
        if isinstance(node, cst.FormattedString | cst.ConcatenatedString):
            parts = [f"({text_of(each.expression)})" for each in _placeholders(node)]
            return f"{LIBRARY}.free('text')({', '.join(parts)})" if parts else None
        if isinstance(node, cst.Attribute) and (node.attr.value in NOT_RUN or node.attr.value[:2] == "__"):
            return f"{LIBRARY}.free('object').the_{node.attr.value.strip('_')}"
        return self._call(value, node) if isinstance(value, Call) and isinstance(node, cst.Call) else None

    def _call(self, call: Call, node: cst.Call) -> str | None:
        dropped = _NO_BEARING if api(call.function) else ()
        arguments = [_argument(each) for each in node.args if not each.keyword or each.keyword.value not in dropped]
        receiver = text_of(node.func.value) if isinstance(node.func, cst.Attribute) else None
        is_a_stand_in = self._stand_ins.get(call.function.node) is not None
        if not is_a_stand_in and (found := self._transcription.helper(call, self._depth)):
            unit, scope = found
            if scope is not follow(call):  # A callback or a hook, which a library calls with arguments of its own.
                return f"({unit}(), {text_of(node.func)}())[0]" if spelling(call) == "step" else f"{unit}()"
            if callee_class(call):
                return f"{LIBRARY}.built({', '.join([unit, *arguments])})"
            called = target(call)
            if called and called.receiver:
                is_inherited = isinstance(call.function, Attribute) and spelling(call.function.base) == "super"
                own = call.scope.function.receiver if call.scope.function else None
                is_method = receiver and called.function.name == spelling(call)
                arguments.insert(0, (own if is_inherited else receiver if is_method else None) or text_of(node.func))
            return f"{unit}({', '.join(arguments)})"
        return (
            _without_device(call, receiver, node)
            or _unwrapped(call, node)
            or f"{text_of(node.func)}({', '.join(arguments)})"
        )


def _without_device(call: Call, receiver: str | None, node: cst.Call) -> str | None:
    """The stand-ins stay on the device that they are on."""
    if receiver is None or spelling(call) not in ("to", "cuda", "cpu") or api(call.function):
        return None
    dtype = next(filter(None, map(named_dtype, call.inputs[1:])), None)
    return f"{receiver}.to({LIBRARY}.torch.{dtype})" if dtype else receiver


def _unwrapped(call: Call, node: cst.Call) -> str | None:
    """A progress bar, DDP or an accelerator gives something that acts as its argument."""
    given = [text_of(each.value) for each in node.args[: len(call.arguments)]]
    if given and spelling(call) in PREPARING_METHODS and isinstance(call.function, Attribute):
        return ", ".join(given)
    return given[0] if given and (spelling(call) == "tqdm" or wrapped(call) is call.arguments[0]) else None


def _argument(argument: cst.Arg) -> str:
    text = f"({text_of(argument.value)})"
    if argument.star == "**":
        return f"**{LIBRARY}.keywords({text})"
    return f"{argument.keyword.value}={text}" if argument.keyword else argument.star + text


def _placeholders(node: cst.CSTNode) -> Iterator[cst.FormattedStringExpression]:
    for child in node.children:
        yield from [child] if isinstance(child, cst.FormattedStringExpression) else _placeholders(child)


def _expressions(scope: Scope) -> Iterator[Value]:
    for value in scope.values:
        if isinstance(value, Defined) and isinstance(value.node, cst.Lambda):
            yield from _expressions(value.definition.scope)
        is_target = isinstance(value, Element | Parameter | Imported | Defined) or (
            isinstance(value.node, cst.Name) and not isinstance(value, Name)
        )
        is_merge = isinstance(value, Choice) and not isinstance(value.node, cst.IfExp)
        is_a_part = isinstance(value.node, cst.BaseString) and any(
            isinstance(each.node, cst.ConcatenatedString) for each in value.users
        )
        if isinstance(value.node, cst.BaseExpression) and not (is_target or is_merge or is_a_part):
            yield value
