"""The rules' pages, made from their docstrings. `python -m trainlint.linting.pages docs/rules` writes them."""

import sys
from pathlib import Path

from trainlint.linting import registry

_DEFAULT = {True: "on", False: "opt-in"}


def page(entry: registry.Entry) -> str:
    status = "on by default" if entry.rule.default else f"opt-in: `--extend-select {entry.code}`"
    return f"# {entry.code} {entry.name}\n\n{entry.rule.severity.capitalize()}, {status}.\n\n{entry.documentation}\n"


def files() -> dict[str, str]:
    entries = registry.entries().values()
    rows = [
        f"| [{entry.code}]({entry.name}.md) | {entry.name} | {_DEFAULT[entry.rule.default]} | {entry.summary} |\n"
        for entry in entries
    ]
    index = "# Rules\n\n| Code | Name | Default | Reports |\n|---|---|---|---|\n" + "".join(rows)
    return {"README.md": index, **{f"{entry.name}.md": page(entry) for entry in entries}}


if __name__ == "__main__":
    for name, content in files().items():
        Path(sys.argv[1], name).write_text(content, encoding="utf-8")
