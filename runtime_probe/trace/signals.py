"""Keeps signals from ending trainlint, and sees to it that the command gets each of them once."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .agent import processes
from .descendants import Descendants, ancestors, is_python
from .inbox import Inbox
from .witness import Witness, take_pending

TOGETHER_SECONDS = 0.25
"""A scheduler signals the processes of a job one after another. So close together, that is one signal."""
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_NOT_FATAL = ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGINFO", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGSTOP")
HELD = signal.valid_signals() - {signal.SIGKILL, *IGNORED_BY_PYTHON} - {getattr(signal, n, 0) for n in _NOT_FATAL}
ASK_TO_END = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def held() -> Iterator[set[int]]:
    """Gives those that were blocked before. Blocked, not handled: the command inherits what nohup has ignored."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # While it is ignored, the command's status is thrown away.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, HELD)
    try:
        yield set(before)
    finally:
        take_pending(HELD)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def allow_ending() -> None:
    """Once the job is over, a user may end trainlint."""
    take_pending(ASK_TO_END)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ASK_TO_END)


def name_of(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


class Relay:
    def __init__(self, command: int, descendants: Descendants, witness: Witness, inbox: Inbox) -> None:
        self.received: list[int] = []
        """Without those that trainlint was started to ignore."""
        self._command, self._descendants, self._witness, self._inbox = command, descendants, witness, inbox
        self._waiting: dict[int, float] = {}
        self._witnessed: dict[int, float] = {}
        self._sent: dict[int, set[int]] = {}
        """For each signal, the processes that its last copy was passed on to."""
        self._dying: set[tuple[int, int]] = set()
        """Processes and the signals that end them. Only a process's parent gets its status."""

    def attend(self) -> None:
        now = time.monotonic()
        for number in take_pending(HELD):
            if number not in self._waiting:
                self._waiting[number] = now
                self.received += [number] * (signal.getsignal(number) != signal.SIG_IGN)
        self._witnessed |= dict.fromkeys(self._witness.saw(), time.monotonic())
        for number, since in list(self._waiting.items()):
            if now > since + TOGETHER_SECONDS:
                del self._waiting[number]
                self._pass_on(number, since - TOGETHER_SECONDS)
        if self._dying:
            self._pass_down()

    def child_ended(self, pid: int, code: int) -> None:
        """It may have caught the signal to clean up, and then raised it again."""
        if pid in self._sent.get(-code, ()):
            self._dying.add((pid, -code))
            self._pass_down()

    def _pass_down(self) -> None:
        """A launcher that dies of a signal leaves the script under it unwarned, and that may be a launcher too."""
        alive = self._descendants.alive()
        dead = {(pid, number) for pid, number in self._dying if pid not in alive}
        self._dying -= dead
        for number in {number for _, number in dead} - {signal.SIGINT}:
            for pid in _heirs(number, alive) - self._sent[number]:
                self._send(pid, number)

    def _pass_on(self, number: int, since: float) -> None:
        alive = self._descendants.alive()
        group = set(filter(_is_in_our_group, alive))
        targets = {self._command} if self._command in alive else _heirs(number, alive)
        if number == signal.SIGINT:  # As Ctrl-C would. A shell does not pass it on.
            targets |= group
        if self._witnessed.pop(number, 0) > since:
            targets -= group
        self._inbox.read()
        self._sent[number] = set()
        for pid in targets:
            if self._inbox.handled.pop((pid, number), 0) < since:
                self._send(pid, number)

    def _send(self, pid: int, number: int) -> None:
        if not (_is_in_mask("SigCgt", pid, number) or _is_in_mask("SigIgn", pid, number)):
            self._dying.add((pid, number))
        self._inbox.echoes.add((pid, number))
        self._sent[number].add(pid)
        processes.send([pid], number)


def _heirs(number: int, alive: dict[int, int]) -> set[int]:
    """The topmost scripts. A mere warning goes only to those that expect it, as it would kill the others."""
    candidates = {pid for pid in alive if number in ASK_TO_END or _is_in_mask("SigCgt", pid, number)}
    candidates = set(filter(is_python, candidates)) or candidates
    return {pid for pid in candidates if candidates.isdisjoint(ancestors(pid, alive))}


def _is_in_mask(name: str, pid: int, number: int) -> bool:
    mask = re.search(name.encode() + rb":\s*(\w+)", processes.read(pid, "status"))
    return not mask or bool(int(mask[1], 16) >> (number - 1) & 1)


def _is_in_our_group(pid: int) -> bool:
    with suppress(OSError):
        return os.getpgid(pid) == os.getpgrp()
    return False
