"""Text searches that spare a rule the definitions in which it cannot find anything.

They only save time. `TRAINLINT_NO_TRIGGERS=1` switches them off, and the findings must stay the same.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from trainlint.analysis.definitions import Module
from trainlint.analysis.scope import Scope
from trainlint.analysis.values import Attribute, Call, Name, spelling

_ALIAS_AFTER = re.compile(r"\w* as (\w+)")
_ALIAS_BEFORE = re.compile(
    r"""^(?:(\w+)|\ {4}([A-Z_]+)|[ \t]+self\.(\w+)) [ ]*(?::[^=\n]+)?=(?!=) | register_buffer\(\s*["'](\w+)""",
    re.MULTILINE | re.VERBOSE,
)
_ALIAS_REACH = 400


def _enabled() -> bool:
    return not os.environ.get("TRAINLINT_NO_TRIGGERS")


@lru_cache(maxsize=4096)
def _word(word: str) -> re.Pattern[str]:
    # The literal comes first, as that lets the regex engine skip ahead.
    return re.compile(rf"{word}\b(?<!\w{word})")


def _function(word: str) -> str:
    """The word as a function of a tensor library, not as prose, a variable or a logger's method."""
    not_ours = "".join(rf"(?<!\b{owner}\.{word})" for owner in ("self", "math", "np", "logger", "wandb"))
    return rf"{word}\b(?:(?<=\.{word}){not_ours}|(?<![\w.]{word})(?<!def {word})(?=\(| as \w)|(?<== {word})$)"


class Trigger:
    def __init__(self, *patterns: str | re.Pattern[str], names: tuple[str, ...] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._names = names

    @staticmethod
    def words(*names: str) -> Trigger:
        return Trigger(*map(_word, names), names=names)

    @staticmethod
    @lru_cache(maxsize=256)
    def functions(*names: str) -> Trigger:
        return Trigger(*(re.compile(_function(name), re.MULTILINE) for name in names), names=names)

    def __or__(self, other: Trigger) -> Trigger:
        return Trigger(*self._patterns, *other._patterns, names=(*self._names, *other._names))

    def occurs_in(self, text: str) -> bool:
        return not _enabled() or any(pattern.search(text) for pattern in self._patterns)

    def scopes(self, module: Module) -> Iterator[Scope]:
        """Those that hold the trigger, or a name that the file gives to something with the trigger in it."""
        return module.scopes(self._with_aliases(module).occurs_in)

    def calls(self, module: Module, any_callee: bool = False) -> Iterator[Call]:
        """The calls that may be of one of the trigger's words."""
        trigger = self._with_aliases(module)
        for scope in module.scopes(trigger.occurs_in):
            for value in scope.values:
                if type(value) is Call and (any_callee or not _enabled() or trigger._may_name(value)):
                    yield value

    def _may_name(self, call: Call) -> bool:
        callee = call.function
        is_local = not isinstance(callee, Name | Attribute) or callee.target is not None
        return is_local or spelling(callee) in self._names

    def _with_aliases(self, module: Module) -> Trigger:
        answers = module.project.answers
        key = (module, *self._patterns)
        if key not in answers:
            text = module.document.text
            present = [pattern for pattern in self._patterns if pattern.search(text)]
            aliases = {name for pattern in present for match in pattern.finditer(text) for name in _aliases(match)}
            answers[key] = Trigger(*present, *map(_word, aliases), names=(*self._names, *aliases))
        found: Trigger = answers[key]
        return found


def _aliases(match: re.Match[str]) -> Iterator[str]:
    """`import log as ln`, `self.act = nn.Sigmoid()`, `NEG = -1e9`, a buffer."""
    text, at = match.string, match.start()
    if renamed := _ALIAS_AFTER.match(text, at):
        yield renamed[1]
    for assignment in _ALIAS_BEFORE.finditer(text, max(0, at - _ALIAS_REACH), at):
        between = text[assignment.start() : at]
        if "\n" not in between or between.count("(") + between.count("[") > between.count(")") + between.count("]"):
            yield next(filter(None, assignment.groups()))
