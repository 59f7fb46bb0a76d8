"""The device, and what each precision means on it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
    def _cpu_can_autocast(self) -> bool:
        return follow_cuda_policy(self._autocast_lists)

    def running(self, precision: str) -> AbstractContextManager[None]:
        """New tensors go to the device and, in an `amp-` precision, CUDA's autocast policy holds."""
        return self._on(self.device, precision)

    def rehearsing(self, precision: str) -> AbstractContextManager[None]:
        """The same on the CPU, for runs that may well raise. On CUDA, one bad index spoils every later kernel."""
        return self._on("cpu", precision)

    @contextmanager
    def _on(self, device: str, precision: str) -> Iterator[None]:
        is_mixed = precision.startswith("amp-")
        if is_mixed and device == "cpu" and not self._cpu_can_autocast:
            raise Unsuitable(f"CUDA's autocast cannot be followed on a CPU with torch {torch.__version__}")
        half = activation_dtype(precision) if is_mixed else None
        place = nullcontext() if self.device == "cpu" else torch.device(device)  # It slows every call down.
        with place, torch.autocast(device, half, enabled=is_mixed, cache_enabled=False):
            yield

    @property
    def is_spoiled(self) -> bool:
        """After a device-side assertion, only a new process can use the device."""
        return self.device == "cuda" and _fails_on_cuda(1) is not None


def activation_dtype(precision: str) -> torch.dtype:
    return _DTYPES[precision[-4:]]


def _cuda_problem() -> str | None:
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} sees no CUDA device"
    error = _fails_on_cuda(2**26)
    return error and f"the GPU is full or unusable ({error})"


def _fails_on_cuda(elements: int) -> str | None:
    try:
        torch.zeros(elements, device="cuda").sum().item()
    except RuntimeError as error:
        return str(error).splitlines()[0][:80]
    return None
