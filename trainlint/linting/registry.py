"""The rules, known by their file names alone, so that a cached run imports none of them."""

from __future__ import annotations

import importlib
import inspect
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainlint.findings.rule import Rule

PACKAGE = "trainlint.rules"


@dataclass(frozen=True)
class Entry:
    code: str
    name: str
    group: str
    module: str

    @cached_property
    def rule(self) -> Rule:
        found: Rule = importlib.import_module(self.module).check
        return found

    @property
    def documentation(self) -> str:
        """Markdown, whose first line is a summary."""
        return inspect.getdoc(importlib.import_module(self.module)) or ""

    @property
    def summary(self) -> str:
        return self.documentation.partition("\n")[0]


def rules_folder() -> Path:
    return Path(importlib.import_module(PACKAGE).__path__[0])


@cache
def entries() -> dict[str, Entry]:
    """By code, in order."""
    found = {}
    for path in sorted(rules_folder().glob("*/trn*.py"), key=lambda path: path.name):
        code, name = re.split("_", path.stem, maxsplit=1)
        group = path.parent.name
        found[code.upper()] = Entry(code.upper(), name.replace("_", "-"), group, f"{PACKAGE}.{group}.{path.stem}")
    return found


def matching(selector: str) -> list[str]:
    """The codes that a code, a prefix, a name or `ALL` stands for."""
    prefix = "TRN" if selector == "ALL" else selector.upper()
    by_code = prefix.startswith("TRN")
    return [
        code for code, entry in entries().items() if entry.name == selector or (by_code and code.startswith(prefix))
    ]
