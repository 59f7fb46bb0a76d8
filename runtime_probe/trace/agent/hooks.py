"""Attaches a session to torch, straight after torch is imported."""

from __future__ import annotations

import atexit
import os
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode
from torch.utils.data import dataloader
from torch.utils.data._utils import worker

from .exactness import keep_composites_exact
from .messages import Settings
from .session import Session
from .shield import Function, observed
from .training import Training

_session: Session
_kernels: object


def install(settings: Settings) -> None:
    global _kernels
    _begin(settings)
    _kernels = keep_composites_exact(lambda: _session.training.watcher)
    _observe(torch.autograd, "_engine_run_backward", Training.backward)
    _observe(torch.amp.GradScaler, "scale", Training.scale)
    _observe(torch.amp.GradScaler, "step", Training.scaler_step)
    _observe(dataloader._BaseDataLoaderIter, "__next__", Training.next_batch)
    _observe(dataloader._BaseDataLoaderIter, "_next_index", Training.next_indices)
    _observe(torch.optim.Optimizer, "_patch_step_function", Training.new_optimizer)
    _observe_optimizers()
    worker._worker_loop = observed(worker._worker_loop, _leave_alone)
    os.register_at_fork(after_in_child=_begin_again)
    atexit.register(_finish)
    os._exit = observed(os._exit, _finish_first)  # How a forked process ends.


def _begin(settings: Settings) -> None:
    global _session
    _session = Session(settings)
    _session.training.watcher.__enter__()  # type: ignore[no-untyped-call]


def _begin_again() -> None:
    inherited = _session.training.watcher
    if _get_current_dispatch_mode() is inherited:
        inherited.__exit__(None, None, None)  # type: ignore[no-untyped-call]
    inherited.active = False
    _begin(_session.settings)


def _observe(owner: Any, name: str, method: Function) -> None:
    setattr(owner, name, _through_session(getattr(owner, name), method))


def _through_session(original: Function, method: Function) -> Function:
    return observed(original, lambda *args, **kwargs: method(_session.training, *args, **kwargs))


def _observe_optimizers() -> None:
    """torch wraps the `step` of each optimizer class when the class is first used."""
    wrap = torch.optim.Optimizer.profile_hook_step

    def wrap_and_observe(step: Function) -> Function:
        return _through_session(wrap(step), Training.optimizer_step)

    torch.optim.Optimizer.profile_hook_step = staticmethod(wrap_and_observe)  # type: ignore[method-assign,assignment]


def _leave_alone(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    """A loader's worker is judged by the batches that it gives."""
    atexit.unregister(_finish)
    with _session.training.watcher.switched(on=False):
        return proceed(*args, **kwargs)


def _finish() -> None:
    _session.finish()


def _finish_first(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    try:
        if _session.training.has_seen_anything:
            _finish()
    finally:
        proceed(*args, **kwargs)
