"""Tells trainlint where a rank stands still, which the rank itself can no longer do."""

from __future__ import annotations

import _thread
import json
import os
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import Any

import torch

from . import notices
from .gauges import tensors_in
from .messages import STILL_SECONDS, Standstill
from .places import stack_of
from .settings import Settings

POLL_SECONDS = 0.5
_COMMUNICATES = tuple(
    os.path.join(os.path.dirname(torch.__file__), *each.split("/"))
    for each in ("distributed/", "nn/parallel/distributed.py", "autograd/graph.py")
)
_POINT_TO_POINT = ("send", "recv")


class Collectives:
    def __init__(self, settings: Settings) -> None:
        self.operators = 0
        """How many have run, as a sign of life."""
        self._settings = settings
        self.count, self._last = 0, ""

    def see(self, name: str, arguments: dict[str, Any], thread: int) -> None:
        kind = name.partition(".")[2].strip("_")
        if kind.startswith(_POINT_TO_POINT) or kind == "wait_tensor" or not torch.distributed.is_initialized():
            return
        if not self.count:
            _thread.start_new_thread(self._watch, (torch.distributed.get_rank(), thread))
        self.count += 1
        self._last = kind if kind == "barrier" else f"{kind} of {sum(each.numel() for each in tensors_in(arguments))}"

    def _watch(self, rank: int, thread: int) -> None:
        """It takes no lock, since the rank may hang while it holds one."""
        operators, since, has_told = -1, 0.0, False
        with suppress(Exception):
            while frame := sys._current_frames().get(thread):
                if operators != self.operators:
                    if has_told:
                        notices.send(self._settings, "standstill")
                    operators, since, has_told = self.operators, time.monotonic(), False
                elif not has_told and time.monotonic() > since + STILL_SECONDS:
                    has_told = notices.send(self._settings, "standstill", json.dumps(self._standstill(rank, frame)))
                del frame  # It holds the job's tensors.
                time.sleep(POLL_SECONDS)

    def _standstill(self, rank: int, frame: FrameType) -> Standstill:
        return {
            "rank": rank,
            "stack": stack_of(frame),
            "collectives": self.count,
            "last": self._last,
            "communicates": frame.f_code.co_filename.startswith(_COMMUNICATES),
        }
