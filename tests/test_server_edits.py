"""The server keeps much from one keystroke to the next. After any edits it must still agree with a fresh `check`."""

import ast
import random

import pytest
from lsp_client import PULL, Client, places, span
from snippets import SNIPPETS

EDITS = 6
SEVERAL_FILES = [each for each in SNIPPETS if len(each.files) > 1 and all(name.endswith(".py") for name in each.files)]


@pytest.fixture(scope="module")
def client():
    with Client(PULL) as connected:
        yield connected


def edited(text, generator):
    """With a line deleted, doubled, dedented, or followed by an empty one or a finding."""
    lines = text.splitlines(keepends=True)
    row = generator.randrange(len(lines))
    line = lines[row]
    indent = line[: len(line) - len(line.lstrip(" "))]
    lines[row] = generator.choice(
        ["", line * 2, line.removeprefix("    "), line + "\n", f"{line}{indent}y = x.sigmoid().log()\n"]
    )
    try:
        ast.parse("".join(lines))
    except SyntaxError:
        return edited(text, generator)
    return "".join(lines) or text


@pytest.mark.parametrize("snippet", SEVERAL_FILES, ids=lambda each: each.folder)
def test_diagnostics_after_edits_are_those_of_a_fresh_check(project, client, snippet):
    generator, texts = random.Random(snippet.folder), dict(snippet.files)
    paths = {name: project.write(name, text.encode()) for name, text in texts.items()}
    client.changed_on_disk(project.root / "pyproject.toml")
    uris = {name: client.open(path) for name, path in paths.items()}
    for _ in range(EDITS):
        name = generator.choice(sorted(texts))
        whole = span(0, 0, texts[name].count("\n"), 0)
        texts[name] = edited(generator.choice([texts[name], snippet.files[name]]), generator)
        client.edit(uris[name], whole, texts[name])
        shown = [(each, row + 1, code) for each, uri in uris.items() for code, row in places(client.pull(uri))]
        project.write(name, texts[name].encode())
        client.save(uris[name])
        assert sorted(shown) == sorted(project.places("--no-cache"))
    for uri in uris.values():
        client.close(uri)
