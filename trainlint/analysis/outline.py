"""A file cut into pieces, so that LibCST parses only those that something asks for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from threading import Lock
from typing import Literal

import libcst as cst
from cachetools import LRUCache, cached

from trainlint import syntax
from trainlint.analysis.nesting import TOO_DEEP, is_too_deep
from trainlint.analysis.positions import Positions
from trainlint.analysis.values import text_of
from trainlint.errors import Unreadable
from trainlint.findings import Position

LONG_FUNCTION_ROWS = 40
_INDENTING_FORM_FEED = re.compile(r"^[ \t\f]*\f", re.MULTILINE)  # LibCST counts it as indentation.
Kind = Literal["def", "class", "import", "assignment", "call", "code"]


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
        self._rows_above = first_row - 1 - nested

    @property
    def first_row(self) -> int:
        return self._rows_above + 1 + self._nested

    def statements(self) -> tuple[Parsed, Sequence[cst.BaseStatement]]:
        try:
            tree = _parse(_INDENTING_FORM_FEED.sub("", self._text) if "\f" in self._text else self._text)
        except RecursionError as error:
            raise Unreadable(TOO_DEEP, 1 + self._nested + self._rows_above) from error
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            row = getattr(error, "raw_line", 1 + self._nested) + self._rows_above
            raise Unreadable("LibCST cannot parse this statement", row) from error
        body: Sequence[cst.BaseStatement] = tree.module.body
        if self._nested:
            body = cst.ensure_type(cst.ensure_type(body[0], cst.If).body, cst.IndentedBlock).body
        return Parsed(tree, self._rows_above, self._text), body


@dataclass(eq=False)
class Parsed:
    """Where the nodes of a chunk lie in the file."""

    _tree: _Tree
    _rows_above: int
    text: str

    def extent(self, node: cst.CSTNode) -> tuple[Position, Position]:
        """Without the node's own parentheses."""
        found = self._tree.ranges[node]
        start, end = (Position(at.line + self._rows_above, at.column + 1) for at in (found.start, found.end))
        return start, end

    def is_faithful(self, node: cst.CSTNode) -> bool:
        """LibCST drops some odd whitespace, and on such lines its positions are no ground for an edit."""
        found = self._tree.ranges[node]
        rows = slice(found.start.line - 1, found.end.line)
        return self._tree.ranges.lines[rows] == self.text.split("\n")[rows]


@dataclass(eq=False)
class Piece:
    """One statement of a module or class body."""

    kind: Kind
    text: str
    source: Chunk | tuple[Parsed, Sequence[cst.BaseStatement]]
    """Where there are members, only the header needs to be there."""
    names: tuple[str, ...] | None = None
    """What it binds; `None` for any word in its text."""
    members: list[Piece] = field(default_factory=list)

    def statements(self) -> tuple[Parsed, Sequence[cst.BaseStatement]]:
        return self.source.statements() if isinstance(self.source, Chunk) else self.source

    def may_bind(self, name: str) -> bool:
        if self.names is not None:
            return name in self.names
        return name in self.text and re.search(rf"(?<![\w.]){name}\b", self.text) is not None


def _characters(pieces: list[Piece]) -> int:
    return 1000 + sum(len(text) for text in {piece.text for piece in pieces})


@cached(LRUCache(8_000_000, getsizeof=_characters), lock=Lock())
def outline(text: str) -> list[Piece]:
    try:
        tree = syntax.parse(text)
    except SyntaxError as error:
        return _outline_newer_syntax(text, error)
    except ValueError as error:
        raise Unreadable(f"syntax error: {error}") from error
    except (RecursionError, MemoryError) as error:
        raise Unreadable(TOO_DEEP) from error
    return list(_cut(tree.body, text.split("\n"), nested=False))


@lru_cache(maxsize=1024)
def refusal_of(text: str) -> Unreadable | None:
    """Why a notebook's cell must be left out, so that it cannot spoil the others."""
    try:
        outline(text)
    except Unreadable as error:
        return Unreadable(str(error), error.row, error.column)  # Without the frames, which the cache would keep alive.
    return Unreadable(TOO_DEEP) if is_too_deep(text) else None


def _outline_newer_syntax(text: str, error: SyntaxError) -> list[Piece]:
    """What the interpreter rejects may be a later Python, which LibCST reads."""
    refusal = Unreadable(f"syntax error: {error.msg}", error.lineno or 1, error.offset or 1)
    if "\0" in text or "too many" in error.msg or not _NEWER_SYNTAX.search(error.text or "type "):
        raise refusal from error
    try:
        parsed, statements = Chunk(text, 1).statements()
    except Unreadable as failure:
        raise (failure if str(failure) == TOO_DEEP else refusal) from error
    return [piece_of(statement, parsed) for statement in statements]


# Half-typed code is common in an editor, and LibCST is slow to reject a long file.
_NEWER_SYNTAX = re.compile(r"""\b(?:type|def|class|except|lazy)\b|\b[rR]?[fFtT][rR]?["']|[*{}]""")


def piece_of(node: cst.BaseStatement, parsed: Parsed) -> Piece:
    """The piece for a statement that is parsed already."""
    source = parsed, [node]
    if isinstance(node, cst.FunctionDef):
        return Piece("def", parsed.text, source, (node.name.value,))
    if isinstance(node, cst.ClassDef):
        body = node.body.body if isinstance(node.body, cst.IndentedBlock) else ()
        return Piece("class", parsed.text, source, (node.name.value,), [piece_of(item, parsed) for item in body])
    text = text_of(node.with_changes(leading_lines=()))
    match node:
        case cst.SimpleStatementLine(body=[cst.Import() | cst.ImportFrom()]):
            return Piece("import", text, source)
        case cst.SimpleStatementLine(body=[cst.Expr()]):
            return Piece("call", text, source, ())
    return Piece("code", text, source)


def _cut(body: Sequence[ast.stmt], lines: list[str], nested: bool) -> Iterator[Piece]:
    for group in _sharing_lines(body):
        node, first = group[0], _first_row(group[0], lines)
        text = "\n".join(lines[first - 1 : group[-1].end_lineno])
        chunk = Chunk(text, first, nested)
        match node:
            case _ if len(group) > 1:
                yield Piece("code", text, chunk)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                piece = Piece("def", text, chunk, (node.name,))
                yield _opened(node, piece, lines, nested) if text.count("\n") > LONG_FUNCTION_ROWS else piece
            case ast.ClassDef():
                yield _opened(node, Piece("class", text, chunk, (node.name,)), lines, nested)
            case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr():
                yield Piece("call", text, chunk, ())
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield Piece("assignment", text, chunk, (name,))
            case ast.Import() | ast.ImportFrom():
                names = tuple(alias.asname or alias.name.partition(".")[0] for alias in node.names)
                yield Piece("import", text, chunk, names)
            case _:
                yield Piece("import" if _only_imports(node) else "code", text, chunk)


def _opened(
    node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, piece: Piece, lines: list[str], nested: bool
) -> Piece:
    first, body_row = _first_row(node, lines), _first_row(node.body[0], lines)
    indent = lines[node.body[0].lineno - 1][: node.body[0].col_offset]
    if not indent.strip(" \t\f@"):
        piece.source = Chunk("\n".join([*lines[first - 1 : body_row - 1], indent + "pass"]), first, nested)
        piece.members = list(
            _cut(node.body, lines, nested=True) if piece.kind == "class" else _cut_code(node.body, lines)
        )
    return piece


def _cut_code(body: Sequence[ast.stmt], lines: list[str]) -> Iterator[Piece]:
    """A long function is parsed by statement, so that an edit, or a question about one attribute, costs only those."""
    for group in _sharing_lines(body):
        if not (isinstance(group[-1], ast.Expr) and isinstance(group[-1].value, ast.Constant)):
            first = _first_row(group[0], lines)
            text = "\n".join(lines[first - 1 : group[-1].end_lineno])
            yield Piece("code", text, Chunk(text, first, nested=True))


def _sharing_lines(body: Sequence[ast.stmt]) -> list[list[ast.stmt]]:
    groups: list[list[ast.stmt]] = []
    for node in body:
        if groups and groups[-1][-1].end_lineno == node.lineno:
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups


def _first_row(node: ast.stmt, lines: list[str]) -> int:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    if not decorators:
        return node.lineno
    return next(row for row in range(decorators[0].lineno, 0, -1) if lines[row - 1].lstrip().startswith("@"))


def _only_imports(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
        blocks = (getattr(node, name, ()) for name in ("body", "handlers", "orelse", "finalbody"))
        return all(_only_imports(child) for block in blocks for child in block)
    return isinstance(node, ast.Import | ast.ImportFrom | ast.Pass | ast.Raise)


@lru_cache(maxsize=2048)
def variables_of(text: str) -> tuple[set[str], set[str]]:
    """The names that an indented statement reads, and those that it assigns or changes."""
    read, written = set(), set()
    for node in ast.walk(syntax.parse("if 1:\n" + text)):
        match node:
            case ast.Name(ctx=ast.Load()):
                read.add(node.id)
            case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                written.add(name)
            case ast.alias():
                written.add(node.asname or node.name)
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                written.add(name)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))) if name != "self":
                written.add(name)
    return read, written
