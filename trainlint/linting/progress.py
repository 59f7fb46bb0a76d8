"""A progress bar that appears only on a terminal, and only once the work turns out to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

T = TypeVar("T")
PATIENCE_SECONDS = 0.5


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    remaining = iter(items)
    deadline = time.monotonic() + PATIENCE_SECONDS
    for done, item in enumerate(remaining):
        if time.monotonic() > deadline and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                task = bar.add_task(description, total=total, completed=done)
                for rest in chain([item], remaining):
                    yield rest
                    bar.advance(task)
            return
        yield item
