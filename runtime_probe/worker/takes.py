"""One run of an excerpt in its scene."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Mapping
from types import FrameType
from typing import Any, NamedTuple

import torch

from . import branches, repro
from .memory import is_out_of_memory
from .repairs import Excerpt
from .scenes.small import Room
from .slices import first_line

FILE = "<excerpt>"
World = dict[str, Any]
"""What the scene takes free values to be, and the control that it applies."""


class Take(NamedTuple):
    world: World
    fails: bool | None
    what: str
    lines: set[int]
    answers: set[tuple[str, bool]]
    """Each test by its text, with an answer that it gave."""
    methods: set[str]
    """The names of the stand-ins' functions that ran."""
    missing: list[str]
    """The watched expressions that did not run."""
    escapes: list[tuple[str, str]]
    raised_at: int | None = None
    has_cut_sizes: bool = False


def take(excerpt: Excerpt, facts: dict[str, Any], world: World, forced: Mapping[str, bool]) -> Take:
    lines: set[int] = set()
    answers: set[tuple[str, bool]] = set()
    methods = {"__getattr__", "__repr__"}

    def answered(test: str, value: object) -> bool:
        answers.add((test, answer := forced.get(test, bool(value))))
        return answer

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename != FILE:
            methods.update([frame.f_code.co_name] if "scenes." in frame.f_globals.get("__name__", "") else [])
            return None
        if event == "line":
            lines.add(frame.f_lineno)
        return trace

    namespace = repro.stand_ins() | {branches.HOOK: answered}
    exec(compile(branches.instrumented(excerpt.code), FILE, "exec"), namespace)
    torch.manual_seed(0)
    sys.settrace(trace)
    try:
        scene = eval(facts["scene"], namespace)
        fails, what = scene.observe(namespace["sliced"], **world)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        frames = traceback.walk_tb(error.__traceback__)
        *_, line = 0, *(row for frame, row in frames if frame.f_code.co_filename == FILE)
        what = f"{excerpt.statement_at(line)} does not run on the stand-ins ({first_line(error)})"
        return Take(world, None, what, lines, answers, methods, [], [], line)
    finally:
        sys.settrace(None)
    missing = [name for name in facts["watched"] if not scene.seen.get(name)]
    what = f"a run on the stand-ins did not reach the {missing[0]}" if missing else what
    return Take(
        world, None if missing else fails, what, lines, answers, methods, missing, scene.escapes(), None, Room.was_short
    )
