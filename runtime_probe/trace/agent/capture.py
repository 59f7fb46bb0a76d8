"""Knows when a CUDA graph is being captured. Waiting for the device would then ruin the capture."""

from __future__ import annotations

from typing import Any

import torch

from .shield import Function


class Capture:
    def __init__(self, accelerators: set[str]) -> None:
        self.has_happened = False
        self._accelerators = accelerators
        self._graphs: set[int] = set()

    def is_under_way(self) -> bool:
        """On this stream, or by way of torch on any other: a wait in any thread is fatal to it."""
        if self._graphs or ("cuda" in self._accelerators and torch.cuda.is_current_stream_capturing()):
            self.has_happened = True
            return True
        return False

    def begin(self, proceed: Function, graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._graphs.add(id(graph))
        try:
            return proceed(graph, *args, **kwargs)
        except BaseException:
            self._graphs.discard(id(graph))
            raise

    def end(self, proceed: Function, graph: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return proceed(graph, *args, **kwargs)
        finally:
            self._graphs.discard(id(graph))
