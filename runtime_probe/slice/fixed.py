"""The value that a fix would put in another's place, so that the fix can be run as it is written."""

from __future__ import annotations

import libcst as cst

from trainlint.api import ExpressionLowering, Fix, Imported, Name, Position, Value, Variables, origin, span_of


def after_fix(value: Value, fix: Fix) -> Value | None:
    span = span_of(value)
    inside = [
        edit
        for edit in fix.edits
        if edit.span[:2] == span[:2] and span.start <= edit.span.start and edit.span.end <= span.end
    ]
    if not inside or not isinstance(value.node, cst.BaseExpression):
        return None
    document = value.scope.module.document
    lines = document.cell_lines(span.cell)
    kept_after = len("\n".join(lines[span.end.row - 1 :])) - span.end.column + 1
    text = "\n".join(document.edited(inside).cell_lines(span.cell))
    node = cst.parse_expression(f"({text[_offset(lines, span.start) : len(text) - kept_after]})")
    lowering = ExpressionLowering(value.scope)
    lowering.place, lowering.variables = value.place, _variables_at(value)
    lowering.add = lambda value: value  # The scope stays as it is.
    return lowering.lower(node)


def _offset(lines: list[str], at: Position) -> int:
    return sum(len(line) + 1 for line in lines[: at.row - 1]) + at.column - 1


def _variables_at(value: Value) -> Variables:
    """A fix repeats only names that hold what they held where they were last read, and may import torch."""
    variables, scope = Variables(), value.scope
    if not scope.module.member("torch"):
        variables.changes["torch"] = Imported(value.node, value.place, "torch", scope.module)
    names = (each for each in scope.values if isinstance(each, Name))
    reads = [(each.order, each.name, each.target or each) for each in names if each.target or origin(each) is each]
    writes = [(order, name, bound) for name, history in scope.bindings.items() for order, bound in history]
    for order, name, bound in sorted([*writes, *reads], key=lambda event: event[0]):
        if order <= value.order:
            variables.changes[name] = bound
    return variables
