"""Puts the pruned units into one function, in which every name that is not the probe's is a free value."""

from __future__ import annotations

import ast
import keyword
import sys
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any

from ..program import CannotSlice
from .bounding import bound_sizes
from .influence import Influence
from .omissions import doubts_about_libraries, unread_calls
from .plan import LIBRARY, SCENE, Plan
from .pruning import Pruning
from .rewriting import written
from .transcription import Transcription
from .units import Unit

MAX_LINES = 250


def excerpt(plan: Plan) -> dict[str, Any]:
    """What the worker gets: a function `sliced` of the scene, which returns the functions to run."""
    transcription = Transcription(plan)
    influence = Influence(transcription.casting, plan.follows_data)
    transcription.casting.unread = unread_calls(plan, influence)
    pruning, every = Pruning(influence, plan.follows_data), transcription.casting.units
    trees = {unit: written(unit, influence, pruning) for unit in every if unit in pruning.running}
    trees = {unit: tree for unit, tree in trees.items() if tree.body}
    entries = [unit.identifier for unit in transcription.entries if unit in trees]
    for tree in trees.values():
        bound_sizes(tree)
    provided = {each.attr for tree in trees.values() for each in ast.walk(tree) if _is_provided(each)}  # type: ignore[attr-defined]
    functions = {unit.identifier for unit in trees}
    outer = {unit: _maybe_unset(tree.body, _parameters(tree)) - functions for unit, tree in trees.items()}
    own = {
        unit: unit.locals | _variables(tree, ast.Store) if unit.scope.function else set()
        for unit, tree in trees.items()
    }
    shared = {name for unit in trees for name in outer[unit] - own[unit]}
    renamer = _Renamer(trees, every, provided | {"scene", "free"})
    body = [f"import {name}" for name in sorted(provided) if name in (*sys.stdlib_module_names, "torch", "numpy")]
    body += _freed(sorted(shared), renamer)
    for unit, tree in reversed(trees.items()):
        assigned = [] if unit.scope.function else sorted(map(renamer.new, _variables(tree, ast.Store) & shared))
        opening = [
            *_freed(sorted(outer[unit] & own[unit]), renamer),
            *[f"nonlocal {', '.join(assigned)}"] * bool(assigned),
        ]
        renamer.visit(tree).body[:0] = ast.parse("\n".join(opening)).body
        body += ["", *ast.unparse(ast.fix_missing_locations(tree)).splitlines()]
    body += ["", f"return [{', '.join(map(renamer.new, entries))}]"]
    if len(body) > MAX_LINES:
        raise CannotSlice(f"the finding depends on more than {MAX_LINES} lines")
    return {
        "code": "def sliced(scene):\n" + "".join(f"    {line}".rstrip() + "\n" for line in body),
        "scene": plan.scene,
        "watched": list(plan.watched),
        "inputs": [],
        "doubts": doubts_about_libraries(plan, influence) | dict(plan.doubts),
        "has_unseen_readers": plan.has_unseen_readers,
        "assumptions": [*plan.assumptions, *["what happens every n turns happens every few"] * ("often" in provided)],
    }


def _parameters(tree: ast.FunctionDef) -> set[str]:
    return {each.arg for each in ast.walk(tree.args) if isinstance(each, ast.arg)}


def _is_provided(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == LIBRARY


def _variables(node: ast.AST, use: type[ast.expr_context] = ast.expr_context) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use))
    return {each.id for each in names} - {SCENE, LIBRARY}


def _maybe_unset(block: Sequence[ast.stmt], assigned: set[str]) -> set[str]:
    """The variables that may be read before they are assigned."""
    found = set()
    for statement in block:
        heads = [each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt)]
        use = ast.expr_context if isinstance(statement, ast.AugAssign) else ast.Load
        found |= {name for each in heads for name in _reads(each, use)} - assigned
        stored = {
            name
            for each in heads
            if each is not getattr(statement, "value", None)
            for name in _variables(each, ast.Store)
        }
        if isinstance(statement, ast.Assign):
            assigned = assigned | stored
        inside = assigned | (_variables(statement.target) if isinstance(statement, ast.For) else set())
        found |= {name for part in ("body", "orelse") for name in _maybe_unset(getattr(statement, part, ()), inside)}
    return found


def _reads(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """Less the variables that a comprehension or a lambda binds for itself."""
    if isinstance(node, ast.Name):
        return _variables(node, use)
    clauses = getattr(node, "generators", [])
    own = {name for each in clauses for name in _variables(each.target)}
    own |= {each.arg for each in node.args.args} if isinstance(node, ast.Lambda) else set()
    outside = _reads(clauses[0].iter, use) if clauses else set()
    return {name for child in ast.iter_child_nodes(node) for name in _reads(child, use)} - own | outside


def _freed(names: Sequence[str], renamer: _Renamer) -> list[str]:
    labels = " ".join(renamer.label(name) for name in names)
    return [f"{', '.join(map(renamer.new, names))} = free({labels!r})"] if names else []


class _Renamer(ast.NodeTransformer):
    """A name of the user's never means one of the probe's, however they spell it."""

    def __init__(self, trees: Mapping[Unit, ast.FunctionDef], every: Sequence[Unit], reserved: set[str]) -> None:
        used = {name for tree in trees.values() for name in (*_variables(tree), *_parameters(tree))}
        self._labels = {unit.identifier: unit.name for unit in every if unit in trees or unit.identifier in used}
        self._names = {SCENE: "scene"}
        taken = used | reserved
        for name in (*sorted(used & reserved), *self._labels):
            spellings = chain([self.label(name)], (f"{self.label(name)}_{number}" for number in count(2)))
            fresh = next(each for each in spellings if each not in taken and not keyword.iskeyword(each))
            self._names[name] = fresh
            taken.add(fresh)

    def label(self, name: str) -> str:
        return self._labels.get(name, name)

    def new(self, name: str) -> str:
        return self._names.get(name, name)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name = self.new(node.name)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id in self._labels:
            for each in node.keywords:
                each.arg = each.arg and self.new(each.arg)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.Name(node.attr, node.ctx) if _is_provided(node) else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self.new(node.id), node.ctx)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(self.new(node.arg))
