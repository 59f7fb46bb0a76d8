"""Whole lines of a file, which LibCST parses when something asks for them."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Lock

import libcst as cst
from cachetools import LRUCache, cached

from trainlint.source import syntax
from trainlint.source.errors import Unreadable
from trainlint.source.nesting import TOO_DEEP, is_too_deep
from trainlint.source.positions import Positions
from trainlint.source.spans import Position

_INDENTING_FORM_FEED = re.compile(r"^[ \t\f]*\f", re.MULTILINE)  # LibCST counts it as indentation.

# Half-typed code is common in an editor, and LibCST is slow to reject a long file.
_NEWER_SYNTAX = re.compile(r"""\b(?:type|def|class|except|lazy)\b|\b[rR]?[fFtT][rR]?["']|[*{}]""")


class _Tree:
    def __init__(self, text: str) -> None:
        if is_too_deep(text):
            raise RecursionError
        self.module = cst.parse_module(text)
        self.size = len(text)

    @cached_property
    def ranges(self) -> Positions:
        return Positions(self.module)


# Keyed by text, so an edit in the editor costs only the piece that it touched.
# Both caches are bounded in characters: an editor fills them with old versions of one long text.
@cached(LRUCache(400_000, getsizeof=lambda tree: tree.size), lock=Lock())
def _parse(text: str) -> _Tree:
    return _Tree(text)


class Chunk:
    """Whole lines of a file that LibCST parses together."""

    def __init__(self, text: str, first_row: int, nested: bool = False) -> None:
        self._nested = nested
        self._text = ("if 1:\n" if nested else "") + text + "\n"
        self.rows_above = first_row - 1 - nested

    @property
    def first_row(self) -> int:
        return self.rows_above + 1 + self._nested

    def moved(self, rows: int) -> Chunk:
        chunk = copy(self)
        chunk.rows_above += rows
        return chunk

    def statements(self) -> tuple[Parsed, Sequence[cst.BaseStatement]]:
        try:
            tree = _parse(_without_oddities(self._text))
        except RecursionError as error:
            raise Unreadable(TOO_DEEP, 1 + self._nested + self.rows_above) from error
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            row = getattr(error, "raw_line", 1 + self._nested) + self.rows_above
            raise Unreadable("LibCST cannot parse this statement", row) from error
        body: Sequence[cst.BaseStatement] = tree.module.body
        if self._nested:
            body = cst.ensure_type(cst.ensure_type(body[0], cst.If).body, cst.IndentedBlock).body
        return Parsed(tree, self.rows_above, self._text), body


def _without_oddities(text: str) -> str:
    """Python lets a backslash join a statement to an empty line, and LibCST does not."""
    text = text[:-2] + "\n" if text.endswith("\\\n") else text
    return _INDENTING_FORM_FEED.sub("", text) if "\f" in text else text


@dataclass(eq=False)
class Parsed:
    """Where the nodes of a chunk lie in the file."""

    _tree: _Tree
    rows_above: int
    text: str

    def extent(self, node: cst.CSTNode) -> tuple[Position, Position]:
        """Without the node's own parentheses."""
        found = self._tree.ranges[node]
        start, end = (Position(at.line + self.rows_above, at.column + 1) for at in (found.start, found.end))
        return start, end

    def is_faithful(self, node: cst.CSTNode) -> bool:
        """LibCST drops some odd whitespace, and on such lines its positions are no ground for an edit."""
        found = self._tree.ranges[node]
        rows = slice(found.start.line - 1, found.end.line)
        return self._tree.ranges.lines[rows] == self.text.split("\n")[rows]


def text_of(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def parse_file(text: str) -> ast.Module | tuple[Parsed, Sequence[cst.BaseStatement]]:
    """By `ast` or, where the interpreter rejects what may be a later Python, by LibCST."""
    try:
        return syntax.parse(text)
    except SyntaxError as error:
        return _parse_newer_syntax(text, error)
    except ValueError as error:
        raise Unreadable(f"syntax error: {error}") from error
    except (RecursionError, MemoryError) as error:
        raise Unreadable(TOO_DEEP) from error


def _parse_newer_syntax(text: str, error: SyntaxError) -> tuple[Parsed, Sequence[cst.BaseStatement]]:
    refusal = Unreadable(f"syntax error: {error.msg}", error.lineno or 1, error.offset or 1)
    if "\0" in text or "too many" in error.msg or not _NEWER_SYNTAX.search(error.text or "type "):
        raise refusal from error
    try:
        return Chunk(text, 1).statements()
    except Unreadable as failure:
        raise (failure if str(failure) == TOO_DEEP else refusal) from error


@lru_cache(maxsize=1024)
def refusal_of(text: str) -> Unreadable | None:
    """Why a notebook's cell must be left out, so that it cannot spoil the others."""
    try:
        parse_file(text)
    except Unreadable as error:
        return Unreadable(str(error), error.row, error.column)  # Without the frames, which the cache would keep alive.
    return Unreadable(TOO_DEEP) if is_too_deep(text) else None
