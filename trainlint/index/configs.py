"""What a project's YAML and JSON files and launch scripts set. Nothing in them is run, expanded or built."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from string import Template
from typing import Any

import yaml

from trainlint.index.settings import Setting
from trainlint.index.uses import NOT_A_LITERAL
from trainlint.source.spans import Position, Span

MAX_NESTING, MAX_VARIABLE = 100, 2000
_BOOLEANS = {"true": True, "false": False, "null": None, "none": None}
_LINE = re.compile(r"(?:\\\n|.)+")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)


@lru_cache(maxsize=512)
def settings_in(path: str, content: bytes) -> list[Setting]:
    text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))
    return list((_entries if path.lower().endswith((".yaml", ".yml", ".json")) else _arguments)(path, text))


def _entries(path: str, text: str) -> Iterator[Setting]:
    """From the parser's events, so that no alias is expanded. What follows an error is left out."""
    levels: list[list[Any] | None] = []
    """For each open mapping, its key if that waits for a value. `None` for a sequence."""
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text.replace("\t", " "), getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            level = levels[-1] if levels else None
            if isinstance(event, yaml.CollectionStartEvent):
                if len(levels) == MAX_NESTING:
                    return
                levels.append([] if isinstance(event, yaml.MappingStartEvent) else None)
            elif isinstance(event, yaml.CollectionEndEvent):
                levels.pop()
                ((levels and levels[-1]) or []).clear()
            elif isinstance(event, yaml.NodeEvent) and level is not None:
                if not level:
                    level.append(event)
                    continue
                if isinstance(event, yaml.ScalarEvent) and event.value:
                    keys = tuple(getattr(each[0], "value", "") for each in levels if each)
                    marks: list[Any] = [level[0].start_mark, event.end_mark]
                    start, end = (Position(each.line + 1, each.column + 1) for each in marks)
                    yield Setting(keys, _scalar(event.value), Span(path, None, start, end))
                level.clear()


def _arguments(path: str, script: str) -> Iterator[Setting]:
    """`--key value`, `--key=value`, `--key`, and Hydra's `key=value`. The script's own variables are filled in."""
    variables: dict[str, str] = {}
    row = 1
    for before, line in pairwise([None, *_LINE.finditer(script)]):
        assert line
        row += script.count("\n", before.start() if before else 0, line.start())
        with suppress(ValueError):  # A quote that is not closed.
            written = shlex.split(line[0].replace("\\\n", " "), comments=True)
            filled = [Template(each).safe_substitute(variables)[:MAX_VARIABLE] for each in written]
            for assigned in filter(None, map(_ASSIGNMENT.fullmatch, filled[filled[:1] == ["export"] :][:1])):
                earlier = variables.get(assigned[1], "") * bool(assigned[2])
                variables[assigned[1]] = (earlier + assigned[3])[:MAX_VARIABLE]
            command = tuple(word for each in filled for word in each.split())
            for word, following in pairwise([*command, "--"]):
                key, has_value, value = word.lstrip("-+").partition("=")
                if key and (has_value or word.startswith("--")):
                    value = value if has_value else "true" if following.startswith("--") else following
                    keys = tuple(key.split("."))
                    yield Setting(keys, _scalar(value), _span_of(word, line[0], path, row), command)


def _span_of(word: str, line: str, path: str, row: int) -> Span:
    """A word that comes from a variable is put at the start of its command."""
    found = re.search(rf"(?<![\w-]){re.escape(word.partition('=')[0])}(?![\w-])", line)
    start, end = found.span() if found else (0, len(line.partition("\n")[0]))
    row, margin = row + line.count("\n", 0, start), line.rfind("\n", 0, start)
    return Span(path, None, Position(row, start - margin), Position(row, end - margin))


def _scalar(text: str) -> object:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return NOT_A_LITERAL if "$" in text else _BOOLEANS.get(text.lower(), text)
