"""Runs an excerpt under several readings of its free values, and checks the verdict with a control."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import nullcontext, suppress

import torch

from . import repro
from .branches import open_tests
from .machine import Machine, Unsuitable
from .repairs import Excerpt, readable
from .scenes.loop import Loop
from .slices import NOT_PLANTED, Request, Slice, Trial
from .takes import Take, World, take

MAX_REPAIRS = 30
MAX_UNTAKEN_BRANCHES = 24
SHORT = {"number": 3, "length": 7, "truth": True}
LONG = {"number": 8, "length": 70, "truth": True}
SWITCHED_OFF = {"number": 3, "length": 7, "truth": False}
UNEQUAL = {"number": 9, "length": 70, "truth": True, "spread": 23}
"""Elsewhere all free numbers are equal, so that a division by the number of ranks would pass for a mean."""


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    stage = _Stage(sliced, machine)
    trial = sliced.vetted(stage.trial())
    if trial.verdict != "confirmed" or not sliced.fixed:
        return trial
    fixed, holds = _Stage(sliced.fixed, machine), None
    with suppress(Unsuitable):
        holds = sliced.fixed.vetted(fixed.trial()).holds
    if fixed.errors > stage.errors:
        holds = False
    return trial._replace(fix_holds=None if holds and sliced.facts["has_unseen_readers"] else holds)


class _Stage:
    def __init__(self, sliced: Slice, machine: Machine) -> None:
        self._sliced, self._excerpt = sliced, Excerpt(sliced.facts["code"])
        self._is_a_loop = issubclass(repro.stand_ins()[sliced.facts["scene"].partition("(")[0]], Loop)
        self._device = machine.device if self._is_a_loop else "cpu"  # Loaders and their forked workers belong there.
        self._clean: list[Take] = []
        """The takes that showed no failure."""
        self.errors = 0
        """How many statements raised."""

    def trial(self) -> Trial:
        decisive, doubt = self._decisive(self._rehearsed())
        if decisive.fails:
            doubt = self._other_cause(decisive)
        elif decisive.fails is False:
            doubt = doubt or self._blind_spot(decisive)
        escapes = (f"`{callee}` leaves the {name} as it is" for callee, name in decisive.escapes[:4])
        assumptions = [*self._sliced.assumptions, *self._excerpt.assumptions, *escapes]
        assumptions += ["what is large behaves as it does at a smaller size"] * decisive.has_cut_sizes
        if doubt or decisive.fails is None:
            return Trial("inconclusive", None, doubt or decisive.what, assumptions=assumptions)
        if decisive.fails:
            return Trial("confirmed", None, decisive.what, repro=self._script(decisive), assumptions=assumptions)
        return Trial("dismissed", None, decisive.what, assumptions=assumptions)

    def _perform(self, world: World, forced: Mapping[str, bool] | None = None) -> Take:
        with torch.device(self._device) if self._device != "cpu" else nullcontext():
            done = take(self._excerpt, self._sliced.facts, world, forced or {})
        self._clean += [done] * (done.fails is False)
        return done

    def _rehearsed(self) -> Take:
        """The first take that reaches everything that is watched."""
        world: World = SHORT
        for _ in range(MAX_REPAIRS):
            done = self._perform(world)
            if done.raised_at is not None:
                self.errors += 1
                if not self._excerpt.cut(done.raised_at, "(AttributeError" in done.what):
                    # The statement may lie in a branch that leads away from what is watched.
                    obstacles = (self._excerpt.obstacle(each, done.lines) for each in self._sliced.facts["watched"])
                    if not ((detour := next(filter(None, obstacles), None)) and self._excerpt.force(*detour)):
                        raise Unsuitable(done.what)
            elif not done.missing:
                return done
            elif not (obstacle := self._excerpt.obstacle(done.missing[0], done.lines)):
                break
            elif world is SHORT and "%" in ast.unparse(obstacle[0].test):
                world = LONG
            elif not self._excerpt.force(*obstacle):
                break
        place = done.missing[0].rstrip(" 0123456789") if done.missing else "end"
        raise Unsuitable(f"no run on the stand-ins reaches the {place}")

    def _decisive(self, done: Take) -> tuple[Take, str | None]:
        """A run that shows no failure is repeated: longer, and with every unknown setting off."""
        if not done.fails and done.world is not LONG:
            longer = self._perform(LONG)
            done = done if longer.fails is None and done.fails is None else longer
        if not done.fails and (off := self._perform(SWITCHED_OFF)).fails:
            return (off, None) if done.fails is None else (done, "it depends on settings that are out of sight")
        return done, None

    def _other_cause(self, failure: Take) -> str | None:
        cured = self._perform(failure.world | {"control": "cured"})
        if cured.fails is False:
            return None
        if cured.fails:
            return f"{failure.what}, but also once the flagged spot is cured, so the cause may lie elsewhere"
        return f"{failure.what}, but once the flagged spot is cured, {cured.what}"

    def _blind_spot(self, success: Take) -> str | None:
        """Why the runs may have missed a real failure."""
        if not self._excerpt.is_faithful:
            return f"{success.what}, but only once the code was changed to run"
        if self._is_a_loop and self._perform(UNEQUAL).fails is not False:
            return "it depends on numbers that are out of sight"
        answers = {answer for done in self._clean for answer in done.answers}
        if not self._perform(success.world | {"control": "planted"}).fails:
            return NOT_PLANTED
        tests = open_tests(self._excerpt.code)
        untaken = [(test, way) for test in tests for way in (True, False) if (ast.unparse(test), way) not in answers]
        if len(untaken) > MAX_UNTAKEN_BRANCHES:
            return "the code has too many branches to try them all"
        for test, way in untaken:
            if self._perform(success.world, {ast.unparse(test): way}).fails:
                return f"it fails if `{readable(test)}` is {str(way).lower()}, as it may be in a real run"
        return None

    def _script(self, failure: Take) -> str:
        facts, world = self._sliced.facts, ", ".join(f"{name}={value}" for name, value in failure.world.items())
        ending = [f"torch.set_default_device({self._device!r})"] * (self._device != "cpu")
        ending += [f"fails, what = {facts['scene']}.observe(sliced, {world})", "assert not fails, what"]
        methods = None if "in_workers" in failure.methods else failure.methods  # A worker's go unseen.
        return repro.script(self._excerpt.code, ending, methods)
