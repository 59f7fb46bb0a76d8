"""The patterns of an ignore file, matched as git matches them.

Git tests each name on the way down by itself. Libraries let a folder's pattern match what lies below the folder too,
which goes wrong as soon as a `!` pattern is involved.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<folders> (?<![^/]) \*\*+ / )
      | (?P<everything> (?<![^/]) \*\*+ \Z )
      | (?P<star> \*+ )
      | \[ (?: (?P<negated> [!^] ) | (?![!^]) )
           (?P<members> (?: \] | (?!\]) ) (?: \[:[a-z]*:\] | \\. | [^\\\]] )* ) \]
      | \\? (?P<literal> . )""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(r"\[:(?P<name>[a-z]*):\]|\\?(?P<first>.)(?:-\\?(?P<last>.))?", re.DOTALL)
_NAMED_SETS = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\0-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_NOTHING = "(?!)"
"""What a malformed pattern matches."""


class _Pattern(NamedTuple):
    regex: re.Pattern[str]
    folders_only: bool
    is_negated: bool


class Ignores:
    """A list of patterns, relative to a folder. The last one that matches decides."""

    def __init__(self, folder: str, patterns: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        self._lines = [line for line in patterns if line and not line.startswith("#")]

    @cached_property
    def _last_first(self) -> list[_Pattern]:
        return [_compiled(line) for line in reversed(self._lines)]

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True where a pattern matches the path itself, False where a `!` pattern does, else `None`."""
        if not (self._lines and path.startswith(self._prefix)):
            return None
        relative = path.removeprefix(self._prefix).replace(os.sep, "/")
        usable = (each for each in self._last_first if is_folder or not each.folders_only)
        return next((not each.is_negated for each in usable if each.regex.fullmatch(relative)), None)


def _compiled(line: str) -> _Pattern:
    line = "".join(re.findall(r" *(?:\\.?|[^ ])", line, re.DOTALL))  # Less its unescaped trailing spaces.
    body = line.removeprefix("!").removesuffix("/")
    anywhere = "" if "/" in body else "(?:.*/)?"
    regex = anywhere + "".join(map(_translated, _TOKEN.finditer(body.removeprefix("/"))))
    if not body.endswith("/**"):
        regex += "(?<!/)"  # No name is empty.
    return _Pattern(re.compile(regex, re.DOTALL), line.endswith("/"), line.startswith("!"))


def _translated(token: re.Match[str]) -> str:
    if token["members"]:
        return _character_set(token["members"], bool(token["negated"]))
    if token["literal"]:
        return {"?": "[^/]", "[": _NOTHING, "\\": _NOTHING}.get(token[0], re.escape(token["literal"]))
    return "(?:.*/)?" if token["folders"] else ".*" if token["everything"] else "[^/]*"


def _character_set(members: str, is_negated: bool) -> str:
    ranges = ""
    for member in _MEMBER.finditer(members):
        if first := member["first"]:
            ranges += f"{re.escape(first)}-{re.escape(max(first, member['last'] or first))}"
        elif member["name"] in _NAMED_SETS:
            ranges += _NAMED_SETS[member["name"]]
        else:
            return _NOTHING
    return f"(?!/)[{'^' * is_negated}{ranges}]"
