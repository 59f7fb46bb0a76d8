"""The running interpreter's parser, which is several times faster than LibCST's."""

import ast
import warnings


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Invalid escapes are another linter's business.
        return ast.parse(text)


def first_error_row(text: str) -> int | None:
    try:
        parse(text)
    except SyntaxError as error:
        return error.lineno
    except (ValueError, RecursionError, MemoryError):
        return 1
    return None
