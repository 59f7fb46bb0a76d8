"""Text searches that spare a rule the definitions in which it cannot find anything.

They only save time. `TRAINLINT_NO_TRIGGERS=1` switches them off, and the findings must stay the same.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache

from trainlint.graph.definitions import DefinitionFilter, Module
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, Call, Name, spelling

_ALIAS_AFTER = re.compile(r"\w* as (\w+)")
_ALIAS_BEFORE = re.compile(
    r"""(?:^(\w+)|^\ {4}([A-Z_]+)|self\.(\w+)) [ ]*(?::[^=\n]+)?=(?!=) | register_buffer\(\s*["'](\w+)""",
    re.MULTILINE | re.VERBOSE,
)
_WRAPS = re.compile(r"(?:Sequential|partial|tensor|Buffer|register_buffer|float|finfo|full)\(|= ?\(")
"""An object that is merely built with something does not become another name for it."""
_ALIAS_REACH = 400


@cache
def triggers_enabled() -> bool:
    return not os.environ.get("TRAINLINT_NO_TRIGGERS")


@lru_cache(maxsize=4096)
def _word(word: str) -> re.Pattern[str]:
    # The literal comes first, as that lets the regex engine skip ahead.
    return re.compile(rf"{word}\b(?<!\w{word})")


def _function(word: str) -> str:
    """The word as a function of a tensor library, not as prose, a variable or a logger's method."""
    not_ours = "".join(rf"(?<!\b{owner}\.{word})" for owner in ("self", "math", "np", "logger", "wandb", "super\\(\\)"))
    as_member, as_name = rf"(?<=\.{word}){not_ours}_?\b", rf"(?<![\w.]{word})(?<!def {word})(?=_?\(| as \w)"
    return rf"{word}(?:{as_member}|{as_name}|(?<== {word})$|(?<=={word})$)"


_compiled = lru_cache(maxsize=2048)(re.compile)


class Trigger:
    """Holds where any of its patterns occurs, and every trigger that it `needs` holds in the same definition."""

    def __init__(
        self, *patterns: str | re.Pattern[str], names: tuple[str, ...] = (), needs: tuple[Trigger, ...] = ()
    ) -> None:
        self._patterns = [_compiled(pattern) if isinstance(pattern, str) else pattern for pattern in patterns]
        self._names = names
        self._needs = needs

    @staticmethod
    def words(*names: str) -> Trigger:
        return Trigger(*map(_word, names), names=names)

    @staticmethod
    @lru_cache(maxsize=256)
    def functions(*names: str) -> Trigger:
        """Each also stands for its in-place form."""
        patterns = [re.compile(_function(name), re.MULTILINE) for name in names]
        return Trigger(*patterns, names=(*names, *(name + "_" for name in names)))

    def __or__(self, other: Trigger) -> Trigger:
        return Trigger(*self._patterns, *other._patterns, names=(*self._names, *other._names))

    def __and__(self, other: Trigger) -> Trigger:
        return Trigger(*self._patterns, names=self._names, needs=(*self._needs, other))

    def occurs_in(self, text: str) -> bool:
        holds = any(pattern.search(text) for pattern in self._patterns) and all(
            each.occurs_in(text) for each in self._needs
        )
        return holds or not triggers_enabled()

    def scopes(self, module: Module, only: DefinitionFilter | None = None) -> Iterator[Scope]:
        """Those that hold the trigger, or a name that the file gives to something with the trigger in it."""
        trigger = self._with_aliases(module)
        return module.scopes(trigger.occurs_in, only) if trigger else iter(())

    def calls(self, module: Module, any_callee: bool = False, only: DefinitionFilter | None = None) -> Iterator[Call]:
        """The calls that may be of one of the trigger's words."""
        trigger = self._with_aliases(module)
        takes_all = any_callee or not triggers_enabled()
        for scope in self.scopes(module, only):
            for value in scope.values:
                if type(value) is Call and trigger and (takes_all or trigger._may_name(value)):
                    yield value

    def _may_name(self, call: Call) -> bool:
        callee = call.function
        is_local = not isinstance(callee, Name | Attribute) or callee.target is not None
        return is_local or spelling(callee) in self._names

    def _with_aliases(self, module: Module) -> Trigger | None:
        found = _occurrences(module.document.text)
        present = [pattern for pattern in self._patterns if found[pattern] is not None]
        if not present:
            return None if triggers_enabled() else self
        aliases = {name for pattern in present for name in found[pattern] or ()}
        return Trigger(*present, *map(_word, aliases), names=(*self._names, *aliases), needs=self._needs)


class _Occurrences(dict[re.Pattern[str], set[str] | None]):
    """For each pattern that occurs in a text, the names that are given to it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __missing__(self, pattern: re.Pattern[str]) -> set[str] | None:
        matches = list(pattern.finditer(self._text))
        self[pattern] = {name for match in matches for name in _aliases(match)} if matches else None
        return self[pattern]


_occurrences = lru_cache(maxsize=8)(_Occurrences)


def _aliases(match: re.Match[str]) -> Iterator[str]:
    """`import log as ln`, `self.act = nn.Sigmoid()`, `NEG = -1e9`, a buffer."""
    text, at = match.string, match.start()
    if renamed := _ALIAS_AFTER.match(text, at):
        yield renamed[1]
    line_start = text.rfind("\n", 0, at) + 1
    is_continued = text[max(0, line_start - 2)] in "(,["
    for assignment in _ALIAS_BEFORE.finditer(text, max(0, at - _ALIAS_REACH) if is_continued else line_start, at):
        between = text[assignment.start() : at]
        is_argument = "(" in between and not _WRAPS.search(between)
        is_open = between.count("(") + between.count("[") > between.count(")") + between.count("]")
        if not is_argument and ("\n" not in between or is_open):
            yield next(filter(None, assignment.groups()))
