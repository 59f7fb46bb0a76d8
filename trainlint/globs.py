"""Patterns in the syntax of `.gitignore`, matched as git matches them.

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
    has_a_name: bool


class Globs:
    """A list of patterns, relative to a folder. The last one that matches decides."""

    def __init__(self, folder: str, patterns: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        self._lines = [line for line in patterns if line and not line.startswith("#")]

    @cached_property
    def _last_first(self) -> list[_Pattern]:
        return [_compiled(line) for line in reversed(self._lines)]

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True where a pattern matches the path itself, False where a `!` pattern does, else `None`."""
        matches = self._last_match([relative], is_folder) if (relative := self._relative(path)) else []
        return not self._last_first[matches[0]].is_negated if matches else None

    def cover(self, path: str, is_folder: bool = False) -> bool:
        """By the path or the nearest folder above it that a pattern matches. Here `folder/**` matches the folder.

        Unlike in git, a later `!` pattern that names a folder brings back all that lies below it.
        """
        relative, matches = self._relative(path), []
        while relative:
            matches += self._last_match([relative, relative + "/"] if is_folder else [relative], is_folder)
            relative, is_folder = relative.rpartition("/")[0], True
        later = (self._last_first[index] for index in matches if index < matches[0])
        is_brought_back = any(each.is_negated and each.has_a_name for each in later)
        return bool(matches) and not (self._last_first[matches[0]].is_negated or is_brought_back)

    def _relative(self, path: str) -> str:
        """Empty where no pattern can match."""
        return (
            path.removeprefix(self._prefix).replace(os.sep, "/")
            if self._lines and path.startswith(self._prefix)
            else ""
        )

    def _last_match(self, spellings: list[str], is_folder: bool) -> list[int]:
        """Its place in `_last_first`, if there is one."""
        usable = ((index, each) for index, each in enumerate(self._last_first) if is_folder or not each.folders_only)
        return next(([index] for index, each in usable if any(map(each.regex.fullmatch, spellings))), [])


def _compiled(line: str) -> _Pattern:
    line = "".join(re.findall(r" *(?:\\.?|[^ ])", line, re.DOTALL))  # Less its unescaped trailing spaces.
    body = line.removeprefix("!").removesuffix("/")
    anywhere = "" if "/" in body else "(?:.*/)?"
    regex = anywhere + "".join(map(_translated, _TOKEN.finditer(body.removeprefix("/"))))
    if not body.endswith("/**"):
        regex += "(?<!/)"  # No name is empty.
    return _Pattern(re.compile(regex, re.DOTALL), line.endswith("/"), line.startswith("!"), bool(body.strip("*/")))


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
