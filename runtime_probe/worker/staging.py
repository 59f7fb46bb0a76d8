"""Runs an excerpt in its scene, under several readings of its free values."""

from __future__ import annotations

import ast
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from types import FrameType
from typing import Any, NamedTuple

import torch

from . import repro
from .machine import Machine, Unsuitable
from .repairs import Excerpt
from .slices import Request, Slice, Trial, first_line

MAX_REPAIRS = 30
FILE = "<excerpt>"
SHORT = {"number": 3, "length": 7, "truth": True}
LONG = {"number": 8, "length": 70, "truth": True}
SWITCHED_OFF = {"number": 3, "length": 7, "truth": False}
World = dict[str, Any]


class Take(NamedTuple):
    world: World
    fails: bool | None
    what: str
    lines: set[int]
    methods: set[str]
    """The names of the stand-ins' functions that ran."""
    missing: list[str]
    """The watched expressions that did not run."""
    escapes: list[tuple[str, str]]
    raised_at: int | None = None


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    trial = _trial(sliced, machine)
    with suppress(Unsuitable):
        if trial.verdict == "confirmed" and sliced.fixed:
            return trial._replace(fix_holds=_trial(sliced.fixed, machine).holds)
    return trial


def _trial(sliced: Slice, machine: Machine) -> Trial:
    # Loops run on the device. Loaders and their forked workers belong on the CPU.
    device = machine.device if sliced.facts["scene"].startswith("Loop(") else "cpu"
    excerpt = Excerpt(sliced.facts["code"])

    def perform(world: World) -> Take:
        with torch.device(device) if device != "cpu" else nullcontext():
            return _take(excerpt, sliced.facts, world)

    take, doubt = _decisive(_rehearsed(excerpt, perform), perform)
    escapes = (f"`{callee}` leaves the {name} as it is" for callee, name in take.escapes[:4])
    assumptions = [*sliced.assumptions, *excerpt.assumptions, *escapes]
    if take.fails:
        script = _script(Slice(sliced.facts | {"code": excerpt.code}), take, device)
        return Trial("confirmed", None, take.what, repro=script, assumptions=assumptions)
    if take.fails is False and not (doubt or excerpt.is_faithful):
        doubt = f"{take.what}, but only once the code was changed to run"
    verdict = "inconclusive" if doubt or take.fails is None else "dismissed"
    return Trial(verdict, None, doubt or take.what, assumptions=assumptions)


def _decisive(take: Take, perform: Callable[[World], Take]) -> tuple[Take, str | None]:
    """A run that shows no failure is repeated: longer, and with every unknown setting off."""
    if not take.fails and take.world is not LONG:
        longer = perform(LONG)
        take = take if longer.fails is None and take.fails is None else longer
    if not take.fails and (switched_off := perform(SWITCHED_OFF)).fails:
        return (switched_off, None) if take.fails is None else (take, "it depends on settings that are out of sight")
    return take, None


def _script(sliced: Slice, take: Take, device: str) -> str:
    world = ", ".join(f"{name}={value}" for name, value in take.world.items())
    ending = [f"torch.set_default_device({device!r})"] * (device != "cpu")
    ending += [f"fails, what = {sliced.facts['scene']}.observe(sliced, {world})", "assert not fails, what"]
    return repro.script(sliced, ending, None if "in_workers" in take.methods else take.methods)  # A worker's go unseen.


def _rehearsed(excerpt: Excerpt, perform: Callable[[World], Take]) -> Take:
    """The first take that reaches everything that is watched."""
    world = SHORT
    for _ in range(MAX_REPAIRS):
        take = perform(world)
        if take.raised_at is not None:
            if not excerpt.cut(take.raised_at, "(AttributeError" in take.what):
                raise Unsuitable(take.what)
        elif not take.missing:
            return take
        elif not (obstacle := excerpt.obstacle(take.missing[0], take.lines)):
            break
        elif world is SHORT and "%" in ast.unparse(obstacle[0].test):
            world = LONG
        elif not excerpt.force(*obstacle):
            break
    raise Unsuitable(f"no run on the stand-ins reaches the {take.missing[0] if take.missing else 'end'}")


def _take(excerpt: Excerpt, facts: dict[str, Any], world: World) -> Take:
    namespace = repro.stand_ins()
    exec(compile(excerpt.code, FILE, "exec"), namespace)
    torch.manual_seed(0)
    lines: set[int] = set()
    methods = {"__getattr__", "__repr__"}

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename != FILE:
            methods.update([frame.f_code.co_name] if "scenes." in frame.f_globals.get("__name__", "") else [])
            return None
        if event == "line":
            lines.add(frame.f_lineno)
        return trace

    sys.settrace(trace)
    try:
        scene = eval(facts["scene"], namespace)
        fails, what = scene.observe(namespace["sliced"], **world)
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        *_, line = 0, *(row for frame, row in frames if frame.f_code.co_filename == FILE)
        where = excerpt.statement_at(line)
        return Take(
            world, None, f"{where} does not run on the stand-ins ({first_line(error)})", lines, methods, [], [], line
        )
    finally:
        sys.settrace(None)
    missing = [name for name in facts["watched"] if not scene.seen.get(name)]
    what = f"a run on the stand-ins did not reach the {missing[0]}" if missing else what
    return Take(world, None if missing else fails, what, lines, methods, missing, scene.escapes())
