"""Notes which way each test of an excerpt went, and finds those that a real run could answer otherwise."""

from __future__ import annotations

import ast
from collections.abc import Iterator

HOOK = "__answered__"
_OPEN_SOURCES = ("free", "counted", "enumerate", "itertools.count", "scene.module", "scene.rank")
_BRANCHES = (ast.If, ast.IfExp)


def instrumented(code: str) -> ast.Module:
    """Each test goes through the hook, with its text. Lines keep their numbers."""
    tree = ast.parse(code)
    for node, text in [(each, ast.unparse(each.test)) for each in ast.walk(tree) if isinstance(each, _BRANCHES)]:
        hooked = ast.Call(ast.Name(HOOK, ast.Load()), [ast.Constant(text), node.test], [])
        node.test = ast.copy_location(hooked, node.test)
    return ast.fix_missing_locations(tree)


def open_tests(code: str) -> list[ast.expr]:
    """Those that read a free value, a count of turns or a name, none of which is here what it is in a real run."""
    tree = ast.parse(code)
    flows = list(_flows(tree))
    unknown = {*_OPEN_SOURCES, *(ast.unparse(each.target) for each in ast.walk(tree) if type(each) is ast.AugAssign)}
    while more := {name for name, value in flows if name not in unknown and unknown & set(_reads(value))}:
        unknown |= more
    tests = {ast.unparse(each.test): each.test for each in ast.walk(tree) if isinstance(each, _BRANCHES)}
    return [test for test in tests.values() if unknown & set(_reads(test)) or _holds_text(test)]


def _holds_text(test: ast.expr) -> bool:
    return any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in ast.walk(test))


def _reads(node: ast.AST) -> Iterator[str]:
    """A short run shows every answer of a remainder."""
    if isinstance(node, ast.Name | ast.Attribute):
        yield ast.unparse(node)
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)):
        for child in ast.iter_child_nodes(node):
            yield from _reads(child)


def _flows(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Each variable or function, with an expression that it may get its value from."""
    functions = {each.name: each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)}
    for name, function in functions.items():
        yield from ((name, each.value) for each in ast.walk(function) if isinstance(each, ast.Return) and each.value)
        defaults = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
        yield from ((parameter.arg, value) for parameter, value in defaults)
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[target, *_], value=value) | ast.For(target=target, iter=value):
                stored = (each for each in ast.walk(target) if isinstance(getattr(each, "ctx", None), ast.Store))
                yield from ((ast.unparse(each), value) for each in stored)
            case ast.Call(func=ast.Name(id=name)) if name in functions:
                yield from zip((each.arg for each in functions[name].args.args), node.args, strict=False)
                yield from ((each.arg, each.value) for each in node.keywords if each.arg)
