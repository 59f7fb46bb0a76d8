"""One traced process: what it has seen, when that is saved, and what trainlint is told."""

from __future__ import annotations

import json
import os
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import torch

from . import notices
from .handlers import bookkeeping, reraise_if_from_handler
from .journal import Journal
from .messages import Snapshot, Unseen
from .observations import Observations
from .places import notebook_cells, project_files
from .settings import Settings
from .steps import Steps
from .stop import stop
from .threads import Threads

SAVE_SECONDS = 5


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_loader_worker = False
        self._started = time.time()
        self._stem = os.path.join(settings.folder, f"{os.getpid()}-{time.time_ns()}")
        self._rank = 0
        self._saved_at = -float(SAVE_SECONDS)
        self._saved_news: object = None
        self._has_lost_count = False
        self._uncounted = self._final_steps = 0
        self.seen = Observations(settings, Journal(self._stem) if settings.journal else None, self._report_fault)
        self.steps = Steps(self.seen.capture, self._on_count)
        self.threads = Threads(self.seen, self.steps, self.lose_count)

    def _on_count(self, done: int) -> None:
        seen, limit = self.seen, self.settings.steps
        seen.tape.step = done + 1
        seen.checks.run.advance(done + 1, self.settings.from_step)
        if self.settings.from_step > 1 and not seen.is_over:
            seen.is_waiting = done + 1 < self.settings.from_step
            if not seen.is_waiting:
                self.threads.current().watcher.rejoin()
        if limit is not None and done >= limit and not self.steps.is_preparing():
            stop(self.settings, _local_ranks, self._save_all)
        # A process that is killed saves nothing, so save along the way, and whatever is worth an event at once.
        events = 0 if seen.is_over or seen.is_waiting else seen.event_count()
        if events and done and self.settings.stops_on_event:
            stop(self.settings, _local_ranks, self._save_all)
        news = events, len(seen.alignments), done.bit_length()
        if done and (news != self._saved_news or time.monotonic() > self._saved_at + SAVE_SECONDS):
            self._saved_at, self._saved_news = time.monotonic(), news
            if not notices.send(self.settings, "training"):
                self._end_watching()
            elif not seen.is_over:
                self._save()

    def finish(self) -> None:
        """The process ends by itself."""
        if self.settings.steps is not None:
            self._uncounted = self.steps.uncounted(self.settings.steps)
        self._final_steps = self.steps.total()
        if not (self.seen.is_over or hasattr(sys, "last_value")):  # That holds the exception that ended the script.
            with self.threads.current().watcher.own_work():
                for check in self.seen.checks:
                    check.finish()
        self._save_all()

    def _save_all(self) -> None:
        """After a fault, what was seen until then is still worth a report."""
        seen = self.seen
        if not seen.is_over:
            try:
                training = self.threads.current()
                with training.watcher.own_work():
                    seen.settle()
                    seen.alarm.finish()
                    training.keep_alignments()
            except Exception as error:
                seen.give_up(error)
        self._save()

    def lose_count(self, error: Exception) -> None:
        reraise_if_from_handler(error)
        if not self._has_lost_count:
            self._has_lost_count = True
            notices.send(self.settings, "uncounted", f"the agent failed to count its steps: {error!r}")

    def _report_fault(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno:
            cause = f"it could not write to the temporary folder: {error.strerror}"
        else:
            cause = "the agent failed:\n" + "".join(traceback.format_exception(error, limit=-3)).rstrip()
        notices.send(self.settings, "fault", cause)
        self._end_watching()

    def _end_watching(self) -> None:
        self.seen.is_over = True
        if self.seen.journal:
            self.seen.journal.discard()

    def _save(self) -> None:
        temporary = Path(f"{self._stem}.tmp")
        try:
            with bookkeeping:
                temporary.write_text(json.dumps(self._snapshot()), encoding="utf-8")
                temporary.replace(f"{self._stem}.snapshot")
            notices.send(self.settings, "saved")
        except Exception as error:
            self.seen.give_up(error)
            with suppress(OSError):
                temporary.unlink()

    def _snapshot(self) -> Snapshot:
        seen = self.seen
        if _is_distributed():  # The group may be gone by the last save.
            self._rank = torch.distributed.get_rank()
        elif not self._rank and os.environ.get("RANK", "").isdigit():
            self._rank = int(os.environ["RANK"])
        also_unseen: dict[Unseen, bool] = {"compiled": _has_compiled(), "captured": seen.capture.has_happened}
        return {
            "pid": os.getpid(),
            "started": self._started,
            "rank": self._rank,
            "steps": max(self.steps.done, self._final_steps),
            "passes": seen.passes,
            "uncounted": self._uncounted,
            "training_threads": seen.training_threads,
            "accelerators": sorted(seen.tape.accelerators),
            "files": project_files(),
            "sites": seen.tape.sites.data(),
            "failure": seen.alarm.failure,
            "forgiven": seen.alarm.forgiven,
            "alignments": list(seen.alignments.values()),
            "loaders": list(seen.loaders.repeating.values()),
            "feed": seen.inputs.feed,
            "has_compared_workers": seen.loaders.has_compared,
            "has_collectives": seen.collectives.count > 0,
            "cells": notebook_cells(),
            "checks": seen.checks.results(),
            "unseen": sorted(seen.unseen | {reason for reason, holds in also_unseen.items() if holds}),
        }


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _local_ranks() -> int:
    local = os.environ.get("LOCAL_WORLD_SIZE", "")
    return int(local) if local.isdigit() else torch.distributed.get_world_size() if _is_distributed() else 1


def _has_compiled() -> bool:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(counters.get("stats", {}).get("unique_graphs"))
