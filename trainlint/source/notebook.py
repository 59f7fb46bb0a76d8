"""The Jupyter file format."""

import json
import re
from collections.abc import Iterator, Mapping

from trainlint.source.errors import Unreadable

_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def code_cells(text: str) -> list[tuple[int, str]]:
    """The number and source of each Python cell."""
    try:
        content = json.loads(text)
        metadata = content.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get("language")
        if language and "python" not in language.lower():
            return []
        cells = enumerate(content["cells"], 1)
        return [(number, "".join(cell["source"])) for number, cell in cells if cell["cell_type"] == "code"]
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"the notebook is not valid JSON: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise Unreadable("the file is JSON, but not a notebook in format 4") from error


def with_sources(text: str, sources: Mapping[int | None, str]) -> str:
    """The notebook with new sources for the numbered cells. Every other byte stays."""
    cells = _member(text, text.index("{"), "cells")[0]
    for number, (cell, _) in reversed(list(enumerate(_children(text, cells), 1))):
        if number in sources:
            start, end = _member(text, cell, "source")
            text = text[:start] + _rewritten(text[start:end], sources[number], text.isascii()) + text[end:]
    return text


def _rewritten(old: str, source: str, ascii_only: bool) -> str:
    if "".join(json.loads(old)) == source:
        return old
    items = list(_children(old, 0)) if old.startswith("[") else []
    if not items:
        return json.dumps(source, ensure_ascii=ascii_only)
    spelling = {json.loads(old[start:end]): old[start:end] for start, end in items}
    opening, closing = old[: items[0][0]], old[items[-1][1] :]
    separator = old[items[0][1] : items[1][0]] if len(items) > 1 else "," + opening[1:]
    lines = re.findall(r"[^\n]*\n|[^\n]+", source)
    written = (spelling.get(line) or json.dumps(line, ensure_ascii=ascii_only) for line in lines)
    return opening + separator.join(written) + closing


def _children(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """The extent of each item of a JSON array, or of each key and value of an object."""
    end = opening + 1
    while (gap := _SEPARATORS.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), end


def _member(text: str, opening: int, key: str) -> tuple[int, int]:
    children = list(_children(text, opening))
    keys = [json.loads(text[start:end]) for start, end in children[::2]]
    return dict(zip(keys, children[1::2], strict=True))[key]
