"""A process beside the command that only notes signals. One that it got too was not meant for trainlint alone.

This file is also its program, so it imports the standard library alone.
"""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

ANSWER_SECONDS = 2


def take_pending(numbers: Iterable[int]) -> list[int]:
    return [signal.sigwait([number]) for number in signal.sigpending() & set(numbers)]


class Witness:
    def __init__(self, words: Sequence[str], scratch: Path) -> None:
        """It inherits the blocked signals. It is named like the command, so that `pkill -f` picks both or neither."""
        self._line, theirs = socket.socketpair()
        self._line.settimeout(ANSWER_SECONDS)
        self._process: subprocess.Popen[bytes] | None = None
        with theirs, suppress(OSError):  # Without it, every signal is passed on.
            self._process = subprocess.Popen(
                [os.path.realpath(sys.executable), "-I", "-S", "-", str(theirs.fileno()), *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
            assert self._process.stdin
            with self._process.stdin as program:
                program.write(Path(__file__).read_bytes())
            self._line.sendall(os.fsencode(scratch) + b"\0")

    @property
    def pid(self) -> int:
        return self._process.pid if self._process else 0

    def saw(self) -> set[int]:
        """Since it was last asked."""
        try:
            self._line.sendall(b"?")
            return set(self._line.recv(1024)) - {0}
        except OSError:
            return set()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._line.close()


def _serve(line: socket.socket) -> None:
    scratch = b"".join(iter(lambda: line.recv(1) or b"\0", b"\0"))
    with suppress(OSError):
        while line.recv(1):
            line.sendall(bytes([*take_pending(signal.valid_signals()), 0]))
    shutil.rmtree(scratch, ignore_errors=True)  # trainlint was killed before it could.


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
