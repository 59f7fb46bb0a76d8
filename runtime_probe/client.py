"""Starts the worker process, and outlives it."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from trainlint.api import AUTOCAST, UsageError

from .interpreter import find_interpreter

START_SECONDS = 180
_INSTALL = (
    "install it with `pip install '.[probe]'` in a trainlint checkout, "
    "or pass --python with the interpreter of your training environment"
)
# The worker is loaded by its path, so that the interpreter needs torch and nothing else.
_LAUNCH = """
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("trainlint_worker", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("trainlint_worker.main").serve()
"""


class WorkerLost(Exception):
    """The worker hung or died. The next request starts another."""


class Worker:
    def __init__(self, python: str | None, device: str, timeout: float) -> None:
        self._python = find_interpreter(python)
        self._wanted_device = device
        self._timeout = timeout
        self._process: subprocess.Popen[str] | None = None
        self._replies: queue.Queue[str] = queue.Queue()
        self._device: str | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="trainlint-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "stderr.txt")

    def start(self) -> None:
        """Returns at once, so that torch loads while the files are linted."""
        package = Path(__file__).with_name("worker") / "__init__.py"
        with self._log.open("w") as log:
            # In an empty folder, none of the user's modules can shadow one of the library's.
            self._process = subprocess.Popen(
                [self._python, "-B", "-c", _LAUNCH, str(package)],
                cwd=self._folder.name,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"PYTHONHASHSEED": "0"},  # Sets in the user's code then repeat, and so do verdicts.
                errors="replace",
            )
        self._device, self._replies = None, queue.Queue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()
        lists = {policy: sorted(kernels) for policy, kernels in AUTOCAST.items()}
        self._send({"device": self._wanted_device, "autocast": lists})

    @property
    def device(self) -> str:
        """Waits for the worker to be ready."""
        if self._process is None:
            self.start()
        if self._device is None:
            try:
                greeting = self._receive(START_SECONDS)
            except WorkerLost as error:
                raise UsageError(f"cannot start the probe with {self._python}: {error}") from error
            if greeting.get("problem") == "no torch":
                raise UsageError(f"the probe needs torch, and {self._python} has none; {_INSTALL}")
            if "problem" in greeting:
                raise UsageError(greeting["problem"])
            if "notice" in greeting:
                print(f"trainlint: {greeting['notice']}", file=sys.stderr)
            self._device = str(greeting["device"])
        return self._device

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self.device
        self._send(request)
        reply = self._receive(self._timeout)
        if reply["is_spoiled"]:
            self._stop()
        return reply

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process and self._process.stdin
        with suppress(OSError):  # A dead worker shows when its reply is due.
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def _receive(self, seconds: float) -> dict[str, Any]:
        try:
            line = self._replies.get(timeout=seconds)
        except queue.Empty:
            self._stop()
            raise WorkerLost(f"the worker gave no answer within {seconds:g} s") from None
        if not line:
            self._stop()
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise WorkerLost("the worker died" + (f": {last_words}" if last_words else ""))
        reply: dict[str, Any] = json.loads(line)
        return reply

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            with suppress(OSError):
                assert self._process.stdin
                self._process.stdin.close()
        self._process = None

    def close(self) -> None:
        self._stop()
        self._folder.cleanup()


def _forward(stream: IO[str], replies: queue.Queue[str]) -> None:
    with stream:
        for line in stream:
            # A start-up script of the interpreter may print before the worker takes over the stream.
            if line.startswith('{"'):
                replies.put(line)
    replies.put("")
