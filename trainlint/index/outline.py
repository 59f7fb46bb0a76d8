"""A file cut into pieces, so that LibCST parses only those that something asks for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Literal

import libcst as cst
from cachetools import LRUCache, cached

from trainlint.source import syntax
from trainlint.source.chunks import Chunk, Parsed, parse_file, text_of

LONG_FUNCTION_ROWS = 40
Kind = Literal["def", "class", "import", "assignment", "call", "code"]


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
    tree = parse_file(text)
    if not isinstance(tree, ast.Module):
        return [piece_of(statement, tree[0]) for statement in tree[1]]
    return list(_cut(tree.body, text.split("\n"), nested=False))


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
