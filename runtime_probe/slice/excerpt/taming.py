"""Makes copied statements fit to run among free values: every loop ends, and no error is hidden."""

from __future__ import annotations

import ast

from ..program import CannotSlice
from .plan import LIBRARY, SCENE

_KEPT = (ast.Assign, ast.AugAssign, ast.Expr, ast.If, ast.With, ast.Return, ast.Break, ast.Continue)


def tamed(statement: ast.stmt) -> list[ast.stmt]:
    for clause in ast.walk(statement):
        if isinstance(clause, ast.comprehension):
            _lenient(clause.target)
        match clause:
            case ast.Compare(left=ast.BinOp(op=ast.Mod()) as remainder, comparators=[ast.Constant(value=0)]):
                remainder.right = _helper("often", remainder.right)
    return _statement(statement)


def _statement(statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name(id=same)) if name == same:
            return []  # What is left of `x = x.to(device)`.
        case ast.Assign() if not isinstance(statement.value, ast.Tuple):
            statement.targets = list(map(_lenient, statement.targets))
        case ast.AnnAssign(value=value):
            return [ast.Assign([statement.target], value, lineno=0)] if value else []
        case ast.If(test=ast.Constant(value=True)):
            return _block(statement.body)
        case ast.If():
            statement.body, statement.orelse = _block(statement.body) or [ast.Pass()], _block(statement.orelse)
        case ast.Delete(targets=[ast.Subscript()]):
            return [statement]
        case ast.Match() if SCENE in ast.unparse(statement):
            raise CannotSlice("the probe does not run `match` statements")
        case ast.With():
            statement.body = _block(statement.body) or [ast.Pass()]
        case ast.For():
            return [_loop(_lenient(statement.target), statement.iter, _block(statement.body))]
        case ast.While():
            turns = ast.parse(f"{LIBRARY}.itertools.count()", mode="eval").body
            leave = [ast.If(ast.UnaryOp(ast.Not(), statement.test), [ast.Break()], [])]
            head = [] if isinstance(statement.test, ast.Constant) and statement.test.value else leave
            return [_loop(ast.Name("_", ast.Store()), turns, [*head, *_block(statement.body)])]
        case _ if hasattr(statement, "finalbody"):
            return _block([line for part in ("body", "orelse", "finalbody") for line in getattr(statement, part)])
    return [statement] if isinstance(statement, _KEPT) else []


def _block(statements: list[ast.stmt]) -> list[ast.stmt]:
    return [line for statement in statements for line in _statement(statement)]


def _loop(variable: ast.expr, items: ast.expr, body: list[ast.stmt]) -> ast.For:
    return ast.For(variable, _helper("few", items), body or [ast.Pass()], [], lineno=0)


def _helper(name: str, argument: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(LIBRARY, ast.Load()), name, ast.Load()), [argument], [])


def _lenient(target: ast.expr) -> ast.expr:
    """A free value does not know into how many parts it is unpacked."""
    if isinstance(target, ast.Tuple | ast.List):
        target.elts = list(map(_lenient, target.elts))
        if not any(isinstance(each, ast.Starred) for each in target.elts):
            target.elts.append(ast.Starred(ast.Name("_", ast.Store()), ast.Store()))
    return target
