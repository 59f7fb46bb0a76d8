"""One traced process: what it has seen, when that is saved, and the stop at `--steps`."""

from __future__ import annotations

import gc
import io
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import torch

from .journal import Journal
from .messages import Settings, Snapshot
from .places import project_files
from .training import Training

SAVE_SECONDS = 5
_exit = os._exit


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._started = time.time()
        self._stem = os.path.join(settings["folder"], f"{os.getpid()}-{time.time_ns()}")
        self._rank = 0
        self._saved_at: float | None = None
        self._saved_failure = False
        self.training = Training(Journal(self._stem) if settings["journal"] else None, self._after_step)

    def _after_step(self) -> None:
        training, limit = self.training, self.settings["steps"]
        if limit is not None and training.tape.step > limit:
            self._stop()
        failed = training.watcher.alarm.failure is not None
        # A process that is killed saves nothing, so save along the way.
        if self._saved_at is None or time.monotonic() > self._saved_at + SAVE_SECONDS or failed > self._saved_failure:
            if not self._host_is_alive():
                _exit(1)
            self._save()
            self._saved_at, self._saved_failure = time.monotonic(), failed
            self._write("training", "")

    def finish(self) -> None:
        watcher = self.training.watcher
        with watcher.own_work():
            watcher.settle()
            watcher.alarm.finish()
            self.training.keep_alignments()
        self._save()

    def _stop(self) -> NoReturn:
        """Waits to be killed. Any way out of here would run `finally` blocks, or let a launcher carry on and save."""
        try:
            with suppress(ValueError):  # Outside the main thread.
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_IGN)
            self.finish()
            _flush_logs()
            world = torch.distributed.get_world_size() if _is_distributed() else 1
            self._write("stopped", os.environ.get("LOCAL_WORLD_SIZE", str(world)))
            while self._host_is_alive():
                time.sleep(0.2)
        finally:
            _exit(1)

    def _save(self) -> None:
        training = self.training
        watcher = training.watcher
        if _is_distributed():  # The group may be gone by the last save.
            self._rank = torch.distributed.get_rank()
        elif not self._rank and os.environ.get("RANK", "").isdigit():
            self._rank = int(os.environ["RANK"])
        snapshot: Snapshot = {
            "started": self._started,
            "rank": self._rank,
            "steps": training.tape.step - 1,
            "passes": training.passes,
            "accelerators": sorted(training.tape.accelerators),
            "files": project_files(),
            "sites": training.tape.sites.data(),
            "failure": watcher.alarm.failure,
            "forgiven": watcher.alarm.forgiven,
            "alignments": list(training.alignments.values()),
            "loaders": list(training.loaders.repeating.values()),
            "feed": watcher.inputs.feed,
            "unseen": sorted(watcher.unseen | ({"compiled"} if _has_compiled() else set())),
            "fault": watcher.fault,
        }
        self._write("snapshot", json.dumps(snapshot))

    def _write(self, suffix: str, text: str) -> None:
        with suppress(OSError):  # trainlint has gone, and its folder with it.
            temporary = Path(f"{self._stem}.tmp")
            temporary.write_text(text, encoding="utf-8")
            temporary.replace(f"{self._stem}.{suffix}")

    def _host_is_alive(self) -> bool:
        try:
            os.kill(self.settings["host"], 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
        return True


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _has_compiled() -> bool:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(counters.get("stats", {}).get("unique_graphs"))


def _flush_logs() -> None:
    """What the script has written so far would reach its files at a normal exit."""
    for stream in [sys.stdout, sys.stderr, *(each for each in gc.get_objects() if type(each) is io.TextIOWrapper)]:
        with suppress(Exception):
            stream.flush()
