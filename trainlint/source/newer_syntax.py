"""Writes syntax that is newer than the interpreter in an older form, with the same names on the same rows."""

from __future__ import annotations

import ast
from contextlib import suppress

import libcst as cst

from trainlint.source import syntax
from trainlint.source.chunks import text_of


def in_older_syntax(text: str) -> str:
    return cst.parse_module(text).visit(_Older()).code


class _Older(cst.CSTTransformer):
    def on_visit(self, node: cst.CSTNode) -> bool:
        return not _is_interpolated(node)

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        if _is_interpolated(original_node):
            return _standing_for(original_node, [each.visit(self) for each in _fields(original_node)])  # type: ignore[return-value,misc]
        return _older(updated_node)  # type: ignore[return-value]


def _older(node: cst.CSTNode) -> cst.CSTNode:
    match node:
        case cst.FunctionDef(type_parameters=cst.TypeParameters() as dropped) if "\n" not in text_of(dropped):
            return node.with_changes(type_parameters=None)
        case cst.ClassDef(type_parameters=cst.TypeParameters() as dropped) if "\n" not in text_of(dropped):
            return node.with_changes(type_parameters=None)
        case cst.TypeAlias():
            return cst.Assign([cst.AssignTarget(node.name)], _standing_for(node, []), node.semicolon)
        case cst.ExceptHandler(type=cst.Tuple(lpar=()) as types):
            return node.with_changes(type=types.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
    return node


def _is_interpolated(node: cst.CSTNode) -> bool:
    if isinstance(node, cst.ConcatenatedString):
        return _is_interpolated(node.left) or _is_interpolated(node.right)
    return hasattr(node, "parts")


def _fields(node: cst.CSTNode) -> list[cst.CSTNode]:
    own = getattr(node, "expression", None)
    return [own] if own else [field for child in node.children for field in _fields(child)]


def _standing_for(node: cst.CSTNode, parts: list[cst.CSTNode]) -> cst.BaseExpression:
    """It holds a walrus, as no fix touches the rows of one."""
    listed = ", ".join(f"({text_of(part)})" for part in parts)
    breaks = "\n" * (text_of(node).count("\n") - listed.count("\n"))
    return cst.parse_expression(f"(_ := [{listed}{breaks}])")


def parse_as_older_syntax(text: str) -> ast.Module | None:
    """`None` for newer syntax that has no older form."""
    with suppress(SyntaxError):
        return syntax.parse(text)
    with suppress(SyntaxError, cst.ParserSyntaxError):
        return syntax.parse(in_older_syntax(text))
    return None
