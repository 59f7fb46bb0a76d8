"""Counts a process's steps. It needs no watcher, so `--steps` holds after the watching has ended."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from . import graph
from .capture import Capture
from .places import project_files
from .shield import Function
from .updates import Updates

LONGEST_PREPARATION = 1000


class Calls(threading.local):
    is_stepping = False
    optimizer_steps = 0


class Steps:
    """Each method with a `proceed` stands around one of torch's, and calls it once."""

    def __init__(self, capture: Capture, on_count: Callable[[int], None]) -> None:
        self.done = 0
        self.has_optimizer = False
        self.updates = Updates(self._count)
        self._capture = capture
        self._on_count = on_count
        self._calls = Calls()
        self._passes = 0
        self._gradients = 0
        """Since the last step."""
        self._most_gradients = 0
        """In one step."""
        self._by_optimizer: Any = WeakIdKeyDictionary()
        self._by_graph: Any = WeakIdKeyDictionary()
        self._captured: list[Any] = []
        """The optimizers that have stepped in the CUDA graph being captured; None for a pass without one."""

    def backward(self, proceed: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if graph.is_nested() or self._calls.is_stepping:
            return proceed(tensors, *args, **kwargs)
        is_a_step = kwargs.get("accumulate_grad") and not self.has_optimizer
        if not (self.has_optimizer or (is_a_step and self.updates.done) or self._capture.is_under_way()):
            self.updates.see_gradient(graph.leaves(tensors))
        result = proceed(tensors, *args, **kwargs)
        self._gradients += 1
        if is_a_step:
            self._count_step_of(None)
        return result

    def uncounted(self, limit: int) -> int:
        """The gradients at the end of a run that may have belonged to steps beyond the limit."""
        if self.done >= limit:  # They were taken for preparation, and no optimizer came.
            return self.done
        return self._gradients if self._gradients > self._most_gradients else 0

    def total(self) -> int:
        """With the update that no gradient has followed yet."""
        if self.has_optimizer or self._passes:
            return self.done
        return self.done + self.updates.is_one_unseen

    def is_preparing(self) -> bool:
        """Passes that update nothing, as for Fisher information, in a script that will build an optimizer."""
        if self.has_optimizer or self.updates.done or self.done > LONGEST_PREPARATION:
            return False
        return any(map(_names_an_optimizer, project_files()))

    def weights_among(self, tensors: list[Any]) -> list[Any]:
        """Without an optimizer, a script may train any tensor."""
        if not self.has_optimizer:
            return tensors
        groups = [group for optimizer in list(self._by_optimizer) for group in vars(optimizer).get("param_groups", [])]
        held = {id(each) for group in groups for each in group["params"]}
        return [each for each in tensors if isinstance(each, torch.nn.Parameter) or id(each) in held]

    def new_optimizer(self, proceed: Function, optimizer: Any) -> Any:
        self._meet(optimizer)
        return proceed(optimizer)

    def _meet(self, optimizer: Any) -> None:
        """What came before the first one was preparation. Optimizers that take turns share their steps."""
        if not self.has_optimizer:
            self.has_optimizer, self.done = True, 0
            self.updates.is_expecting = False
            self._on_count(0)
        self._by_optimizer.setdefault(optimizer, self.done)

    def optimizer_step(self, proceed: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if self._calls.is_stepping:  # An optimizer that calls another.
            return proceed(optimizer, *args, **kwargs)
        self._meet(optimizer)  # A fork inherits one.
        self._calls.is_stepping = True
        try:
            result = proceed(optimizer, *args, **kwargs)
        finally:
            self._calls.is_stepping = False
        self._count_step_of(optimizer)
        return result

    def scaler_step(self, proceed: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """A step that the scaler skips still counts, or a run that skips them all would never stop."""
        before = self._calls.optimizer_steps
        result = proceed(scaler, optimizer, *args, **kwargs)
        if self._calls.optimizer_steps == before and self.has_optimizer:
            self._count_step_of(getattr(optimizer, "optimizer", optimizer))
        return result

    def begin_capture(self, proceed: Function, cuda_graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._captured = []
        return self._capture.begin(proceed, cuda_graph, *args, **kwargs)

    def end_capture(self, proceed: Function, cuda_graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._by_graph[cuda_graph], self._captured = self._captured, []
        return self._capture.end(proceed, cuda_graph, *args, **kwargs)

    def replay(self, proceed: Function, cuda_graph: Any, *args: Any, **kwargs: Any) -> Any:
        result = proceed(cuda_graph, *args, **kwargs)
        for optimizer in self._by_graph.get(cuda_graph, []):
            if optimizer is not None or not self.has_optimizer:
                self._count_step_of(optimizer)
        return result

    def _count_step_of(self, optimizer: Any) -> None:
        self._calls.optimizer_steps += 1
        if self._capture.is_under_way():  # It runs when the graph is replayed.
            self._captured.append(optimizer)
        elif optimizer is None:
            self._passes += 1
            self._count(self._passes)
        else:
            self._by_optimizer[optimizer] = steps = self._by_optimizer.get(optimizer, 0) + 1
            self._count(steps)

    def _count(self, steps: int) -> None:
        self._most_gradients, self._gradients = max(self._most_gradients, self._gradients), 0
        self.done = max(self.done, steps)
        self._on_count(self.done)


@cache
def _names_an_optimizer(path: str) -> bool:
    return Path(path).is_file() and bool(re.search(rb"(?m)^[^#\n]*(\boptim\b|Trainer\()", Path(path).read_bytes()))
