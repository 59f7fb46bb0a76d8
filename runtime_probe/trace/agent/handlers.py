"""Stands around the job's signal handlers, which may run in the middle of the agent's code."""

from __future__ import annotations

import _thread
import os
import time
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from . import notices
from .settings import Settings

NOTICE_SECONDS = 0.1
_signal: Any = __import__("_signal")


class Bookkeeping:
    """The agent's own work, which one thread does at a time. A handler that is due runs once the work is done.

    In the middle of it, a handler would find gradients switched off, and might wait for a thread that waits to enter.
    """

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock: Any = vars(_thread)["RLock"]()
        self._due: list[Callable[[], Any]] = []
        self._handling_thread = 0

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        self._lock.release()
        while self._due and self._handling_thread == _thread.get_ident() and not self._lock._is_owned():
            _handle(self._due.pop(0))

    def run_outside(self, handler: Callable[[], Any]) -> None:
        if self._lock._is_owned():
            self._handling_thread = _thread.get_ident()
            self._due.append(handler)
        else:
            _handle(handler)


def _handle(handler: Callable[[], Any]) -> None:
    """Its frame marks the traceback of a handler's exception."""
    handler()


bookkeeping = Bookkeeping()


class Handler:
    """Tells trainlint that the job has a signal already, so that it is not passed on as well."""

    def __init__(self, own: Callable[..., Any], settings: Settings) -> None:
        self.own = own
        self._settings = settings
        self._told_at = -NOTICE_SECONDS

    def __call__(self, number: int, frame: Any) -> None:
        if time.monotonic() > self._told_at + NOTICE_SECONDS:  # A profiler's timer fires very often.
            self._told_at = time.monotonic()
            notices.send(self._settings, "signal", str(number))
        bookkeeping.run_outside(partial(self.own, number, frame))


def observe_handlers(settings: Settings) -> None:
    set_handler, get_handler = _signal.signal, _signal.getsignal

    @wraps(set_handler)
    def signal(number: int, handler: Any) -> Any:
        return _own(set_handler(number, Handler(handler, settings) if callable(handler) else handler))

    @wraps(get_handler)
    def getsignal(number: int) -> Any:
        return _own(get_handler(number))

    _signal.signal, _signal.getsignal = signal, getsignal
    if callable(on_ctrl_c := get_handler(_signal.SIGINT)):
        signal(_signal.SIGINT, on_ctrl_c)


def _own(handler: Any) -> Any:
    return handler.own if isinstance(handler, Handler) else handler


def reraise_if_from_handler(error: BaseException) -> None:
    """Such an exception is no fault of the agent's, and the job is waiting for it."""
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code is _handle.__code__:
            raise error
        traceback = traceback.tb_next
