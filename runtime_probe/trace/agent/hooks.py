"""Attaches a session to torch, straight after torch is imported."""

from __future__ import annotations

import atexit
import os
import threading
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode
from torch.utils.data import dataloader
from torch.utils.data._utils import worker

from .exactness import keep_composites_exact
from .session import Session
from .settings import Settings
from .shield import Function, observed
from .steps import Steps
from .training import Training
from .watcher import Watcher

_session: Session
_kernels: object


def install(settings: Settings) -> None:
    """Counting lies outside the watching, so that it holds whatever becomes of that."""
    global _session
    _session = Session(settings)
    os.register_at_fork(after_in_child=_begin_again)
    atexit.register(_finish)
    os._exit = observed(os._exit, _finish_first, _give_up)  # How a forked process ends.
    worker._worker_loop = observed(worker._worker_loop, _leave_alone, _give_up)
    _observe(torch.autograd, "_engine_run_backward", Training.backward, Steps.backward)
    _observe(torch.optim.Optimizer, "_patch_step_function", Training.new_optimizer, Steps.new_optimizer)
    _observe(torch.amp.GradScaler, "step", count=Steps.scaler_step)
    _observe(torch.cuda.CUDAGraph, "capture_begin", count=Steps.begin_capture)
    _observe(torch.cuda.CUDAGraph, "capture_end", count=Steps.end_capture)
    _observe(torch.cuda.CUDAGraph, "replay", count=Steps.replay)
    _observe_optimizers()
    try:
        _begin_watching()
    except Exception as error:
        _give_up(error)


def _begin_watching() -> None:
    global _kernels
    _observe(torch.amp.GradScaler, "scale", Training.scale)
    _observe(torch.optim.lr_scheduler.LRScheduler, "step", Training.scheduler_step)
    _observe(torch.serialization, "load", Training.load)
    torch.load = torch.serialization.load  # Pickle looks for it by both names.
    _observe(torch.nn.Module, "load_state_dict", Training.load_weights)
    _observe(dataloader._BaseDataLoaderIter, "__next__", Training.next_batch)
    _observe(dataloader._BaseDataLoaderIter, "_next_index", Training.next_indices)
    _kernels = keep_composites_exact(_give_up)
    thread: Any = threading.Thread
    thread._bootstrap_inner = observed(thread._bootstrap_inner, _watch_thread, _give_up)
    _session.threads.watch_this_one(awake=True).watcher.announce()


def _begin_again() -> None:
    global _session
    inherited = _session
    try:
        inherited.seen.is_over = True
        if isinstance(mode := _get_current_dispatch_mode(), Watcher):
            mode.leave()
        _session = Session(inherited.settings)
        _session.is_loader_worker = inherited.is_loader_worker
        _session.threads.watch_this_one(awake=True)
    except Exception as error:
        _give_up(error)


def _observe(owner: Any, name: str, watch: Function | None = None, count: Function | None = None) -> None:
    setattr(owner, name, _through_session(getattr(owner, name), watch, count))


def _through_session(function: Function, watch: Function | None, count: Function | None) -> Function:
    def watching(proceed: Function, *args: Any, **kwargs: Any) -> Any:
        if not watch or _session.is_loader_worker:
            return proceed(*args, **kwargs)
        return watch(_session.threads.current(), proceed, *args, **kwargs)

    def counting(proceed: Function, *args: Any, **kwargs: Any) -> Any:
        if not count or _session.is_loader_worker:
            return proceed(*args, **kwargs)
        return count(_session.steps, proceed, *args, **kwargs)

    function = observed(function, watching, _give_up) if watch else function
    return observed(function, counting, _lose_count) if count else function


def _observe_optimizers() -> None:
    """torch wraps the `step` of each optimizer class when the class is first used."""
    wrap = torch.optim.Optimizer.profile_hook_step

    def wrap_and_observe(step: Function) -> Function:
        return _through_session(wrap(step), Training.optimizer_step, Steps.optimizer_step)

    torch.optim.Optimizer.profile_hook_step = staticmethod(wrap_and_observe)  # type: ignore[method-assign,assignment]


def _watch_thread(proceed: Function, thread: Any) -> Any:
    """torch's own threads pin memory, or run the replicas of DataParallel."""
    is_torchs = str(getattr(getattr(thread, "_target", None), "__module__", "")).startswith("torch.")
    if not (is_torchs or _session.is_loader_worker):
        _session.threads.watch_this_one(awake=_session.settings.journal)
    return proceed(thread)


def _leave_alone(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    """A loader's worker is judged by the batches that it gives."""
    _session.is_loader_worker = _session.seen.is_over = True
    _session.threads.current().watcher.leave()
    return proceed(*args, **kwargs)


def _finish() -> None:
    if not _session.is_loader_worker:
        _session.finish()


def _finish_first(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    seen = _session.seen
    try:
        if seen.passes or seen.tape.pending or seen.tape.sites.data():
            _finish()
    finally:
        proceed(*args, **kwargs)


def _give_up(error: Exception) -> None:
    _session.seen.give_up(error)


def _lose_count(error: Exception) -> None:
    _session.lose_count(error)
