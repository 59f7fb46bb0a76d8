"""Edits that get an excerpt as far as its watched expressions. Each one is an assumption of the verdict."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator

from .machine import Unsuitable

_EXITS = (ast.Return, ast.Break, ast.Continue)
_COMPUTING = (ast.Assign, ast.AugAssign, ast.Return, ast.Expr)
_MARKS = ("scene.watch", "scene.keep")
_WRAPPERS = ("few", "often", "scene.batches", "small", "some", "one_by_one", "repeats", "weightless", "unread")
Branch = ast.If | ast.IfExp


class Excerpt:
    def __init__(self, code: str) -> None:
        self._read(code)
        self.assumptions: list[str] = []
        self.is_faithful = True
        """False once an edit may have hidden the failure."""

    def _read(self, code: str) -> None:
        self.code, self._tree = code, ast.parse(code)
        self._parents = {child: node for node in ast.walk(self._tree) for child in ast.iter_child_nodes(node)}

    def _ancestry(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        while node in self._parents:
            yield node, (node := self._parents[node])

    def cut(self, line: int, lacks_a_member: bool) -> bool:
        """Makes the result of a statement that raised a free value, computed from the same variables."""
        for node in ast.walk(self._tree):
            if isinstance(node, _COMPUTING) and node.lineno == line and node.value:
                text = ast.unparse(node.value)
                is_for_effect = isinstance(node, ast.Expr) and not lacks_a_member
                if is_for_effect or text.startswith(("scene.", "free(")):
                    return False
                assumption = f"`{readable(node.value)}` is free, as it does not run on the stand-ins"
                label = ast.Call(ast.Name("free"), [ast.Constant(re.sub(r"\s", "", readable(node.value)))], [])
                node.value = ast.Call(label, list(_variables(node.value)), [])
                self.is_faithful = False
                self._edited(assumption)
                return True
        return False

    def obstacle(self, watched: str, lines: set[int]) -> tuple[Branch, bool] | None:
        """The test that kept the run from the watched expression, and the answer that leads there."""
        calls = (each for each in ast.walk(self._tree) if isinstance(each, ast.Call) and each.args)
        sites = (each for each in calls if ast.unparse(each).startswith(f"scene.watch({watched!r},"))
        return next(filter(None, (self._obstacle(site, lines) for site in sites)), None)

    def _obstacle(self, site: ast.AST, lines: set[int]) -> tuple[Branch, bool] | None:
        for node, parent in self._ancestry(site):
            if isinstance(parent, ast.IfExp) and node is not parent.test and parent.lineno in lines:
                if not isinstance(parent.test, ast.Constant):
                    return parent, node is parent.body
            if not isinstance(node, ast.stmt):
                continue
            if node.lineno in lines:
                return None
            is_body = node in getattr(parent, "body", ())
            block = getattr(parent, "body" if is_body else "orelse")
            if earlier := [each for each in block[: block.index(node)] if each.lineno in lines]:
                exits = (each for each in ast.walk(earlier[-1]) if isinstance(each, _EXITS) and each.lineno in lines)
                branches = (
                    (up, down not in up.body)
                    for each in exits
                    for down, up in self._ancestry(each)
                    if isinstance(up, ast.If)
                )
                return next(branches, None)
            if isinstance(parent, ast.If) and parent.lineno in lines:
                return parent, is_body
            if isinstance(parent, ast.FunctionDef):
                uses = (each for each in ast.walk(self._tree) if isinstance(each, ast.Name) and each.id == parent.name)
                return next(filter(None, (self._obstacle(use, lines) for use in uses)), None)
        return None

    def force(self, branch: Branch, answer: bool) -> bool:
        """A test that is written twice gets one answer."""
        text = ast.unparse(branch.test)
        if isinstance(branch.test, ast.Constant) or "scene.watch" in text:
            return False
        shown = readable(branch.test)
        if self._counts_turns(branch.test):
            raise Unsuitable(f"it depends on when `{shown}` holds, which no run on the stand-ins showed")
        for node in ast.walk(self._tree):
            if isinstance(node, Branch) and ast.unparse(node.test) == text:
                node.test = ast.Constant(answer)
        self.is_faithful &= "%" not in text
        self._edited(f"`{shown}` is {str(answer).lower()}")
        return True

    def _counts_turns(self, test: ast.expr) -> bool:
        """Such as `epoch == 49`, which holds once and must not be made to hold always."""
        changing = (each.target for each in ast.walk(self._tree) if isinstance(each, ast.For | ast.AugAssign))
        counters = {ast.unparse(part) for each in changing for part in getattr(each, "elts", [each])}
        parts = list(ast.walk(test))
        is_a_choice = any(isinstance(each, ast.Mod) or isinstance(getattr(each, "value", None), str) for each in parts)
        compared = (side for each in parts if isinstance(each, ast.Compare) for side in ast.walk(each))
        return not is_a_choice and any(ast.unparse(each) in counters for each in compared)

    def statement_at(self, line: int) -> str:
        found = (each for each in ast.walk(self._tree) if isinstance(each, ast.stmt) and each.lineno == line)
        return next((f"`{readable(each)}`" for each in found), "the code")

    def _edited(self, assumption: str) -> None:
        self.assumptions += [assumption] * (assumption not in self.assumptions)
        self._read(ast.unparse(self._tree) + "\n")


def _variables(node: ast.AST) -> Iterator[ast.expr]:
    """With what is watched and the attributes of `self`, and without those that a comprehension binds."""
    is_a_member = isinstance(node, ast.Attribute) and re.fullmatch(
        r"(?:self|scene(?:\.module)?)\.\w+", ast.unparse(node)
    )
    if isinstance(node, ast.expr) and (is_a_member or isinstance(node, ast.Name) or _is_mark(node)):
        yield node
    elif not isinstance(node, ast.Lambda):
        clauses = getattr(node, "generators", None)
        for child in [clauses[0].iter] if clauses else ast.iter_child_nodes(node):
            yield from _variables(child)


def _is_mark(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in _MARKS


def readable(node: ast.AST) -> str:
    """As the user wrote it, as far as that can be had back."""

    class Unmarked(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            if ast.unparse(node.func) == "times":
                return ast.BinOp(self.visit(node.args[0]), ast.Mult(), self.visit(node.args[1]))
            is_added = _is_mark(node) or ast.unparse(node.func) in _WRAPPERS
            return self.visit(node.args[-1]) if is_added else self.generic_visit(node)

    text = ast.unparse(Unmarked().visit(copy.deepcopy(node))).partition("\n")[0]
    text = text.replace("scene.module.", "self.").replace("scene.", "")
    return text if len(text) <= 60 else text[:57] + "..."
