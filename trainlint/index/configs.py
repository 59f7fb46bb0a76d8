"""The values that a project's YAML and JSON files and launch scripts give to an option."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

import yaml

from trainlint.index.uses import NOT_A_LITERAL

_BOOLEANS = {"true": True, "false": False, "null": None, "none": None}


def values_of(option: str, path: str, content: bytes) -> list[object]:
    """By its last name, in whichever section. A flag without a value is `True`."""
    return list(_settings(path, content).get(option, ()))


@lru_cache(maxsize=512)
def _settings(path: str, content: bytes) -> dict[str, list[object]]:
    text, found = content.decode(errors="replace"), defaultdict(list)
    entries = _mapping_entries(text) if path.lower().endswith((".yaml", ".yml", ".json")) else _arguments(text)
    for key, value in dict.fromkeys(entries):
        found[key.rpartition(".")[2].replace("-", "_")].append(_scalar(value))
    return found


def _mapping_entries(text: str) -> list[tuple[str, str]]:
    """From the tokens, so that no alias is expanded and no tag is built. What follows an error is left out."""
    tokens: list[Any] = []
    with suppress(yaml.YAMLError, RecursionError):
        tokens.extend(yaml.scan(text.replace("\t", " "), getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    return [
        (key.value, value.value)
        for key, colon, value in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if isinstance(colon, yaml.ValueToken)
        and isinstance(key, yaml.ScalarToken)
        and isinstance(value, yaml.ScalarToken)
    ]


def _arguments(script: str) -> Iterator[tuple[str, str]]:
    """`--key value`, `--key=value`, `--key`, and Hydra's `key=value`."""
    parts = re.sub(r"(?:^|\s)#.*|\\$|[\"']", "", script, flags=re.MULTILINE).replace("\n", " \0 ").split()
    for part, following in pairwise([*parts, "--"]):
        key, has_value, value = part.lstrip("-+").partition("=")
        if has_value or part.startswith("--"):
            yield key, value if has_value else "true" if following.startswith(("--", "\0")) else following


def _scalar(text: str) -> object:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return NOT_A_LITERAL if "$" in text else _BOOLEANS.get(text.lower(), text)
