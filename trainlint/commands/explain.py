"""`trainlint explain`."""

import re
import sys
from argparse import Namespace
from importlib.resources import files

from trainlint.linting import registry
from trainlint.linting.pages import page
from trainlint.source.errors import UsageError


def run(arguments: Namespace) -> int:
    entries = [registry.entries()[code] for code in registry.matching(arguments.rule or "ALL")]
    events = _event_pages()
    if len(entries) > 1:
        width = max(len(entry.name) for entry in entries)
        for entry in entries:
            print(f"{entry.code}  {entry.name:<{width}}  {entry.summary}{'' if entry.rule.default else ' (opt-in)'}")
        if not arguments.rule:
            print(f"Events of `trainlint trace`: {', '.join(events)}", file=sys.stderr)
    elif pages := [*map(page, entries), *filter(None, [events.get(arguments.rule)])]:
        _show("\n".join(pages))
    else:
        raise UsageError(f"unknown rule or event `{arguments.rule}`; `trainlint explain` lists them")
    return 0


def _event_pages() -> dict[str, str]:
    text = files("trainlint.runtime_probe.trace").joinpath("events.md").read_text(encoding="utf-8")
    sections = re.findall(r"(?ms)^## `([\w-]+)`\n(.*?)(?=^## |\Z)", text)
    return {kind: f"# `{kind}`\n\nAn event of `trainlint trace`.\n{body.rstrip()}\n" for kind, body in sections}


def _show(markdown: str) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(markdown))
    else:
        print(markdown, end="")
