"""What a piece of code calls, reads, stores and imports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

LARGE_NUMBER, TINY_NUMBER, INFINITY = "<large number>", "<tiny number>", "<infinity>"
DIVISION, HALF_POWER, LATE_SLICE, CONTAINER = "<division>", "<half power>", "<late slice>", "<container>"
LOOP, DEFINITION, PARAMETER, NEAR_ONE = "<loop>", "<definition>", "<parameter>", "<near one>"
NEGATIVE_NUMBER, COMPREHENSION, LISTED_SET = "<negative number>", "<comprehension>", "<listed set>"
GENERATOR, CHANGED_PARAMETER = "<generator>", "<changed parameter>"
"""Traits of code that has no word of its own. They stand among the words."""
RESULT_OF = "result of "
"""Before the name of a function, among the sources."""
NOT_A_LITERAL: Any = ...


class Site(NamedTuple):
    """One way in which a piece calls something."""

    path: str
    """The dotted name of the callee. It starts with a dot where an expression comes first, as in `f(x).log`."""
    positional: int
    keywords: tuple[str | None, ...]
    is_discarded: bool


@dataclass(eq=False, slots=True)
class Uses:
    """A large project has tens of thousands of these, so what is seldom searched is a tuple."""

    words: Set[str]
    """Names, attributes, keywords, short strings and traits."""
    attributes: Set[str]
    """Those of the words that follow a dot, and the strings that `getattr` may take for one."""
    calls: Mapping[str, tuple[Site, ...]]
    """By the callee's last name."""
    reads: tuple[str, ...]
    """The dotted names that are read and not called."""
    assigns: tuple[str, ...]
    binds: tuple[str, ...]
    """The variables that it assigns, imports, defines or changes."""
    overwrites: tuple[str, ...]
    """The variables of which it assigns an item."""
    stores: tuple[str, ...]
    """The attributes that it assigns."""
    sources: tuple[tuple[str, str], ...]
    """A variable or `.attribute`, with a word for which it may be another name, as in `self.act = nn.Sigmoid()`."""
    imports: tuple[tuple[str, str], ...]
    """A name or `*`, with the dotted name that it is imported from."""
    options: Mapping[str, tuple[object, ...]]
    """The default and the choices of each of its `add_argument` calls."""
    globals: tuple[str, ...]

    @staticmethod
    def of_all(several: Sequence[Uses]) -> Uses:
        joined: dict[str, Any] = {
            field.name: tuple({item for each in several for item in getattr(each, field.name)})
            for field in fields(Uses)
        }
        calls: dict[str, tuple[Site, ...]] = {}
        for name, sites in (pair for each in several for pair in each.calls.items()):
            calls[name] = tuple({*calls.get(name, ()), *sites})
        options = {name: values for each in several for name, values in each.options.items()}
        joined.update(words=set(joined["words"]), attributes=set(joined["attributes"]), calls=calls, options=options)
        return Uses(**joined)

    def mentions(self, wanted: Iterable[str]) -> bool:
        return not self.words.isdisjoint(wanted)

    def calls_any(self, wanted: Iterable[str]) -> bool:
        return not self.calls.keys().isdisjoint(wanted)

    def passes(self, keyword: str) -> bool:
        return keyword in self.words and any(
            keyword in site.keywords for sites in self.calls.values() for site in sites
        )

    @property
    def paths(self) -> set[str]:
        return {*self.reads, *(site.path for sites in self.calls.values() for site in sites)}

    @property
    def outer_paths(self) -> list[str]:
        """The dotted names that start with something other than a parameter, `self`, or an expression."""
        inner = {name for name, word in self.sources if word == PARAMETER} | {"", "self"}
        return sorted(path for path in self.paths if path in self.calls or path.partition(".")[0] not in inner)
