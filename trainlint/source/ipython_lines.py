"""Turns the lines that IPython accepts into Python, row for row, and keeps track of their columns."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trainlint.source import syntax
from trainlint.source.words import words

STATEMENT_MAGICS = {
    "time": "",
    "timeit": "nrpv",
    "prun": "DlsT",
    "debug": "b",
    "memit": "rti",
    "lprun": "fmDTu",
    "mprun": "fT",
    "snakeviz": "f",
}
"""Those that run the rest of their line, each with the letters of its options that take a value."""
_AUTOMAGICS = words(
    "alias autoreload automagic bookmark cat cd clear colors conda config copy cp dirs echo edit env hist history less "
    "ll load load_ext ls lsmagic mamba man matplotlib micromamba mkdir more mv pdb pdef pdoc pfile pinfo pinfo2 pip "
    "popd precision psearch psource pushd pwd pycat pylab reload_ext rerun reset reset_selective rm rmdir run save sc "
    "set_env store sx system tensorboard unalias unload_ext uv who who_ls whos xdel xmode"
).union(STATEMENT_MAGICS)

_ESCAPES = tuple("%!?,;/")
_MAGIC = re.compile(r"%{0,2}(\w+)(?:\s+|$)")
_COMMAND = re.compile(r"(\w+)\s+(?!(?:if|in|is|and|or|not)\b)(?:[\w'\"~$!]|[-./%](?!=))")
_IPYTHON_PROMPT = re.compile(r"(?:\[nav\]|\[ins\])? ?In \[\d+\]: ")
_PROMPT = re.compile(rf"{_IPYTHON_PROMPT.pattern}|\s*(?:\.{{3,}}:|>>>|\.\.\.)[ \t]?")
_TOKEN = re.compile(
    r"""\#.* | \\\n
      | (?P<long>'''|\"\"\") [^\\]*? (?:\\[\s\S] [^\\]*?)*? (?:(?P=long)|\Z)
      | (?P<short>['"]) [^\\\n]*? (?:\\[\s\S] [^\\\n]*?)*? (?P=short)
      | [-+*/%@&|^<>=!:]= | [\n=()\[\]{}] | (?<=[\w*\]]) \?\?? (?=[ \t]*$)""",
    re.VERBOSE | re.MULTILINE,
)
_NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_ASSIGNED_ESCAPE = re.compile(r"(?:[ \t]|\\\n)*(?=!|%\w)")


class Line(NamedTuple):
    """One row of a cell, as Python."""

    text: str
    shift: int = 0
    """What to add to a column of the text to get the user's."""
    frozen: float | None = None
    """How many of the user's first characters an edit must leave alone. Where this is set, it must keep to the row."""

    @property
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t"))]

    @property
    def is_code(self) -> bool:
        return self.text.lstrip()[:1] not in ("", "#")

    def without(self, start: int, end: int) -> Line:
        """Less a stretch that only whitespace precedes."""
        if start == end:
            return self
        frozen = max(self.frozen or 0, self.shift + end)
        return Line(self.text[:start] + self.text[end:], self.shift + end - start, frozen)

    def replaced(self, text: str) -> Line:
        return Line(text, self.shift, float("inf"))


def text_of(lines: Sequence[Line]) -> str:
    return "\n".join(line.text for line in lines)


def dedented(lines: Sequence[Line]) -> list[Line]:
    """Less the indentation of the first line of code."""
    margin = next((line.indent for line in lines if line.is_code), "")
    return [line.without(0, len(margin)) if line.text.startswith(margin) else line for line in lines]


def unprompted(lines: Sequence[Line]) -> list[Line]:
    """Less the prompts of a pasted session. In a cell that is code as it stands, they are a docstring's."""
    # `In [1]: x` would pass for an annotation.
    is_pasted = any(_IPYTHON_PROMPT.match(line.text) for line in lines) or (
        any(line.text.lstrip().startswith((">>>", "...:")) for line in lines)
        and not syntax.parses(text_of(as_python(lines)))
    )
    if not is_pasted:
        return list(lines)
    return dedented([line.without(0, found.end()) if (found := _PROMPT.match(line.text)) else line for line in lines])


def as_python(lines: Sequence[Line]) -> list[Line]:
    """A magic that runs a statement gives way to it. Other magics, shell commands and help do nothing."""
    python = list(lines)
    text, offset, row = text_of(lines), 0, 0
    while row < len(python):
        rows = _rewrite_statement(python, row, text, offset)
        offset += sum(len(line.text) + 1 for line in lines[row : row + rows])
        row += rows
    return python


def _rewrite_statement(lines: list[Line], row: int, text: str, offset: int) -> int:
    """Counts the rows of the statement, which starts at `offset` in the text."""
    code = lines[row].text.strip()
    command = _COMMAND.match(code)
    if code.startswith(_ESCAPES) or (command and command[1] in _AUTOMAGICS and not syntax.parses(code)):
        return _rewrite_escape(lines, row, len(lines[row].indent), is_assigned=False)

    def rows_before(at: int) -> int:
        return text.count("\n", offset, at)

    may_assign = True
    for token in _outer_tokens(text, offset):
        if token[0] == "\n":
            return rows_before(token.end())
        if token[0].startswith("?"):
            rows = rows_before(token.end()) + 1
            _replace(lines, row, row + rows, lines[row].indent + "pass")
            return rows
        if token[0] == "=" and may_assign:
            if gap := _ASSIGNED_ESCAPE.match(text, token.end()):
                above, column = rows_before(gap.end()), gap.end() - text.rfind("\n", 0, gap.end()) - 1
                return above + _rewrite_escape(lines, row + above, column, is_assigned=True)
            may_assign = False
    return len(lines) - row


def _outer_tokens(text: str, offset: int) -> Iterator[re.Match[str]]:
    """Those outside brackets."""
    depth = 0
    for token in _TOKEN.finditer(text, offset):
        depth = max(0, depth + _NESTING.get(token[0], 0))
        if not depth:
            yield token


def _rewrite_escape(lines: list[Line], row: int, column: int, is_assigned: bool) -> int:
    """Counts the rows of the magic or shell command. Only a backslash continues one."""
    end = next((at + 1 for at in range(row, len(lines)) if not lines[at].text.endswith("\\")), len(lines))
    first = lines[row]
    magic = _MAGIC.match(first.text, column)
    if magic and magic[1] in STATEMENT_MAGICS:
        start = _after_options(first.text, magic.end(), STATEMENT_MAGICS[magic[1]])
        inner = as_python([first.without(0, start), *lines[row + 1 : end]])
        # Only `%time` hands on the value of its statement.
        before = first.text[:column] + ("...;" if is_assigned and magic[1] != "time" else "")
        width = inner[0].shift - first.shift
        if is_assigned:
            inner[0] = Line(before.ljust(width) + inner[0].text, first.shift, inner[0].frozen)
        else:
            inner[0] = Line(before + inner[0].text, inner[0].shift - column, inner[0].frozen)
        if syntax.parses("if 1:\n " + ("_ = " if is_assigned else "") + text_of(inner)[column:]):
            lines[row:end] = inner
            return end - row
    _replace(lines, row, end, first.text[:column] + ("get_ipython()" if is_assigned else "pass"))
    return end - row


def _after_options(text: str, start: int, with_value: str) -> int:
    """`-n 3`, `-n3` and `--name`."""
    valued = rf"-[a-zA-Z]*?[{with_value}]\s*\S+|--breakpoint\s+\S+|" if with_value else ""
    flag = r"--[\w-]*(?:=\S+)?" + (r"|-[a-zA-Z]+" if with_value else "")
    options = re.compile(rf"(?:(?:{valued}{flag})(?:\s+|$))*").match(text, start)
    return options.end() if options else start


def _replace(lines: list[Line], row: int, end: int, text: str) -> None:
    lines[row:end] = [lines[row].replaced(text), *(line.replaced("") for line in lines[row + 1 : end])]
