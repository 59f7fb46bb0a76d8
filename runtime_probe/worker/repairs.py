"""Edits that get an excerpt as far as its watched expressions. Each one is an assumption of the verdict."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

_EXITS = (ast.Return, ast.Break, ast.Continue)
_COMPUTING = (ast.Assign, ast.AugAssign, ast.Return, ast.Expr)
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
                if is_for_effect or "scene.watch" in text or text.startswith(("scene.", "free(")):
                    return False
                label = ast.Call(ast.Name("free"), [ast.Constant(re.sub(r"\s", "", text)[:60])], [])
                node.value = ast.Call(label, list(_variables(node.value)), [])
                self.is_faithful = False
                self._edited(f"`{_short(text)}` is free, as it does not run on the stand-ins")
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
        for node in ast.walk(self._tree):
            if isinstance(node, Branch) and ast.unparse(node.test) == text:
                node.test = ast.Constant(answer)
        self.is_faithful &= "%" not in text
        self._edited(f"`{_short(text)}` is {str(answer).lower()}")
        return True

    def _edited(self, assumption: str) -> None:
        self.assumptions += [assumption] * (assumption not in self.assumptions)
        self._read(ast.unparse(self._tree) + "\n")


def _variables(node: ast.AST) -> Iterator[ast.expr]:
    """With the attributes of `self` and of the scene, and without those that a comprehension binds."""
    is_a_member = isinstance(node, ast.Attribute) and re.fullmatch(
        r"(?:self|scene(?:\.module)?)\.\w+", ast.unparse(node)
    )
    if isinstance(node, ast.Name | ast.Attribute) and (is_a_member or isinstance(node, ast.Name)):
        yield node
    elif not isinstance(node, ast.Lambda):
        clauses = getattr(node, "generators", None)
        for child in [clauses[0].iter] if clauses else ast.iter_child_nodes(node):
            yield from _variables(child)


def _short(text: str) -> str:
    text = text.replace("scene.", "")
    return text if len(text) <= 60 else text[:57] + "..."
