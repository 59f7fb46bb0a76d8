"""The text edits of a fix. An edit covers exactly one LibCST node, less the parts of it that are kept."""

from __future__ import annotations

import re

import libcst as cst

from trainlint.findings.finding import Fix
from trainlint.findings.rewrite import imports
from trainlint.findings.rewrite.certainty import is_literal
from trainlint.graph.definitions import Module
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Defined,
    Name,
    Opaque,
    Operator,
    Value,
    is_discarded,
)
from trainlint.program.variables import row_of
from trainlint.source.spans import Edit, Position, Span

_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.Integer, cst.Float)
_NEVER_BARE = (cst.Tuple, cst.Yield, cst.GeneratorExp)
_WORD = re.compile(r"\w\w")


def span_of(value: Value, node: cst.CSTNode | None = None) -> Span:
    """Of the value, or of another node in the same statement."""
    while node is None and isinstance(value, Choice) and value.options and value.inputs[0].node is value.node:
        value = value.inputs[0]  # A merge of branches is written nowhere.
    return value.scope.module.document.span(*value.place.parsed.extent(node or value.node))


class Rewrite:
    """Collects the edits of one unsafe fix. Where one would lose a comment or code that may matter, there is no fix."""

    def __init__(self, at: Value) -> None:
        self._at = at
        self._module: Module = at.scope.module
        self._survey = self._module.survey
        self._edits: list[Edit] = []
        self._possible = self._survey.is_complete and at.place.parsed.is_faithful(at.node)

    def fix(self, message: str) -> Fix | None:
        return Fix(message, False, tuple(dict.fromkeys(self._edits))) if self._possible else None

    def require(self, condition: object) -> None:
        self._possible &= bool(condition)

    def name(self, dotted: str) -> str:
        """How to write `torch.nn.functional.logsigmoid` here. Adds `import torch` where that has no effect."""
        row = self._at.place.parsed.extent(self._at.place.statement)[0].row
        if spelled := imports.spelling_at(dotted, self._survey, row):
            return spelled
        anchor = imports.row_for_import(dotted.partition(".")[0], self._survey, row)
        self.require(anchor and self._module.document.lines[anchor - 1].startswith(("import ", "from ")))
        if anchor:
            self._edit(Position(anchor, 1), Position(anchor, 1), f"import {dotted.partition('.')[0]}\n")
        return dotted

    def text(self, value: Value, atom: bool = False) -> str:
        """The value's source, to be evaluated again at the fixed line. An `atom` can take a suffix."""
        if not self.can_repeat(value):
            self._possible = False
            return ""
        start, end = value.place.parsed.extent(value.node)
        text = self._source(start, end)
        self.require(value.place.parsed.is_faithful(value.node) and not self._has_walrus(start, end))
        return f"({text})" if _needs_parentheses(value, atom or "\n" in text) else text

    def can_repeat(self, value: Value) -> bool:
        """Whether the expression calls nothing, and its variables hold the same at the fixed line."""
        scope = self._at.scope
        if value.scope is not scope or isinstance(value, Call | Opaque | Defined):
            return False
        if isinstance(value, Name):
            is_bound = (source := _assigned(value)) is None or source.order <= self._at.order
            first, last = sorted((row_of(value), row_of(self._at)))
            is_rebound = any(first < each.row < last for each in self._survey.bindings_at(value.name, last))
            return (
                is_bound and not (is_rebound or scope.rebinds(value.name, value, self._at)) and self._dominates(value)
            )
        if isinstance(value, Attribute):
            key = f"{getattr(value.base, 'name', '')}.{value.name}"
            return not scope.rebinds(key, value, self._at) and self.can_repeat(value.base)
        is_expression = isinstance(value, Constant) or isinstance(value.node, cst.BaseExpression | cst.Slice)
        is_loop = isinstance(value, Operator) and value.name == "comprehension"
        return is_expression and not is_loop and all(map(self.can_repeat, value.inputs))

    def _dominates(self, read: Name) -> bool:
        """Whether the variable is surely assigned at the fixed line, and in the same turn of any loop."""
        here = list(self._at.regions())
        source = (_assigned(read) or read) if read.order > self._at.order else read
        binding = [region for region in source.regions() if region.kind != "with"]
        loops_only_here = [region for region in here if region.kind == "loop" and region not in binding]
        reassigned = len(read.scope.bindings.get(read.name, ())) > 1
        return all(region in here for region in binding) and not (loops_only_here and reassigned)

    def replace(self, literal: Value, code: str) -> None:
        """Anything but a literal may be an option or a shared setting, so only a literal gives way."""
        statement = literal.place.statement
        is_shared = isinstance(statement, cst.Assign) and statement.value is literal.node and statement.targets[1:]
        self.require(is_literal(literal) and not is_shared)
        self._edit(*self._extent(literal), code)

    def rename(self, value: Value, name: str) -> None:
        """The function of a call, or the attribute that is assigned."""
        node = value.node.func if isinstance(value.node, cst.Call) else cst.ensure_type(value.node, cst.Attribute).attr
        self._edit(*self._extent(value, node), name)

    def wrap(self, value: Value, before: str, after: str, atom: bool = False) -> None:
        """Puts the value between two texts."""
        self.keep_only(value, value, before, after, atom)

    def keep_only(self, value: Value, kept: Value, before: str, after: str, atom: bool) -> None:
        """Drops all of the value but `kept`. This is for `substitute`, which accounts for each node that goes."""
        self.require(isinstance(kept.node, cst.BaseExpression) and kept in kept.scope.values)
        outer, inner = self._extent(value), self._extent(kept)
        if not (outer[0] <= inner[0] and inner[1] <= outer[1]):
            self._edit(*outer, before + self.text(kept, atom) + after)
            return
        if _needs_parentheses(kept, atom):
            before, after = before + "(", ")" + after
        self._edit(outer[0], inner[0], before, keep_layout=before.endswith("("))
        self._edit(inner[1], outer[1], after, keep_layout=after.startswith(")"), closing=True)

    def insert_before(self, value: Value, line: str) -> None:
        """A new statement above the one that holds the value."""
        start, _ = self._extent(value, value.place.statement)
        text = self._module.document.lines[start.row - 1]
        indent, is_branch = text[: start.column - 1], text.lstrip().startswith("elif")
        self.require(not indent.strip(" \t") and not is_branch and value.place.parsed.is_faithful(value.node))
        self._edits.append(Edit(self._module.document.span(start, start), f"{line}\n{indent}"))

    def guard(self, value: Value, test: str) -> None:
        """Puts the value, which is a statement by itself, under a new `if`."""
        (start, end), lines = self._extent(value, value.place.statement), self._module.document.lines
        indent, rest = lines[start.row - 1][: start.column - 1], lines[end.row - 1][end.column - 1 :]
        self.require(is_discarded(value) and not indent.strip(" \t") and rest.lstrip()[:1] in ("", "#"))
        self.require(start.row == end.row)
        self._edit(start, start, f"if {test}:\n{indent}" + ("\t" if "\t" in indent else "    "))

    def insert_after(self, value: Value, line: str) -> None:
        """A new statement below the value, which is a statement by itself."""
        statement, lines = value.place.statement, self._module.document.lines
        start, end = self._extent(value, statement)
        indent, rest = lines[start.row - 1][: start.column - 1], lines[end.row - 1][end.column - 1 :]
        self.require(is_discarded(value))
        self.require(not indent.strip(" \t") and rest.lstrip()[:1] in ("", "#"))
        at = Position(end.row, len(lines[end.row - 1]) + 1)
        self._edit(at, at, f"\n{indent}{line}")

    def add_keyword(self, call: Call, keyword: str, code: str) -> None:
        node = cst.ensure_type(call.node, cst.Call)
        if given := call.keywords.get(keyword):
            self.replace(given, code)
            return
        self.require(not call.unpacked)  # It may be among those.
        _, end = self._extent(call)
        closing = Position(end.row, end.column - 1)
        if not node.args:
            self._edit(closing, closing, f"{keyword}={code}")
            return
        last = node.args[-1]
        self.require(not (isinstance(last.value, cst.GeneratorExp) and not last.value.lpar))
        start, after = self._extent(call, last)
        row = self._module.document.lines[closing.row - 1]
        if isinstance(last.comma, cst.Comma) and not row[: closing.column - 1].strip():
            indent = re.split(r"\S", self._module.document.lines[start.row - 1])[0]
            self._edit(Position(closing.row, 1), Position(closing.row, 1), f"{indent}{keyword}={code},\n")
        else:
            self._edit(after, after, f", {keyword}={code}")

    def drop_assignment(self, name: str, value: Value) -> bool:
        """Removes `name = value` from a function, where it has its lines to itself and the name no other binding."""
        start, end = self._extent(value, value.place.statement)
        lines = self._module.document.lines
        rest = lines[start.row - 1][: start.column - 1] + lines[end.row - 1][end.column - 1 :]
        is_sole = sum(each.namespace.start > 0 for each in self._survey.bindings_at(name, start.row)) == 1
        if not (value.scope.function and is_sole) or rest.strip() or "#" in self._source(start, end):
            return False
        self._edit(Position(start.row, 1), Position(end.row + 1, 1), "")
        return True

    def _extent(self, value: Value, node: cst.CSTNode | None = None) -> tuple[Position, Position]:
        """A value that a question led to may lie in another function or file, whose positions mean nothing here."""
        if value.scope is self._at.scope:
            return value.place.parsed.extent(node or value.node)
        self._possible = False
        return self._at.place.parsed.extent(self._at.node)

    def _edit(
        self, start: Position, end: Position, code: str, keep_layout: bool = False, closing: bool = False
    ) -> None:
        old, lines = self._source(start, end), self._module.document.lines
        if keep_layout and (breaks := re.findall(r"[ \t]*(?:#[^\n]*)?\n[ \t]*", old)):
            if "#" in old:
                code = "".join(breaks) + code if closing else code + "".join(breaks)
            else:
                code = breaks[-1] + code if closing else code + breaks[0]
        else:
            self.require("#" not in old)
        # The graph does not show a walrus, and an f-string may print its own source.
        self.require(
            not self._has_walrus(start, end)
            and not self._survey.in_f_string(start.row, lines[start.row - 1][: start.column - 1])
        )
        left, right = lines[start.row - 1][: start.column - 1][-1:], lines[end.row - 1][end.column - 1 :][:1]
        if old and _WORD.match(left + (code or right)[:1]):  # `return(a + b).sigmoid().log()`
            code = " " + code
        if old and _WORD.match(code[-1:] + right):
            code += " "
        if old != code:
            self._edits.append(Edit(self._module.document.span(start, end), code))

    def _has_walrus(self, start: Position, end: Position) -> bool:
        return not self._survey.walrus_rows.isdisjoint(range(start.row, end.row + 1))

    def _source(self, start: Position, end: Position) -> str:
        lines = self._module.document.lines[start.row - 1 : end.row]
        lines[-1] = lines[-1][: end.column - 1]
        lines[0] = lines[0][start.column - 1 :]
        return "\n".join(lines)


def _assigned(read: Name) -> Value | None:
    """The variable's value, past the heads of the loops that leave it alone."""
    source = read.target
    while isinstance(source, Choice) and len(source.options) == 1:
        source = source.inputs[0]
    return source


def _needs_parentheses(value: Value, atom: bool) -> bool:
    return isinstance(value.node, _NEVER_BARE) or (atom and not isinstance(value.node, _ATOMS))
