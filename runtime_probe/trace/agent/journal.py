"""For `--twice`: writes each value's digest and ancestry to disk, where two runs can be compared."""

from __future__ import annotations

import errno
import json
import os
import shutil
import zlib
from contextlib import suppress
from typing import Any

from .messages import Line, Where
from .values import Operation, Value


class Journal:
    def __init__(self, stem: str) -> None:
        self._stem = stem
        self._size = 0
        self._written = dict.fromkeys(("values", "results"), 0)
        self._wheres: dict[tuple[Any, ...], int] = {}
        self._unwritten: dict[str, list[str]] = {"values": [], "results": []}

    def add(self, operation: Operation, value: Value) -> None:
        key = id(operation.place.stack), operation.place.node, operation.name
        if key not in self._wheres:
            self._wheres[key] = self._append(operation.where())
        line: Line = {
            "where": self._wheres[key],
            "module": operation.place.module,
            "step": operation.step,
            "digest": value.digest,
            "arguments": zlib.crc32(repr(operation.constants).encode()),
            "random": operation.random,
            "operands": [operand.offset for operand in operation.operands],
            "weights": [weight.offset for weight in operation.weights],
        }
        value.offset = self._append(line)

    def add_result(self, label: str, step: int, value: Value) -> None:
        """A loss, a gradient or a weight: what has to repeat."""
        self._unwritten["results"].append(json.dumps([label, step, value.digest, value.offset]) + "\n")

    def write(self) -> None:
        """No file stays open, since a forked process would write its buffer a second time."""
        if shutil.disk_usage(os.path.dirname(self._stem)).free < self._size:
            raise OSError(errno.ENOSPC, "the space that is left is kept for the job")
        for suffix, lines in self._unwritten.items():
            with open(f"{self._stem}.{suffix}", "a", encoding="ascii", newline="") as file:
                if file.tell() != self._written[suffix]:
                    raise OSError(errno.ENOENT, "its files were removed")
                file.writelines(lines)
            self._written[suffix] += sum(map(len, lines))
            lines.clear()

    def discard(self) -> None:
        """Half a journal is of no use, and the job may need the space."""
        for suffix in self._unwritten:
            with suppress(OSError):
                os.unlink(f"{self._stem}.{suffix}")

    def _append(self, data: Line | Where) -> int:
        offset, text = self._size, json.dumps(data, separators=(",", ":")) + "\n"
        self._unwritten["values"].append(text)
        self._size += len(text)
        return offset
