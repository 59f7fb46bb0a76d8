"""The settings that hold for a file: which rules run, in which precisions, and what is left out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trainlint.findings.finding import UNREADABLE
from trainlint.library.precision import Precision
from trainlint.linting import registry
from trainlint.source.globs import Globs


class Selection(NamedTuple):
    """The selectors of one configuration file, or of the command line."""

    select: tuple[str, ...] | None = None
    extend: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Settings:
    folder: str
    selections: tuple[Selection, ...] = ()
    per_file_ignores: tuple[tuple[Globs, tuple[str, ...]], ...] = ()
    exclude: tuple[Globs, ...] = ()
    precisions: tuple[Precision, ...] = ()
    """Without any, those in use are inferred."""
    baseline: str | None = None
    unsafe_fixes: bool = False

    def codes(self, path: str) -> list[str]:
        return sorted(self._selected.difference(*map(registry.matching, self._ignored_in(path))))

    @cached_property
    def _selected(self) -> set[str]:
        """Later selections override earlier ones; within one, the more specific selector wins."""
        enabled = {code for code, entry in registry.entries().items() if entry.rule.default}
        for select, extend, ignore in self.selections:
            if select is not None:
                enabled &= {UNREADABLE}
            steps = [(selector, True) for selector in (*(select or ()), *extend)] + [(each, False) for each in ignore]
            for selector, wanted in sorted(steps, key=lambda step: _specificity(step[0])):
                enabled = (enabled.union if wanted else enabled.difference)(registry.matching(selector))
        return enabled

    @cached_property
    def exclusion(self) -> list[tuple[str, list[str]]]:
        return [(globs.folder, globs.patterns) for globs in self.exclude if globs.patterns]

    def excludes(self, path: str) -> bool:
        return any(globs.verdict(path) for globs in self.exclude)

    def _ignored_in(self, path: str) -> list[str]:
        return [selector for globs, selectors in self.per_file_ignores if globs.verdict(path) for selector in selectors]

    def cache_key(self, path: str) -> str:
        """All that bears on a file's findings."""
        return repr(
            (
                [tuple(each) for each in self.selections],
                self._ignored_in(path),
                [each.value for each in self.precisions],
                self.exclusion,
            )
        )


def _specificity(selector: str) -> int:
    return 0 if selector == "ALL" else len(selector) if selector.upper().startswith("TRN") else len("TRN000")
