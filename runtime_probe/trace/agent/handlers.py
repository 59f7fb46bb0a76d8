"""Stands around the job's signal handlers, which may run in the middle of the agent's code."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from . import notices
from .settings import Settings

NOTICE_SECONDS = 0.1
_signal: Any = sys.modules.get("_signal") or __import__("_signal")


class Handler:
    """Tells trainlint that the job has a signal already, so that it is not passed on as well."""

    def __init__(self, own: Callable[..., Any], settings: Settings) -> None:
        self.own = own
        self._settings = settings
        self._told_at = -NOTICE_SECONDS

    def __call__(self, number: int, frame: Any) -> Any:
        if time.monotonic() > self._told_at + NOTICE_SECONDS:  # A profiler's timer fires very often.
            self._told_at = time.monotonic()
            notices.send(self._settings, "signal", str(number))
        return self.own(number, frame)


def observe_handlers(settings: Settings) -> None:
    set_handler, get_handler = _signal.signal, _signal.getsignal

    @wraps(set_handler)
    def signal(number: int, handler: Any) -> Any:
        is_the_jobs = callable(handler) and handler is not _signal.default_int_handler
        return _own(set_handler(number, Handler(handler, settings) if is_the_jobs else handler))

    @wraps(get_handler)
    def getsignal(number: int) -> Any:
        return _own(get_handler(number))

    _signal.signal, _signal.getsignal = signal, getsignal


def _own(handler: Any) -> Any:
    return handler.own if isinstance(handler, Handler) else handler


def reraise_if_from_handler(error: BaseException) -> None:
    """Such an exception is no fault of the agent's, and the job is waiting for it."""
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code is Handler.__call__.__code__:
            raise error
        traceback = traceback.tb_next
