"""Waits for a running command. Only `--steps`, `--stop-on-event` and a second Ctrl-C make trainlint end it."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from .agent.messages import STILL_SECONDS
from .descendants import Descendants, ancestors, ended_children, is_python
from .inbox import Inbox
from .signals import Relay
from .unreached import Lookout

POLL_SECONDS = 0.05
LOOK_SECONDS = 0.25
"""Listing the processes costs more than a poll. Importing torch takes longer than this, so none slips through."""
SLOW_RANK_SECONDS = 60
STRAGGLER_SECONDS = 3
LATE_START_SECONDS = 30
"""For a Python in the background to load torch, which is slow from a network disk."""

How = Literal["running", "finished", "stopped", "event", "cut off", "failed", "interrupted"]


@dataclass(frozen=True)
class Ending:
    how: How
    status: int
    signals: list[int]
    left_running: int


class Job:
    def __init__(
        self,
        pid: int,
        has_limit: bool,
        descendants: Descendants,
        inbox: Inbox,
        relay: Relay,
        must_end: Callable[[], bool],
    ) -> None:
        """`must_end` is asked whenever an agent has news, and now and then while a rank stands still."""
        self._must_end = must_end
        self.lookout = Lookout(inbox)
        self._pid, self._has_limit = pid, has_limit
        self._descendants, self._inbox, self._relay = descendants, inbox, relay
        self._code: int | None = None
        self._needed_at = time.monotonic()
        """When the command, or training that has outlived it, was last seen."""
        self._first_stop_at = math.inf

    def wait(self) -> Ending:
        try:
            how = self._follow()
        except Exception:
            self._stand_by()
            raise
        is_interrupted = signal.SIGINT in self._relay.received
        if self._has_limit or is_interrupted or how in ("event", "stopped"):
            self._descendants.kill()
        self._inbox.read()
        code = self._code or 0
        status = 128 - code if code < 0 else code
        if is_interrupted:
            how, status = "interrupted", 128 + signal.SIGINT
        elif status and how == "finished":
            how = "failed"
        return Ending(how, status, self._relay.received, len(self._descendants.alive()))

    def _follow(self) -> How:
        next_look, last_state, last_news = 0.0, None, None
        while True:
            self._attend()
            if self._relay.received.count(signal.SIGINT) > 1:
                return "interrupted"
            news = self._inbox.news, [int(seconds) // STILL_SECONDS for _, seconds in self._inbox.standstills()]
            if news != last_news and self._code is None:
                last_news = news
                if self._must_end():
                    return "event"
            state = self._code, len(self._inbox.stopped)
            if time.monotonic() >= next_look or state != last_state:
                next_look, last_state = time.monotonic() + LOOK_SECONDS, state
                if how := self._verdict(self._descendants.alive()):
                    self._relay.attend()  # The signal that ended it may have come to trainlint as well.
                    return how
            time.sleep(POLL_SECONDS)

    def _attend(self) -> None:
        self._inbox.read()
        self._relay.attend()
        for pid, code in ended_children():
            if pid == self._pid:
                self._code = code
            self._relay.child_ended(pid, code)

    def _stand_by(self) -> None:
        """After a fault of trainlint's own. The agents go on alone, and a batch job must not end before they do."""
        self._inbox.close()
        while self._code is None:
            with suppress(Exception):
                self._relay.attend()
            self._code = dict(ended_children()).get(self._pid)
            time.sleep(POLL_SECONDS)

    def _verdict(self, alive: dict[int, int]) -> How | None:
        self.lookout.look(alive)
        if self._has_limit and alive.keys() & self.lookout.found.keys():
            return "cut off"
        now = time.monotonic()
        if self._inbox.stopped:
            self._first_stop_at = min(self._first_stop_at, now)
            is_overdue = now > self._first_stop_at + SLOW_RANK_SECONDS or signal.SIGINT in self._relay.received
            return "stopped" if is_overdue or not alive or self._have_all_stopped(alive) else None
        if self._code is None or alive.keys() & self._awaited():
            self._needed_at = now
            return None
        is_yet_to_train = self._code == 0 and not (self._inbox.training or self._relay.received)
        patience = LATE_START_SECONDS if is_yet_to_train and any(map(is_python, alive)) else STRAGGLER_SECONDS
        return None if alive and now < self._needed_at + patience else "finished"

    def _have_all_stopped(self, alive: dict[int, int]) -> bool:
        """A launcher that has trained a little itself is only waiting for them."""
        stopped = self._inbox.stopped
        launchers = {each for pid in stopped for each in ancestors(pid, alive)}
        running = self._inbox.training & alive.keys() - stopped.keys() - launchers
        return len(stopped) >= max(stopped.values()) and not running

    def _awaited(self) -> set[int]:
        """A launcher may put training in the background, or die of a signal while the script under it saves."""
        training = self._inbox.training | self.lookout.found.keys()
        is_starting = not training and (self._code == 0 or self._relay.received)
        return self.lookout.with_torch if is_starting else training
