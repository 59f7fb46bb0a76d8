"""Builds fixes. An edit covers exactly one LibCST node, less the parts of it that are kept."""

from __future__ import annotations

import re

import libcst as cst

from trainlint.analysis.definitions import Module
from trainlint.analysis.operations import operation_at
from trainlint.analysis.origin import api
from trainlint.analysis.values import (
    Attribute,
    AttributeStore,
    Call,
    Constant,
    Defined,
    Imported,
    Name,
    Opaque,
    Operator,
    Value,
)
from trainlint.findings import Edit, Fix, Position, Span

_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.Integer, cst.Float)


def span_of(value: Value, node: cst.CSTNode | None = None) -> Span:
    """Of the value, or of another node in the same statement."""
    return value.scope.module.document.span(*value.place.parsed.extent(node or value.node))


class Rewrite:
    """Collects the edits of one fix. Where one would lose a comment or change a meaning, there is no fix."""

    def __init__(self, at: Value) -> None:
        self._at = at
        self._module: Module = at.scope.module
        self._edits: list[Edit] = []
        self._possible = at.place.parsed.is_faithful(at.node)

    def fix(self, message: str, safe: bool) -> Fix | None:
        return Fix(message, safe, tuple(dict.fromkeys(self._edits))) if self._possible else None

    def name(self, dotted: str) -> str:
        """How to write `torch.nn.functional.logsigmoid` here. Adds an import where none serves."""
        spelled = [
            name + dotted.removeprefix(imported)
            for name, imported in self._visible_imports()
            if dotted == imported or dotted.startswith(imported + ".")
        ]
        if spelled:
            return min(spelled, key=len)
        package = dotted.partition(".")[0]
        imports = [value for value in self._module.import_scope.values if value.place.region is None]
        anchor = next((value for value in imports if "__future__" not in getattr(value, "dotted", "__future__")), None)
        if anchor is None or self._is_local(package) or self._module.member(package) or not self._comes_first(anchor):
            self._possible = False
        else:
            self.insert_before(anchor, f"import {package}")
        return dotted

    def _comes_first(self, value: Value) -> bool:
        return value.place.parsed.extent(value.node) < self._at.place.parsed.extent(self._at.node)

    def _visible_imports(self) -> list[tuple[str, str]]:
        scope = self._at.scope
        found = [
            (name, value.dotted)
            for name, ((order, value), *others) in scope.bindings.items()
            if isinstance(value, Imported) and not others and order <= self._at.order and value.place.region is None
        ]
        for name, ((_, value), *_) in self._module.import_scope.bindings.items():
            imported = self._module.member(name) if getattr(value, "dotted", "").startswith("torch") else None
            is_there = value.place.region is None and (scope.function is not None or self._comes_first(value))
            if isinstance(imported, Imported) and is_there and not self._is_local(name):
                found.append((name, api(imported) or ""))
        return found

    def _is_local(self, name: str) -> bool:
        scope = self._at.scope
        while name not in scope.bindings and scope.outer:
            scope = scope.outer
        return name in scope.bindings

    def text(self, value: Value, atom: bool = False) -> str:
        """The value's source, to be evaluated again at the fixed line. An `atom` can take a suffix."""
        self._possible &= self.can_repeat(value) and value.place.parsed.is_faithful(value.node)
        text = self._source(*value.place.parsed.extent(value.node))
        needs_parentheses = isinstance(value.node, cst.Tuple | cst.NamedExpr) or (
            atom and not isinstance(value.node, _ATOMS)
        )
        return f"({text})" if needs_parentheses else text

    def can_repeat(self, value: Value) -> bool:
        """Whether the expression has no effects and its variables hold the same at the fixed line."""
        scope = self._at.scope
        if value.scope is not scope or isinstance(value, Call | Opaque | Defined):
            return False
        if isinstance(value, Name):
            is_bound = value.target is None or value.target.order <= self._at.order
            return is_bound and not scope.rebinds(value.name, value, self._at) and self._dominates(value)
        if isinstance(value, Attribute):
            key = f"{getattr(value.base, 'name', '')}.{value.name}"
            return not scope.rebinds(key, value, self._at) and self.can_repeat(value.base)
        is_plain = isinstance(value, Constant) or not (isinstance(value, Operator) and value.name == "comprehension")
        return is_plain and all(map(self.can_repeat, value.inputs))

    def _dominates(self, read: Name) -> bool:
        """Whether the variable is surely assigned at the fixed line, and in the same turn of any loop."""
        here = list(self._at.regions())
        source = read.target if read.target and read.order > self._at.order else read
        binding = [region for region in source.regions() if region.kind != "with"]
        loops_only_here = [region for region in here if region.kind == "loop" and region not in binding]
        reassigned = len(read.scope.bindings.get(read.name, ())) > 1
        return all(region in here for region in binding) and not (loops_only_here and reassigned)

    def replace(self, value: Value, code: str, node: cst.CSTNode | None = None) -> None:
        self._edit(*value.place.parsed.extent(node or value.node), code)

    def wrap(self, value: Value, kept: Value, before: str, after: str, atom: bool = False) -> None:
        """Replaces the value by `kept` between two texts. Where `kept` lies inside the value, it is not touched."""
        self._possible &= not (
            isinstance(kept, Opaque) and kept not in kept.scope.values
        )  # It has no source of its own.
        outer, inner = value.place.parsed.extent(value.node), kept.place.parsed.extent(kept.node)
        if kept.scope is not value.scope or not (outer[0] <= inner[0] and inner[1] <= outer[1]):
            self._possible &= _can_move(kept, value)
            self.replace(value, before + self.text(kept, atom) + after)
            return
        if atom and not isinstance(kept.node, _ATOMS):
            before, after = before + "(", ")" + after
        self._edit(outer[0], inner[0], before, keep_layout=before.endswith("("))
        self._edit(inner[1], outer[1], after, keep_layout=after.startswith(")"), closing=True)

    def insert_before(self, value: Value, line: str) -> None:
        """A new statement above the one that holds the value."""
        start, _ = value.place.parsed.extent(value.place.statement)
        indent = self._module.document.lines[start.row - 1][: start.column - 1]
        self._possible &= not indent.strip(" \t") and value.place.parsed.is_faithful(value.node)
        self._edit(start, start, f"{line}\n{indent}")

    def insert_after(self, value: Value, line: str) -> None:
        """A new statement below the one that holds the value."""
        start, end = value.place.parsed.extent(value.place.statement)
        lines = self._module.document.lines
        indent, rest = lines[start.row - 1][: start.column - 1], lines[end.row - 1][end.column - 1 :]
        self._possible &= not indent.strip(" \t") and rest.lstrip()[:1] in ("", "#")
        at = Position(end.row, len(lines[end.row - 1]) + 1)
        self._edit(at, at, f"\n{indent}{line}")

    def add_keyword(self, call: Call, keyword: str, code: str) -> None:
        node = cst.ensure_type(call.node, cst.Call)
        if given := call.keywords.get(keyword):
            self.replace(given, code)
            return
        _, end = call.place.parsed.extent(node)
        closing = Position(end.row, end.column - 1)
        if not node.args:
            self._edit(closing, closing, f"{keyword}={code}")
            return
        last = node.args[-1]
        self._possible &= not (isinstance(last.value, cst.GeneratorExp) and not last.value.lpar)
        start, after = call.place.parsed.extent(last)
        row = self._module.document.lines[closing.row - 1]
        if isinstance(last.comma, cst.Comma) and not row[: closing.column - 1].strip():
            indent = re.split(r"\S", self._module.document.lines[start.row - 1])[0]
            self._edit(Position(closing.row, 1), Position(closing.row, 1), f"{indent}{keyword}={code},\n")
        else:
            self._edit(after, after, f", {keyword}={code}")

    def drop_if_unread(self, value: Value) -> None:
        """Removes `name = value` where the fixed line was its only reader and it has a line to itself."""
        statement = value.place.statement
        if not (isinstance(statement, cst.Assign) and statement.value is value.node and len(statement.targets) == 1):
            return
        name, function = statement.targets[0].target, value.scope.function
        if not isinstance(name, cst.Name) or function is None or value.place.region != self._at.place.region:
            return
        start, end = value.place.parsed.extent(statement)
        lines = self._module.document.lines
        alone = not (lines[start.row - 1][: start.column - 1] + lines[end.row - 1][end.column - 1 :]).strip()
        mentions = len(re.findall(rf"\b{name.value}\b", function.piece.text))
        indents = {re.split(r"\S", lines[row - 1])[0] for row in (start.row, end.row + 1) if row <= len(lines)}
        if alone and mentions == 2 and len(indents) == 1 and "#" not in self._source(start, end):
            self._edit(Position(start.row, 1), Position(end.row + 1, 1), "")

    def _edit(
        self, start: Position, end: Position, code: str, keep_layout: bool = False, closing: bool = False
    ) -> None:
        old = self._source(start, end)
        if keep_layout and (breaks := re.findall(r"[ \t]*(?:#[^\n]*)?\n[ \t]*", old)):
            if "#" in old:
                code = "".join(breaks) + code if closing else code + "".join(breaks)
            else:
                code = breaks[-1] + code if closing else code + breaks[0]
        elif "#" in old:
            self._possible = False
        if old != code:
            self._edits.append(Edit(self._module.document.span(start, end), code))

    def _source(self, start: Position, end: Position) -> str:
        lines = self._module.document.lines[start.row - 1 : end.row]
        lines[-1] = lines[-1][: end.column - 1]
        lines[0] = lines[0][start.column - 1 :]
        return "\n".join(lines)


def _can_move(value: Value, to: Value) -> bool:
    """Whether a computation on the value gives the same, gradients included, when it is done later."""
    blocks, later_blocks = ([region for region in each.regions() if region.kind == "with"] for each in (value, to))
    text = value.scope.function.piece.text if value.scope.function else value.scope.module.document.text
    if blocks != later_blocks or re.search(
        r"grad\(|register_hook", text.replace("no_grad(", "").replace("zero_grad(", "")
    ):
        return False
    return not any(map(_may_change_a_tensor, value.scope.values[value.order + 1 : to.order]))


def _may_change_a_tensor(step: Value) -> bool:
    found = operation_at(step)
    if found is None:
        return isinstance(step, Call | AttributeStore)
    return found.in_place or "inplace" in found.operands or "out" in found.operands
