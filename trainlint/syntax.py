"""The running interpreter's parser, which is several times faster than LibCST's."""

import ast
import warnings
from functools import lru_cache


@lru_cache(maxsize=1)
def parse(text: str) -> ast.Module:
    """A file with a finding is asked for again, and no caller changes the tree."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Invalid escapes are another linter's business.
        return ast.parse(text)


def parses(text: str) -> bool:
    try:
        parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
