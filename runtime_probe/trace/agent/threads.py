"""Gives each thread a watcher of its own, since torch keeps a stack of modes for each."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode, _get_current_dispatch_mode_stack, _push_mode

from .observations import Observations
from .steps import Steps
from .training import Training
from .watcher import Watcher


class Stay:
    """Dropped as its thread ends. A mode that is still on the stack by then can hang the process at its exit."""

    def __init__(self, training: Training, by_watcher: dict[object, Training]) -> None:
        self.training = training
        self._by_watcher = by_watcher
        by_watcher[training.watcher] = training

    def __del__(self) -> None:
        with suppress(Exception):  # Python may be shutting down.
            del self._by_watcher[self.training.watcher]
            self.training.watcher.leave()


class Threads:
    def __init__(self, seen: Observations, steps: Steps, lose_count: Callable[[Exception], None]) -> None:
        self._seen, self._steps, self._lose_count = seen, steps, lose_count
        self._local = threading.local()
        self._by_watcher: dict[object, Training] = {}

    def current(self) -> Training:
        """Autograd's own threads work under the modes of the thread that called them."""
        for mode in _get_current_dispatch_mode_stack():
            if isinstance(mode, Watcher) and mode in self._by_watcher:
                return self._by_watcher[mode]
        stay: Stay | None = getattr(self._local, "stay", None)
        return stay.training if stay else self.watch_this_one(awake=True)

    def watch_this_one(self, awake: bool) -> Training:
        watcher = Watcher(self._seen, self._steps.updates, self._lose_count, awake)
        training = Training(watcher, self._steps)
        # Whoever pushed another mode would pop this one in its place, and autograd restores its threads' stacks.
        if _get_current_dispatch_mode() is None and torch._C._current_autograd_node() is None:
            self._local.stay = Stay(training, self._by_watcher)
            _push_mode(watcher)
        return training
