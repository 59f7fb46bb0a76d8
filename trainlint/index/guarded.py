"""What a piece calls under a test of certain words. Few pieces are asked, so this reads their `ast` again."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Set

from trainlint.index.outline import Piece
from trainlint.index.reading import uses_of
from trainlint.source import syntax

_GIVE_A_FLAG = (ast.Compare, ast.BoolOp, ast.UnaryOp, ast.Attribute, ast.Name, ast.IfExp)
_LEAVE = (ast.Return, ast.Continue, ast.Break)


def called_under(piece: Piece, tested: Set[str]) -> Set[str]:
    """The last names of the calls, and their keywords. After an early exit, all that the piece has counts."""
    try:
        tree = syntax.parse(f"if 1:\n{piece.text}" if piece.text[:1].isspace() else piece.text)
    except SyntaxError:
        return piece.uses.words
    words, found = set(tested), set[str]()
    for node in _statements(tree):
        if isinstance(node, ast.Assign) and type(node.value) in _GIVE_A_FLAG:
            uses = uses_of([node])
            words.update(() if words.isdisjoint(uses.words) else uses.assigns)
        elif isinstance(node, ast.If) and not words.isdisjoint(uses_of([node.test]).words):
            if isinstance(node.body[-1], _LEAVE):
                return piece.uses.words
            calls = uses_of([node]).calls
            found.update(
                calls, (keyword or "" for sites in calls.values() for site in sites for keyword in site.keywords)
            )
    return found if piece.text else piece.uses.words


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for block in ("body", "handlers", "orelse", "finalbody"):
        for each in getattr(node, block, ()):
            yield each
            yield from _statements(each)
