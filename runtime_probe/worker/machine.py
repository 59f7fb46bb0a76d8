"""The device, and what each precision means on it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import torch

from .cpu_autocast import follow_cuda_policy

OLDEST_TORCH = (2, 4)
_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Unsuitable(Exception):
    """This interpreter or device cannot do what was asked. The message says why."""


class Machine:
    def __init__(self, wanted: str, autocast_lists: dict[str, list[str]]) -> None:
        if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST_TORCH:
            raise Unsuitable(f"the probe needs torch 2.4 or later, and found {torch.__version__}")
        self._autocast_lists = autocast_lists
        self.notice = ""
        self.device = "cpu"
        problem = None if wanted == "cpu" else _cuda_problem()
        if wanted == "cuda" and problem:
            raise Unsuitable(f"--device cuda: {problem}")
        if wanted != "cpu" and not problem:
            self.device = "cuda"
        elif wanted != "cpu" and torch.cuda.is_available():
            self.notice = f"{problem}; probing on the CPU instead"
        torch.set_num_threads(1)

    @cached_property
    def _can_autocast(self) -> bool:
        return self.device == "cuda" or follow_cuda_policy(self._autocast_lists)

    @contextmanager
    def running(self, precision: str) -> Iterator[None]:
        """New tensors go to the device and, in an `amp-` precision, CUDA's autocast policy holds."""
        is_mixed = precision.startswith("amp-")
        if is_mixed and not self._can_autocast:
            raise Unsuitable(f"CUDA's autocast cannot be followed on a CPU with torch {torch.__version__}")
        half = activation_dtype(precision) if is_mixed else None
        with torch.device(self.device), torch.autocast(self.device, half, enabled=is_mixed, cache_enabled=False):
            yield


def activation_dtype(precision: str) -> torch.dtype:
    return _DTYPES[precision[-4:]]


def _cuda_problem() -> str | None:
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} sees no CUDA device"
    try:
        torch.zeros(2**26, device="cuda").sum().item()
    except RuntimeError as error:
        return f"the GPU is full or unusable ({str(error).splitlines()[0][:80]})"
    return None
