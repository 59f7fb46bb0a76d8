"""`trainlint explain`."""

import sys
from argparse import Namespace

from trainlint.linting import registry
from trainlint.linting.pages import page
from trainlint.source.errors import UsageError


def run(arguments: Namespace) -> int:
    codes = registry.matching(arguments.rule or "ALL")
    if not codes:
        raise UsageError(f"unknown rule `{arguments.rule}`; `trainlint explain` lists them")
    entries = [registry.entries()[code] for code in codes]
    if len(entries) > 1:
        width = max(len(entry.name) for entry in entries)
        for entry in entries:
            print(f"{entry.code}  {entry.name:<{width}}  {entry.summary}{'' if entry.rule.default else ' (opt-in)'}")
    elif sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(page(entries[0])))
    else:
        print(page(entries[0]), end="")
    return 0
