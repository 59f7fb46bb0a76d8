"""Sends whatever could build something of a size that the source names through a helper that keeps it small."""

from __future__ import annotations

import ast

from trainlint.api import words

from .plan import LIBRARY

_GIVEN_A_SIZE = words(
    "zeros ones empty full eye Tensor FloatTensor new new_zeros new_ones new_empty new_full repeat repeat_interleave "
    "tile expand broadcast_to resize resize_ rand randn randint randperm multinomial BatchSampler "
    "random random_sample sample choice choices permutation integers bytes randbytes getrandbits urandom token_bytes "
    "randbits spawn generate_state uniform normal standard_normal multivariate_normal lognormal beta binomial poisson "
    "exponential standard_exponential gamma standard_gamma dirichlet laplace logistic gumbel geometric triangular "
    "chisquare standard_t standard_cauchy rayleigh pareto weibull zipf ljust rjust center zfill to_bytes"
)
"""Functions and methods of tensors, arrays, generators and strings."""
_SEQUENCES = ("counted", "count", "cycle", "repeat")
_LAZY = ("few", "enumerate", "zip", "reversed", "len")


def bound_sizes(tree: ast.FunctionDef) -> None:
    _Bounder(tree).visit(tree)


class _Bounder(ast.NodeTransformer):
    def __init__(self, tree: ast.AST) -> None:
        self._not_called: set[ast.AST] = {each.value for each in ast.walk(tree) if isinstance(each, ast.Attribute)}
        """Such as the first `random` of `numpy.random.random`."""
        self._never_built: set[ast.AST] = set()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = (
            node.func.attr
            if isinstance(node.func, ast.Attribute) and ast.unparse(node.func).startswith(LIBRARY)
            else None
        )
        if name in ("few", "len") or (name in _LAZY and node in self._never_built):
            self._never_built.update(node.args)
        if name in _SEQUENCES and not any(isinstance(each, ast.Call) for each in ast.walk(node.func)):
            node.args = list(map(self.visit, node.args))
            return node if node in self._never_built else _helper("some", node)
        if name == "isinstance":
            self._not_called.update(ast.walk(node.args[-1]))
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node in self._not_called or not isinstance(node.ctx, ast.Load):
            return node
        if ast.unparse(node.value) == f"{LIBRARY}.torch.nn":
            return _helper("weightless", node)
        return _helper("small", node) if node.attr in _GIVEN_A_SIZE else node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self._never_built.add(node.iter)
        self.generic_visit(node)
        node.iter = _helper("one_by_one", node.iter)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _helper("times", node.left, node.right) if _may_repeat(node.op, node.left, node.right) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if _may_repeat(node.op, node.target, node.value):
            node.value = _helper("repeats", ast.parse(ast.unparse(node.target), mode="eval").body, node.value)
        return node


def _may_repeat(operator: ast.operator, *operands: ast.expr) -> bool:
    """Whether it can be `[0] * n`."""
    numbers = [type(each.value) for each in operands if isinstance(each, ast.Constant)]
    return isinstance(operator, ast.Mult) and float not in numbers and numbers != [int, int]


def _helper(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(LIBRARY, ast.Load()), name, ast.Load()), list(arguments), [])
