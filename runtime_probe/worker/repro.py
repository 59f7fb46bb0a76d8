"""Standalone scripts that show a failure. Each needs only torch, and ends in the error that it is about."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Container, Sequence
from functools import cache
from typing import Any

from .scenes import (
    base,
    data,
    free,
    labels,
    loop,
    loss,
    modules,
    order,
    process,
    progress,
    ranks,
    scaling,
    small,
    splits,
    updates,
    wiring,
)
from .slices import assigned, copied

_SCENES = (
    free,
    small,
    base,
    loss,
    loop,
    updates,
    scaling,
    progress,
    process,
    data,
    order,
    modules,
    labels,
    wiring,
    ranks,
    splits,
)
"""Each uses only those before it."""


def stand_ins() -> dict[str, Any]:
    return {name: each for module in _SCENES for name, each in vars(module).items() if not name.startswith("__")}


def script(code: str, ending: Sequence[str], methods: Container[str] | None = None) -> str:
    """The user's code comes first, then what it is run with. Of the classes' methods, only those named are kept."""
    imports, definitions = _sources()
    helpers = (
        definitions if "def sliced(scene)" in code else {name: definitions[name] for name in ("copied", "assigned")}
    )
    code, run = f"{code}\n\n" * bool(code), "\n".join(ending) + "\n"
    used: dict[str, str] = {}
    while needed := (_names("\n".join([code, run, *used.values()])) & helpers.keys()) - used.keys():
        used |= {name: shortened(definitions[name], methods) for name in needed}
    body = code + "".join(f"{used[name]}\n\n\n" for name in definitions if name in used) + run
    opening = sorted({imports[name] for name in _names(body) & imports.keys()})
    return "\n".join(opening) + "\n\n\n" + body


def _names(code: str) -> set[str]:
    return {each.id for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Name)}


def shortened(source: str, methods: Container[str] | None = None) -> str:
    """Without annotations, which a reader of the script has no use for."""
    (tree,) = ast.parse(source).body
    if isinstance(tree, ast.ClassDef) and methods is not None:
        # What the class's own body or its constructor mentions has to exist, even if it never runs.
        setup = [each for each in tree.body if getattr(each, "name", "__init__") == "__init__"]
        mentioned = set(re.findall(r"\w+", "\n".join(map(ast.unparse, setup))))
        tree.body = [
            each
            for each in tree.body
            if each in setup or any(vars(each)["name"] in names for names in (methods, mentioned))
        ]
        tree.body = tree.body or [ast.Pass()]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Name("object")
    return re.sub(r"(?m)^( *[\w.]+): object =", r"\1 =", ast.unparse(tree))


@cache
def _sources() -> tuple[dict[str, str], dict[str, str]]:
    """The scenes' imports and definitions, each by the name that it binds."""
    imports, definitions = {name: f"import {name}" for name in ("math", "operator")}, {}
    for source in (*map(inspect.getsource, _SCENES), inspect.getsource(copied), inspect.getsource(assigned)):
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                definitions[node.name] = ast.unparse(node)
            elif isinstance(node, ast.Import):
                imports |= {each.name.partition(".")[0]: f"import {each.name}" for each in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imports |= {each.name: f"from {node.module} import {each.name}" for each in node.names}
    return imports, definitions
