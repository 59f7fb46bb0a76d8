"""Short messages to trainlint through a pipe, which works on a full disk and tells whether trainlint is alive."""

from __future__ import annotations

import json
import os
import sys
from typing import Literal

from .settings import Settings

Kind = Literal["training", "saved", "standstill", "stopped", "signal", "fault", "uncounted"]
"""`stopped` gives the number of ranks on this machine. After `uncounted`, the process cannot keep to `--steps`. A
`standstill` without a text has ended."""
ATOMIC_BYTES = 4096 if sys.platform == "linux" else 512


def send(settings: Settings, kind: Kind, text: str = "") -> bool:
    """Whether trainlint is still there. It never waits, and keeps no descriptor that the job could close or reuse."""
    while len(line := json.dumps([os.getpid(), kind, text]).encode() + b"\n") > ATOMIC_BYTES:
        text = text[len(text) // 4 :]
    return any(_deliver(line, path, settings.inbox_inode) for path in settings.inboxes)


def _deliver(line: bytes, path: str, inode: int) -> bool:
    opened: list[int] = []
    try:
        if os.stat(path).st_ino != inode:
            return False
        opened.append(os.open(path, os.O_WRONLY | os.O_NONBLOCK))  # This fails if nobody reads.
        opened.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))  # No SIGPIPE, should trainlint die right now.
        os.write(opened[0], line)
    except OSError as error:
        if error.errno is None:  # A TimeoutError from one of the job's signal handlers.
            raise
        return isinstance(error, BlockingIOError)
    finally:
        for descriptor in opened:
            os.close(descriptor)
    return True
