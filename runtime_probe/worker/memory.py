"""The worker's memory cap."""

from __future__ import annotations

import os
import sys
import threading
import time
from pathlib import Path

ALLOWANCE = {"cpu": 2**30, "cuda": 4 * 2**30}
"""In bytes, beyond what torch took to load. CUDA loads its libraries as they are needed."""
OVER_THE_CAP = "it needs more memory than the probe allows"
_POLL_SECONDS = 0.05


def cap_memory(device: str) -> None:
    """Where the system can refuse an allocation, it does. Elsewhere the worker ends once it has taken too much."""
    if sys.platform == "win32":
        return
    import resource

    usage = Path("/proc/self/statm")

    def in_use() -> int:
        if usage.exists():  # Linux hands the parent's peak down to a new program, so that says nothing here.
            return int(usage.read_text().split()[1]) * resource.getpagesize()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def guard(limit: int) -> None:
        while in_use() <= limit:
            time.sleep(_POLL_SECONDS)
        os.write(2, f"\n{OVER_THE_CAP}\n".encode())
        os._exit(1)

    threading.Thread(target=guard, args=(in_use() + ALLOWANCE[device],), daemon=True).start()
    if device == "cpu" and usage.exists():  # CUDA reserves far more than it uses.
        limit = int(usage.read_text().split()[5]) * resource.getpagesize() + ALLOWANCE[device]
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or soft > limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators raise a `RuntimeError`."""
    signs = ("can't allocate memory", "out of memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
