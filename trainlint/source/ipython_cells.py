"""What becomes of a notebook's cell: the kernel runs it, or a cell magic writes it to a file or hands it on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from trainlint.source import syntax
from trainlint.source.ipython_lines import STATEMENT_MAGICS, Line, as_python, dedented, text_of, unprompted
from trainlint.source.words import words

_RUN_THEIR_BODY = words("capture wandb").union(STATEMENT_MAGICS)
_FOREIGN = words(
    "! sx system bash sh cmd powershell shell script perl ruby js javascript html HTML svg SVG latex markdown "
    "code_wrap R julia octave sql bigquery cython cuda"
)
_CELL_MAGIC = re.compile(r"%%(?P<name>\w+|!)(?![\w?])\s*(?P<arguments>.*)")
_APPEND = re.compile(r"(?<!\S)(?:-a|--append)(?!\S)")
_INTERPRETER = re.compile(r"%%(?:script\s+(?:\S+\s+)*?(?:\S*/)?)?(?:python|pypy)[\d.]*(?!\S)")


class Code(NamedTuple):
    """The Python in a cell, with one line for each of its rows."""

    lines: Sequence[Line]
    file: str | None = None
    """Where it is written, or empty for a script that runs apart. `None` for what the kernel runs."""
    appends: bool = False


@lru_cache(maxsize=1024)
def code_of(source: str) -> Code:
    """The source has `\\n` line ends."""
    lines = [Line(text) for text in source.split("\n")]
    headers: list[Line] = []
    must_parse = False
    while True:
        lines = dedented(lines)
        if not _first_code(lines)[1].startswith("%%"):
            lines = unprompted(lines)
        row, header = _first_code(lines)  # Colab lets comments stand above a cell magic.
        if not (magic := _CELL_MAGIC.match(header)):
            code = Code([*headers, *as_python(lines)])
            return nothing_of(code) if must_parse and not _parses(code) else code
        name, above, lines = magic["name"], lines[: row + 1], lines[row + 1 :]
        apart = [*(line.replaced("") for line in (*headers, *above)), *lines]
        if name in ("writefile", "file"):
            return _written(apart, magic["arguments"])
        if _INTERPRETER.match(header):
            script = Code(apart, "")
            return nothing_of(script) if "python2" in header and not _parses(script) else script
        if name in _FOREIGN:
            return nothing_of(Code(apart))
        must_parse |= name not in _RUN_THEIR_BODY  # An extension's magic may take any language.
        if name == "timeit" or must_parse:  # An import that a fix added here would not reach the other cells.
            lines = [line._replace(frozen=line.frozen or 0) for line in lines]
        [statement] = as_python(above[-1:])
        headers += [*above[:-1], statement if statement.text != "pass" else statement.replaced("")]


def nothing_of(code: Code) -> Code:
    return Code([line.replaced("") for line in code.lines])


def _first_code(lines: Sequence[Line]) -> tuple[int, str]:
    return next(((row, line.text) for row, line in enumerate(lines) if line.is_code), (0, ""))


def _written(lines: list[Line], arguments: str) -> Code:
    file = _APPEND.sub("", arguments).strip().strip("'\"")
    code = Code(lines, file, appends=_APPEND.search(arguments) is not None)
    suffix = PurePath(file).suffix.lower()
    # The name may be in a variable, or that of a program.
    is_python = suffix == ".py" or ((not suffix or file.endswith("}")) and _parses(code))
    return code if is_python else nothing_of(code)


def _parses(code: Code) -> bool:
    return syntax.parses(text_of(code.lines))
