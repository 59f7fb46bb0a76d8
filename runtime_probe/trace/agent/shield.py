"""Stands between the job and the agent: `torch.compile` does not get in, and a fault does not get out."""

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


def observed(original: Function, observer: Function, on_fault: Callable[[Exception], None]) -> Function:
    """`observer` is called in the original's place, with the original as its first argument.

    Should the observer fail, the original still runs once, and its caller gets its own result or exception.
    """

    @wraps(original)
    @never_compile
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        compiler = set_compiler(None)
        results: list[Any] = []
        errors: list[BaseException] = []

        @never_compile
        def proceed(*args: Any, **kwargs: Any) -> Any:
            set_compiler(compiler)
            try:
                results.append(original(*args, **kwargs))
            except BaseException as error:
                errors.append(error)
                raise
            finally:
                set_compiler(None)
            return results[0]

        try:
            try:
                return observer(proceed, *args, **kwargs)
            except Exception as error:
                if errors and error is errors[0]:
                    raise
                on_fault(error)
            if errors:
                raise errors[0]
            return results[0] if results else proceed(*args, **kwargs)
        finally:
            errors.clear()  # Its traceback holds this frame, and with it the job's tensors.
            set_compiler(compiler)

    vars(wrapper)["_torchdynamo_disable"] = True  # A compiled caller breaks its graph here.
    return wrapper
