"""A file cut into pieces, so that LibCST parses only those that something asks for."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from threading import Lock
from typing import Literal

import libcst as cst
from cachetools import LRUCache, cached

from trainlint.index.reading import uses_of
from trainlint.index.uses import Uses
from trainlint.source import syntax
from trainlint.source.chunks import Chunk, Parsed, parse_file, text_of
from trainlint.source.newer_syntax import parse_as_older_syntax

LONG_FUNCTION_ROWS = 40
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
Kind = Literal["def", "class", "import", "main", "code"]
"""`main` is the block under `if __name__ == "__main__"`."""


@dataclass(eq=False, slots=True)
class Piece:
    """One statement of a module or class body."""

    kind: Kind
    text: str
    source: Chunk | tuple[Parsed, Sequence[cst.BaseStatement]]
    """Where there are members, only the header needs to be there."""
    uses: Uses
    """For a class, those of its header."""
    name: str = ""
    """Of a function or a class."""
    members: list[Piece] = field(default_factory=list)
    bases: tuple[str, ...] = ()
    """Of a class, by dotted name. One that has no such name is empty."""
    fields: tuple[str, ...] = ()
    """The annotated variables of a class, or the parameters of a function."""
    decorators: tuple[str, ...] = ()
    """By their last name."""

    def statements(self) -> tuple[Parsed, Sequence[cst.BaseStatement]]:
        return self.source.statements() if isinstance(self.source, Chunk) else self.source

    @property
    def runs(self) -> bool:
        """Whether it is code that runs in the body, rather than a definition or an import."""
        return self.kind in ("code", "main")

    @property
    def binds(self) -> Iterable[str]:
        return (self.name,) if self.name else self.uses.binds


_NOT_INDEXED = uses_of([])


class Outline:
    """The pieces of one text, and what holds for all of them."""

    def __init__(self, pieces: list[Piece], size: int) -> None:
        self.pieces = pieces
        self.size = 1000 + size
        self._synonyms: dict[frozenset[str], frozenset[str]] = {}

    @cached_property
    def _flat(self) -> list[Piece]:
        found = list(self.pieces)
        for piece in found:
            found += piece.members if piece.kind == "class" else ()
        return found

    @cached_property
    def words(self) -> set[str]:
        return set().union(*(piece.uses.words for piece in self._flat))

    @cached_property
    def imports(self) -> list[tuple[str, str]]:
        """Each name with its source, wherever in the file it is imported."""
        return [pair for piece in self._flat for pair in piece.uses.imports]

    @cached_property
    def rebound_globals(self) -> set[str]:
        """Module variables that a function assigns, so that their first value proves nothing."""
        return set().union(*(piece.uses.globals for piece in self._flat))

    @cached_property
    def overwriting(self) -> dict[str, Piece]:
        """By name, the functions that assign items of a parameter."""
        return {each.name: each for each in self.pieces if not set(each.fields).isdisjoint(each.uses.overwrites)}

    @cached_property
    def _aliases(self) -> dict[str, set[str]]:
        """For each word, the attributes and the module's variables that may be other names for it."""
        found = defaultdict(set)
        for piece in self._flat:
            sources = piece.uses.sources if piece.kind != "def" or piece.uses.stores else ()
            of_locals = defaultdict(list)
            for name, word in sources:
                of_locals[name].append(word)
            for name, word in sources:
                if piece.kind != "def" or name[0] == ".":
                    for each in (word, *of_locals.get(word, ())):
                        found[each].add(name.lstrip("."))
        return found

    def imported_as(self, wanted: frozenset[str]) -> frozenset[str]:
        """The words, with the names that an import gives to them."""
        synonyms = self.synonyms(wanted)
        return wanted if len(synonyms) == len(wanted) else wanted | (synonyms & {name for name, _ in self.imports})

    def is_assigned(self, word: str) -> bool:
        return any(
            word in piece.uses.words and any(each == word for _, each in piece.uses.sources) for piece in self._flat
        )

    def synonyms(self, wanted: frozenset[str]) -> frozenset[str]:
        """The words, with the names that the file gives to them: `import log as ln`, `self.act = nn.Sigmoid()`."""
        if wanted not in self._synonyms:
            if self._aliases.keys().isdisjoint(wanted):
                return wanted
            found = list(wanted)
            for word in found:
                found += self._aliases.get(word, set()).difference(found)
            self._synonyms[wanted] = frozenset(found)
        return self._synonyms[wanted]


_RECENT: LRUCache[Hashable, Outline] = LRUCache(4_000_000, getsizeof=lambda found: found.size)
_LOCK = Lock()


def remember(text: str, found: Outline) -> None:
    with _LOCK:
        _RECENT[text] = found


@cached(_RECENT, key=str, lock=_LOCK)
def outline(text: str) -> Outline:
    tree = parse_file(text)
    if isinstance(tree, ast.Module):
        return Outline(list(cut(tree.body, text.split("\n"), nested=False)), len(text))
    return Outline([piece_of(statement, tree[0]) for statement in tree[1]], len(text))


def piece_of(node: cst.BaseStatement, parsed: Parsed) -> Piece:
    """The piece for a statement that LibCST has parsed already."""
    text = text_of(node.with_changes(leading_lines=()))
    tree = parse_as_older_syntax(text)
    if tree and tree.body:
        piece = _piece(tree.body, text, (parsed, [node]))
    else:  # It counts as calling each of its words.
        uses = uses_of(ast.Call(ast.Name(word), [], []) for word in re.findall(r"\w+", text))
        kind: Kind = "def" if isinstance(node, cst.FunctionDef) else "code"
        piece = Piece(kind, text, (parsed, [node]), uses, node.name.value if isinstance(node, cst.FunctionDef) else "")
    if piece.kind == "class" and isinstance(node, cst.ClassDef) and isinstance(node.body, cst.IndentedBlock):
        piece.members = [piece_of(member, parsed) for member in node.body.body]
    return piece


def cut(body: Sequence[ast.stmt], lines: list[str], nested: bool) -> Iterator[Piece]:
    for group in _sharing_lines(body):
        node, first = group[0], _first_row(group[0], lines)
        if len(group) > 1 or not _does_nothing(node):
            text = "\n".join(lines[first - 1 : group[-1].end_lineno])
            chunk = Chunk(text, first, nested)
            is_long = isinstance(node, _FUNCTIONS) and text.count("\n") > LONG_FUNCTION_ROWS
            if isinstance(node, (ast.ClassDef, *_FUNCTIONS)) and (is_long or isinstance(node, ast.ClassDef)):
                yield _opened(node, text, chunk, lines, nested)
            else:
                yield _piece(group, text, chunk)


def _does_nothing(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
            return True
    return False


def _piece(group: Sequence[ast.stmt], text: str, source: Chunk | tuple[Parsed, Sequence[cst.BaseStatement]]) -> Piece:
    node = group[0]
    if isinstance(node, _FUNCTIONS):
        given, uses = node.args, uses_of([*node.decorator_list, node.args, *node.body])
        every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
        parameters = tuple(each.arg for each in every if each)
        return Piece("def", text, source, uses, node.name, [], (), parameters, _decorators(node))
    if isinstance(node, ast.ClassDef):
        bases = tuple(_dotted(base.value if isinstance(base, ast.Subscript) else base) for base in node.bases)
        fields = tuple(_dotted(each.target) for each in node.body if isinstance(each, ast.AnnAssign))
        return Piece(
            "class",
            text,
            source,
            uses_of([*node.decorator_list, *node.bases]),
            node.name,
            [],
            bases,
            fields,
            _decorators(node),
        )
    is_main = isinstance(node, ast.If) and uses_of([node.test]).words >= {"__name__", "__main__"}
    return Piece(
        "import" if all(map(_only_imports, group)) else "main" if is_main else "code", text, source, uses_of(group)
    )


def _decorators(node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> tuple[str, ...]:
    return tuple(_dotted(getattr(each, "func", each)).rpartition(".")[2] for each in node.decorator_list)


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return (base := _dotted(node.value)) and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _opened(
    node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, text: str, chunk: Chunk, lines: list[str], nested: bool
) -> Piece:
    """With its body as members, unless that starts on the header's line."""
    first, body_row = _first_row(node, lines), _first_row(node.body[0], lines)
    indent = lines[node.body[0].lineno - 1][: node.body[0].col_offset]
    if indent.strip(" \t\f@"):
        return _piece([node], text, chunk)
    header = Chunk("\n".join([*lines[first - 1 : body_row - 1], indent + "pass"]), first, nested)
    piece = _piece([node], text, header)
    if isinstance(node, ast.ClassDef):
        piece.members = list(cut(node.body, lines, nested=True))
    else:
        piece.members = list(_cut_code(node.body, lines))
    return piece


def _cut_code(body: Sequence[ast.stmt], lines: list[str]) -> Iterator[Piece]:
    """A long function is parsed by statement, so that an edit, or a question about one attribute, costs only those."""
    for group in _sharing_lines(body):
        if not (isinstance(group[-1], ast.Expr) and isinstance(group[-1].value, ast.Constant)):
            first = _first_row(group[0], lines)
            text = "\n".join(lines[first - 1 : group[-1].end_lineno])
            yield Piece("code", text, Chunk(text, first, nested=True), _NOT_INDEXED)


@lru_cache(maxsize=2048)
def uses_of_statement(text: str) -> Uses:
    """For a member of a long function. Few are ever asked about, so the index keeps only the function's."""
    return uses_of(syntax.parse(f"if 1:\n{text}\n\n").body)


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
