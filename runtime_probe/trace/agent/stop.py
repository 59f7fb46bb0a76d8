"""Ends the command at `--steps`, with trainlint or without it."""

from __future__ import annotations

import errno
import gc
import io
import os
import signal
import socket
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from . import notices, processes
from .settings import Settings

POLL_SECONDS = 0.2
OTHER_RANKS_SECONDS = 5
_exit = os._exit


def stop(settings: Settings, local_ranks: Callable[[], int], save: Callable[[], None]) -> NoReturn:
    """Any way out of here would run `finally` blocks, or let a launcher carry on and save."""
    ranks = 1
    try:
        with suppress(ValueError):  # Outside the main thread.
            for number in signal.valid_signals():
                if callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_IGN)
        save()
        _flush_logs()
        ranks = local_ranks()
    finally:
        try:
            while notices.send(settings, "stopped", str(ranks)):
                time.sleep(POLL_SECONDS)
            time.sleep(OTHER_RANKS_SECONDS * (ranks > 1))
            _kill_command(settings)
        finally:
            _exit(1)


def _flush_logs() -> None:
    """What the script has written so far would reach its files at a normal exit."""
    for stream in [sys.stdout, sys.stderr, *(each for each in gc.get_objects() if type(each) is io.TextIOWrapper)]:
        with suppress(Exception):
            stream.flush()


def _kill_command(settings: Settings) -> None:
    """Its processes are known by the settings in the environment that they started with."""
    entry, own = settings.entry.encode(), os.getpid()
    known = {own}

    def others() -> set[int]:
        table = processes.parents()
        marked = [pid for pid in table if entry in processes.read(pid, "environ")]
        known.update(processes.with_descendants([*known, *marked], table))
        return known & table.keys() - {own}

    _take_turn(f"\0trainlint-{zlib.crc32(entry)}")
    processes.kill(others)


def _take_turn(name: str) -> None:
    """Two ranks that froze each other would stay so. The name is held until this process ends, and needs no disk."""
    while True:
        try:
            with socket.socket(socket.AF_UNIX) as turn:
                turn.bind(name)
                turn.detach()
            return
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                return
        time.sleep(POLL_SECONDS)
