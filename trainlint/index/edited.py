"""The outline of a text that was just edited. An edit within one function needs only that function read again."""

from __future__ import annotations

import ast
from dataclasses import replace
from itertools import takewhile

from trainlint.index.outline import Outline, Piece, cut, outline, remember
from trainlint.source import syntax
from trainlint.source.chunks import Chunk


def outline_after_edit(before: str, text: str) -> Outline:
    """The same as `outline(text)`. The text before must parse."""
    old, new = before.split("\n"), text.split("\n")
    same_above = _equal_rows(old, new)
    same_below = _equal_rows(old[same_above:][::-1], new[same_above:][::-1])
    pieces = _edited(outline(before).pieces, same_above, len(old) - same_below, new, len(new) - len(old), False)
    if pieces is not None:
        remember(text, Outline(pieces, len(text)))
    return outline(text)


def _equal_rows(old: list[str], new: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, old, new))))


def _edited(
    pieces: list[Piece], above: int, last: int, lines: list[str], added: int, nested: bool
) -> list[Piece] | None:
    """Where the rows after `above` and up to `last` were in one of these functions, or in a method of a class."""
    for index, piece in enumerate(pieces):
        if not (isinstance(piece.source, Chunk) and piece.name):
            continue
        start = piece.source.first_row
        end = start + piece.text.count("\n")
        if start <= above and last <= end:
            if piece.kind == "def":
                changed = _function(lines, start, end + added, nested)
            else:
                members = _edited(piece.members, above, last, lines, added, True)
                text = "\n".join(lines[start - 1 : end + added])
                changed = replace(piece, members=members, text=text) if members else None
            return (
                [*pieces[:index], changed, *(_moved(each, added) for each in pieces[index + 1 :])] if changed else None
            )
    return None


def _function(lines: list[str], start: int, end: int, nested: bool) -> Piece | None:
    """If these rows still are one whole function. Empty lines above them keep the numbers of the rows."""
    try:
        body = syntax.parse(
            "\n".join([*[""] * (start - 1 - nested), *["if 1:"] * nested, *lines[start - 1 : end]])
        ).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    match body:
        case [ast.If(body=[ast.FunctionDef() as node], orelse=[])] | [ast.FunctionDef() as node] if (
            node.end_lineno == end
        ):
            return next(cut([node], lines, nested))
    return None


def _moved(piece: Piece, rows: int) -> Piece:
    assert isinstance(piece.source, Chunk)
    if not rows:
        return piece
    return replace(piece, source=piece.source.moved(rows), members=[_moved(each, rows) for each in piece.members])
