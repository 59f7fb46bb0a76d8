"""Refuses code that is nested far beyond what people write. LibCST's parser crashes the process on it."""

import ast
import re

from trainlint.source import syntax

MAX_DEPTH = 600
TOO_DEEP = (
    f"the code is nested more than {MAX_DEPTH} levels deep, counting each link of a chain of operators, calls or `elif`"
)
_ONE_LEVEL = re.compile(r"[-+*/%@&|^~<>.(\[{]|\b(?:if|elif|not|and|or|lambda|await|for)\b|[\"']\s+\w{0,2}[\"']")


def is_too_deep(text: str) -> bool:
    if len(text) < MAX_DEPTH or len(_ONE_LEVEL.findall(text)) < MAX_DEPTH:
        return False
    try:
        level: list[ast.AST] = [syntax.parse(text)]
    except (RecursionError, MemoryError):
        return True
    except SyntaxError:  # Syntax that is newer than the interpreter. Count within each statement instead.
        return any(
            len(_ONE_LEVEL.findall(part)) > MAX_DEPTH * 2 for part in re.split(r"\n\s*(?:def |class |\w+ = )|,\s", text)
        )
    for _ in range(MAX_DEPTH):
        if any(_links(node, text) > MAX_DEPTH for node in level):
            return True
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _links(node: ast.AST, text: str) -> int:
    """What `ast` keeps flat and LibCST nests: `a and b and c`, and adjacent strings."""
    if isinstance(node, ast.BoolOp):
        return len(node.values)
    is_long_string = isinstance(node, ast.Constant | ast.JoinedStr) and len(ast.dump(node)) > MAX_DEPTH
    return (
        len(re.findall(r"[\"']\s+\w{0,2}[\"']", ast.get_source_segment(text, node) or "")) // 2 if is_long_string else 0
    )
