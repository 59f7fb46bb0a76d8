"""Lints many files: from the cache where it can, and on every core where that pays."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from trainlint.findings.finding import Finding
from trainlint.linting.cache import Cache
from trainlint.linting.config import Configuration
from trainlint.linting.progress import tracked
from trainlint.linting.settings import Settings
from trainlint.source.workspace import Workspace

if TYPE_CHECKING:
    from trainlint.linting.linter import Result, Series

Job = tuple[str, Settings]
FILES_PER_WORKER = 16
BYTES_PER_WORKER = 200_000
MAX_BATCH_SIZE = 8
OBJECTS_BETWEEN_COLLECTIONS = 1_500_000
"""Few become garbage in a cycle, and looking at the live ones often would take a fifth of the run."""
MAX_WINDOWS_WORKERS = 61
"""A process pool refuses more there."""


@dataclass
class Outcome:
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    incomplete: set[str] = field(default_factory=set)
    """The files that may have more findings, as they could not be read or analysed in full."""

    def add(self, path: str, findings: list[Finding], is_complete: bool) -> None:
        self.findings[path] = findings
        if not is_complete:
            self.incomplete.add(path)


def lint_files(
    paths: Sequence[str], configuration: Configuration, workspace: Workspace, cache: Cache | None
) -> Outcome:
    outcome, jobs = Outcome(), []
    for path in paths:
        settings = configuration.for_file(path)
        cached = cache.get(path, settings.cache_key(path), workspace) if cache else None
        outcome.add(path, *(cached or ([], True)))
        if cached is None:
            jobs.append((path, settings))
    for (path, settings), result in tracked(_results(jobs, workspace), len(jobs), "Linting"):
        outcome.add(path, result.findings, result.is_complete)
        outcome.errors += result.errors
        if cache and not result.errors and result.reads.get(path):
            cache.put(path, settings.cache_key(path), result.reads, result.findings, result.is_complete)
    if cache:
        cache.save()
    return outcome


def _results(jobs: list[Job], workspace: Workspace) -> Iterator[tuple[Job, Result]]:
    if not jobs:
        return
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, 2, 2)
    from trainlint.linting.linter import Series

    workers = _workers_for(jobs)
    if workers < 2:
        series = Series()
        yield from ((job, series.lint(job[0], workspace, job[1])) for job in jobs)
        gc.freeze()  # Or the interpreter's exit would take the analysis apart, which costs a quarter of the run.
        return
    jobs[0][1].codes(jobs[0][0])  # Forked workers then inherit the rules.
    gc.freeze()
    done, batch_size = 0, min(MAX_BATCH_SIZE, 1 + len(jobs) // (workers * FILES_PER_WORKER))
    while done < len(jobs):
        for result in _in_workers(jobs[done:], workers, batch_size):
            yield jobs[done], result
            done += 1
        # A worker died. One file at a time shows which one kills it.
        for job in jobs[done : done + workers * batch_size]:
            yield job, next(iter(list(_in_workers([job], 1, 1))), None) or _crashed(job[0])
            done += 1


def _in_workers(jobs: list[Job], workers: int, batch_size: int) -> Iterator[Result]:
    """In order, ending early where a worker dies."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    context = get_context("fork" if sys.platform == "linux" else None)
    pool = ProcessPoolExecutor(workers, context, initializer=_start_worker)
    try:
        yield from pool.map(_lint_in_worker, jobs, chunksize=batch_size)
    except BrokenProcessPool:
        return
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, 2, 2)


def _lint_in_worker(job: Job) -> Result:
    series, workspace = _of_this_worker()
    return series.lint(job[0], workspace, job[1])


@lru_cache
def _of_this_worker() -> tuple[Series, Workspace]:
    from trainlint.linting.linter import Series

    return Series(), Workspace()


def _crashed(path: str) -> Result:
    from trainlint.linting.linter import Result, unchecked

    finding = unchecked(path, "the process that analysed this file died")
    return Result([finding], errors=[f"{path}: {finding.message}"], is_complete=False)


def _workers_for(jobs: list[Job]) -> int:
    """A worker pays for its start with many files, or with a few large ones."""
    size = 0
    for path, _ in jobs:
        with suppress(OSError):
            size += os.path.getsize(path)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if sys.platform == "win32":
        cores = min(cores, MAX_WINDOWS_WORKERS)
    return min(cores, len(jobs), max(len(jobs) // FILES_PER_WORKER, size // BYTES_PER_WORKER))
