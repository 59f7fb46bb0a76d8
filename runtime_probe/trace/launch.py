"""Runs the command once, with the agent on its PYTHONPATH."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trainlint.errors import UsageError

from .agent.messages import Settings
from .processes import Descendants, reap

POLL_SECONDS = 0.05
SLOW_RANK_SECONDS = 60
STRAGGLER_SECONDS = 3
FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_AGENT = Path(__file__).with_name("agent")


@dataclass(frozen=True)
class Ending:
    how: Literal["finished", "stopped", "failed", "interrupted"]
    status: int = 0


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    steps: int | None
    journal: bool
    keeps_off_stdout: bool

    def run(self, folder: Path) -> Ending:
        descendants = Descendants()
        # At a terminal the command shares the keyboard, Ctrl-C included. Elsewhere it is told by this process alone.
        shares_terminal = _is_in_foreground()
        with _signals() as received:
            process = self._start(folder, own_session=not shares_terminal)
            try:
                ending = _wait(process, folder, descendants, received, shares_terminal)
            finally:
                killed = descendants.kill()
                process.wait()
                reap(killed)
        return ending

    def _start(self, folder: Path, own_session: bool) -> subprocess.Popen[bytes]:
        startup = folder / "startup"
        startup.mkdir(parents=True)
        shutil.copyfile(_AGENT / "startup.py", startup / "sitecustomize.py")
        settings: Settings = {
            "agent": str(_AGENT / "__init__.py"),
            "folder": str(folder),
            "host": os.getpid(),
            "steps": self.steps,
            "journal": self.journal,
        }
        (startup / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        path = os.pathsep.join(filter(None, [str(startup), os.environ.get("PYTHONPATH")]))
        try:
            return subprocess.Popen(
                self.words,
                env={**os.environ, "PYTHONPATH": path},
                stdout=sys.__stderr__ if self.keeps_off_stdout else None,
                start_new_session=own_session,
            )
        except OSError as error:
            raise UsageError(f"cannot run {self.words[0]}: {error.strerror}") from error


def _wait(
    process: subprocess.Popen[bytes], folder: Path, descendants: Descendants, received: list[int], shares_terminal: bool
) -> Ending:
    """The first signal is the command's to handle. A second one ends it."""
    forwarded = False
    deadline = None
    while process.poll() is None and len(received) < 2:
        if received and not forwarded:
            forwarded = True
            with suppress(ProcessLookupError):
                if not shares_terminal:
                    os.killpg(process.pid, received[0])
                elif received[0] == signal.SIGTERM:
                    process.terminate()
        if stopped := list(folder.glob("*.stopped")):
            deadline = deadline or time.monotonic() + SLOW_RANK_SECONDS
            if received or time.monotonic() > deadline or _all_stopped(stopped, folder, descendants):
                return Ending("interrupted", 128 + received[0]) if received else Ending("stopped")
        time.sleep(POLL_SECONDS)
    deadline = time.monotonic() + STRAGGLER_SECONDS
    # After a signal, a shell may be gone while the script under it is still saving.
    while len(received) < 2 and descendants.alive():
        if time.monotonic() > deadline and not (received and _training(folder) & descendants.alive()):
            break
        time.sleep(POLL_SECONDS)
    if received:
        return Ending("interrupted", 128 + received[0])
    status = process.returncode
    return Ending("failed", 128 - status if status < 0 else status) if status else Ending("finished")


def _all_stopped(stopped: list[Path], folder: Path, descendants: Descendants) -> bool:
    ranks = stopped[0].read_text()
    enough = not ranks.isdigit() or len(stopped) >= int(ranks)
    return enough and not _training(folder) & descendants.alive()


def _training(folder: Path) -> set[int]:
    return set(map(_pid, folder.glob("*.training"))) - set(map(_pid, folder.glob("*.stopped")))


def _pid(marker: Path) -> int:
    return int(marker.name.partition("-")[0])


@contextmanager
def _signals() -> Iterator[list[int]]:
    received: list[int] = []
    # Under nohup, a hangup stays ignored.
    handled = [each for each in FORWARDED if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda number, _: received.append(number)) for each in handled}
    try:
        yield received
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _is_in_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
