"""Keeps `torch.compile` out of the agent's code, and leaves the user's code compiled as it was."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

Function = Callable[..., Any]
_frames: Any = torch._C._dynamo.eval_frame


def never_compile(function: Function) -> Function:
    """This frame alone. torch's own decorator would import the compiler, which takes seconds."""
    if hasattr(_frames, "set_code_exec_strategy"):
        strategy = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT)
        _frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        _frames.skip_code(function.__code__)
    return function


set_compiler: Callable[[Any], Any] = _frames.set_eval_frame
"""Takes the compiler's frame callback, or None, and returns the one before."""


def observed(original: Function, observer: Function) -> Function:
    """`observer` is called in the original's place, with the original as its first argument."""

    @wraps(original)
    @never_compile
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        compiler = set_compiler(None)

        @never_compile
        def proceed(*args: Any, **kwargs: Any) -> Any:
            set_compiler(compiler)
            try:
                return original(*args, **kwargs)
            finally:
                set_compiler(None)

        try:
            return observer(proceed, *args, **kwargs)
        finally:
            set_compiler(compiler)

    vars(wrapper)["_torchdynamo_disable"] = True  # A compiled caller breaks its graph here.
    return wrapper
