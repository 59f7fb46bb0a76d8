"""Every name in a file, and where it is bound and read.

The value graph follows what a rule asks about. A fix must know that there is nothing else, in any definition.
"""

from __future__ import annotations

import ast
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from trainlint.index.outline import Piece
from trainlint.library.operations import COMPARISONS
from trainlint.source.chunks import Chunk
from trainlint.source.newer_syntax import parse_as_older_syntax
from trainlint.source.words import words

LARGE = 1e4
LARGE_NEGATIVE = "-large"
_WHOLE_FILE = range(sys.maxsize)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_WITHOUT_ROWS = words("attributes_read attributes_changed words imports compared large_negatives definitions callees")
_LONGEST_WORD = 40


class Binding(NamedTuple):
    row: int
    block: range
    """The rows of the statements beside it."""
    namespace: range
    """The rows of the function, class or file. A lambda and a comprehension count as their surroundings."""
    imported: str | None = None


class Survey:
    def __init__(self, text: str) -> None:
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        self.reads: dict[str, list[int]] = defaultdict(list)
        """By row."""
        self.attributes_read: Counter[str] = Counter()
        self.attributes_changed: set[str] = set()
        """In place: `a.b += c`, `a.b.clamp_()`, `a.b[c] = d`."""
        self.words: set[str] = set()
        """Names, attributes, keywords, the parts of imports, and strings that could be any of those."""
        self.imports: set[str] = set()
        """Modules and their members, by dotted name, wherever in the file they are imported."""
        self.compared: set[str] = set()
        """The variables and attributes that a comparison takes, and `LARGE_NEGATIVE` for such a number."""
        self.large_negatives = {LARGE_NEGATIVE}
        """With the variables and attributes that are assigned one."""
        self.definitions: set[str] = set()
        """The names of its functions and classes."""
        self.callees: set[str] = set()
        self.walrus_rows: set[int] = set()
        self.jump_rows: list[int] = []
        """Those of `continue` and `break`."""
        self._namespaces = [_WHOLE_FILE]
        self._f_strings: list[tuple[tuple[int, int], tuple[int, int]]] = []
        self.size = len(text) + 1
        tree = parse_as_older_syntax(text)
        self.is_complete = tree is not None
        """False for newer syntax that has no older form."""
        self._visit(tree.body if tree else [])
        self.words.update(self.bindings, self.reads, self.attributes_read)

    def include(self, part: Survey, rows_above: int) -> None:
        """Adds the survey of a part of the file."""

        def moved(rows: range) -> range:
            return rows if rows is _WHOLE_FILE else range(rows.start + rows_above, rows.stop + rows_above)

        for name, bindings in part.bindings.items():
            self.bindings[name] += [
                Binding(row + rows_above, moved(block), moved(namespace), imported)
                for row, block, namespace, imported in bindings
            ]
        for name, rows in part.reads.items():
            self.reads[name] += [row + rows_above for row in rows]
        for field in _WITHOUT_ROWS:
            getattr(self, field).update(getattr(part, field))
        self.walrus_rows.update(row + rows_above for row in part.walrus_rows)
        self.jump_rows += [row + rows_above for row in part.jump_rows]
        self._namespaces += map(moved, part._namespaces[1:])
        self._f_strings += [((a + rows_above, b), (c + rows_above, d)) for (a, b), (c, d) in part._f_strings]
        self.is_complete &= part.is_complete

    def _visit(self, body: list[ast.stmt]) -> None:
        """The commonest nodes come first, as this runs on each keystroke in a file with a finding."""
        pending: list[tuple[Any, range, range]] = [(node, _WHOLE_FILE, _WHOLE_FILE) for node in body]
        while pending:
            node, block, namespace = pending.pop()
            kind: type = type(node)
            if kind is ast.Name and type(node.ctx) is ast.Load:
                self.reads[node.id].append(node.lineno)
                continue
            if kind is ast.Constant:
                self.words.update([_as_word(node.value[:_LONGEST_WORD])] if type(node.value) is str else ())
                continue
            self._note(node, block, namespace)
            if kind in _DEFINITIONS:
                self.definitions.add(node.name)
                namespace = _rows(node, node)
                self._namespaces.append(namespace)
            for field in _child_fields(kind):
                children = getattr(node, field)
                if type(children) is not list:
                    pending += [(children, block, namespace)] if isinstance(children, ast.AST) else ()
                elif children:
                    inner = _rows(children[0], children[-1]) if isinstance(children[0], ast.stmt) else block
                    pending += [(child, inner, namespace) for child in children if isinstance(child, ast.AST)]

    def _note(self, node: ast.AST, block: range, namespace: range) -> None:
        match node:
            case ast.Attribute(ctx=ast.Load()):
                self.attributes_read[node.attr] += 1
                if isinstance(node.value, ast.Attribute) and node.attr.endswith("_"):
                    self.attributes_changed.add(node.value.attr)
            case ast.Attribute():
                self.words.add(node.attr)
            case (
                ast.AugAssign(target=ast.Attribute(attr=name))
                | ast.Subscript(value=ast.Attribute(attr=name), ctx=ast.Store())
            ):
                self.attributes_changed.add(name)
            case ast.UnaryOp(
                op=ast.USub(),
                operand=ast.Attribute(attr="inf")
                | ast.Name(id="inf")
                | ast.Call(args=[ast.Constant(value="inf" | "Inf")]),
            ):
                self.words.add("-inf")
            case ast.keyword(arg=str(word)):
                self.words.add(word)
            case ast.Call():
                self.callees.add(callee := _last_name(node.func))
                self.compared.update(map(_last_name, node.args if callee in COMPARISONS else ()))
            case ast.Name(id=name) | ast.arg(arg=name):
                self.bindings[name].append(Binding(node.lineno, block, namespace))
            case (
                ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                self.large_negatives.update([_last_name(target)] if _is_large_negative(value) else ())
            case ast.Compare():
                self.compared.update(map(_last_name, (node.left, *node.comparators)))
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                self.bindings[name].append(Binding(node.lineno, block, namespace))
            case ast.Global() | ast.Nonlocal():
                for name in node.names:
                    self.bindings[name].append(Binding(node.lineno, block, _WHOLE_FILE))
            case ast.Import() | ast.ImportFrom():
                self._note_import(node, Binding(node.lineno, block, namespace))
            case ast.NamedExpr():
                self.walrus_rows.update(_rows(node, node))
            case ast.Continue() | ast.Break():
                self.jump_rows.append(node.lineno)
            case ast.JoinedStr():
                self._f_strings.append(
                    ((node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0))
                )

    def _note_import(self, node: ast.Import | ast.ImportFrom, binding: Binding) -> None:
        prefix = ""
        if isinstance(node, ast.ImportFrom):
            package = "." * node.level + (node.module or "")
            self.imports.add(package)
            prefix = package + "." * bool(node.module)
        for alias in node.names:
            dotted = prefix + alias.name
            self.imports.add(dotted)
            self.words.update(dotted.split("."))
            name = alias.asname or alias.name.partition(".")[0]
            self.bindings[name].append(binding._replace(imported=dotted if alias.asname or prefix else name))

    def mentions(self, name: str) -> int:
        """How often it is read: as an attribute, as a variable, or under the name that an import gives it."""
        aliases = {
            alias
            for alias, bindings in self.bindings.items()
            if any((binding.imported or "").endswith(f".{name}") for binding in bindings)
        }
        return self.attributes_read[name] + sum(len(self.reads.get(each, ())) for each in {name, *aliases})

    def namespace_at(self, row: int) -> range:
        return max((rows for rows in self._namespaces if row in rows), key=lambda rows: rows.start)

    def bindings_at(self, name: str, row: int) -> list[Binding]:
        """Those that a read of the name on that row might see."""
        return [binding for binding in self.bindings.get(name, ()) if row in binding.namespace]

    def imported_as(self, name: str, row: int) -> str | None:
        """What the name stands for on that row, where that is one import, and it has surely run."""
        bindings = self.bindings_at(name, row)
        if len({binding.imported for binding in bindings}) != 1:
            return None
        innermost = max(binding.namespace.start for binding in bindings)
        ran = [each.row for each in bindings if each.namespace.start == innermost and each.row < row in each.block]
        dotted = bindings[0].imported
        may_be_replaced = name != dotted and any(star.row > max(ran, default=0) for star in self.bindings.get("*", ()))
        return dotted if ran and not may_be_replaced else None

    def in_f_string(self, row: int, text_before: str) -> bool:
        place = row, len(text_before.encode(errors="replace"))
        return any(start < place < end for start, end in self._f_strings)


@cache
def _child_fields(kind: Any) -> list[str]:
    return [field for field in kind._fields if field not in ("ctx", "op", "ops", "attr", "id", "arg", "type_comment")]


def _last_name(node: ast.expr) -> str:
    name = getattr(node, "attr", None) or getattr(node, "id", None)
    return name or (LARGE_NEGATIVE if _is_large_negative(node) else "")


def _is_large_negative(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(size) | float(size))):
            return size >= LARGE
        case ast.UnaryOp(op=ast.USub(), operand=ast.Attribute(attr="inf") | ast.Call(func=ast.Name(id="float"))):
            return True
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str(text))]):
            return text.startswith("-")
        case ast.BinOp():
            return _is_large_negative(node.left)
    return False


def _as_word(text: str) -> str:
    """The flag `--local-rank` counts as `local_rank`."""
    if text.startswith("--"):
        return text.lstrip("-").replace("-", "_")
    return "-inf" if text.lower().startswith("-inf") else text


def _rows(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr) -> range:
    return range(first.lineno, (last.end_lineno or last.lineno) + 1)


# Keyed by text, so an edit in the editor costs only the definition that it touched.
@cached(LRUCache(1_500_000, getsizeof=lambda names: names.size), lock=Lock())
def _survey(text: str) -> Survey:
    return Survey(text)


def survey_of(pieces: list[Piece], file_text: str) -> Survey:
    whole = Survey("")
    is_cut = all(isinstance(piece.source, Chunk) for piece in pieces)
    for text, rows_above in _parts(pieces) if is_cut else [(file_text, 0)]:
        whole.include(_survey(text), rows_above)
    return whole


def _parts(pieces: list[Piece]) -> Iterator[tuple[str, int]]:
    """Each with the number of rows above it. A member of a class is surveyed as if it were the only one."""
    for piece in pieces:
        members = piece.members if piece.kind == "class" else []
        first, *others = (each.source.first_row for each in (piece, *members) if isinstance(each.source, Chunk))
        header = "\n".join(piece.text.split("\n")[: others[0] - first]) if others else piece.text
        indent = members[0].text[: -len(members[0].text.lstrip())] if members else ""
        yield f"{header}\n{indent}pass" if members else piece.text, first - 1
        yield from ((f"class {piece.name}:\n{each.text}", row - 2) for each, row in zip(members, others, strict=True))
