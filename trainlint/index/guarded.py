"""What a piece calls under a test of certain words. Few pieces are asked, so this reads their `ast` again."""

from __future__ import annotations

import ast
from collections.abc import Set

from trainlint.index.outline import Piece
from trainlint.index.reading import uses_of
from trainlint.source import syntax

_GIVE_A_FLAG = (ast.Compare, ast.BoolOp, ast.UnaryOp, ast.Attribute, ast.Name)
_LEAVE = (ast.Return, ast.Continue, ast.Break)


def called_under(piece: Piece, tested: Set[str]) -> Set[str]:
    """The last names of the calls, and their keywords. After an early exit, all that the piece has counts."""
    try:
        nodes = list(ast.walk(syntax.parse(f"if 1:\n{piece.text}" if piece.text[:1].isspace() else piece.text)))
    except SyntaxError:
        return piece.uses.words
    words = set(tested)
    for each in (node for node in nodes if type(node) is ast.Assign and type(node.value) in _GIVE_A_FLAG):
        if not words.isdisjoint((uses := uses_of([each])).words):
            words.update(uses.assigns)
    found: set[str] = set()
    for test in (node for node in nodes if isinstance(node, ast.If | ast.IfExp)):
        if not words.isdisjoint(uses_of([test.test]).words):
            if isinstance(test, ast.If) and isinstance(test.body[-1], _LEAVE):
                return piece.uses.words
            calls = uses_of([test]).calls
            found.update(
                calls, (keyword or "" for sites in calls.values() for site in sites for keyword in site.keywords)
            )
    return found if piece.text else piece.uses.words
