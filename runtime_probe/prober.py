"""Gives findings their verdicts."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from trainlint.api import (
    OWN_CODES,
    Claim,
    Finding,
    Fix,
    Function,
    Outcome,
    Precision,
    Trial,
    Value,
    Verdict,
    claims,
    is_unused,
    part_of,
)
from trainlint.linting.checker import Checker
from trainlint.linting.progress import tracked

from .client import Worker, WorkerLost
from .experiments.requests import request_for
from .slice.program import CannotSlice

DEFAULT_TIMEOUT = 60.0


class Prober:
    def __init__(self, python: str | None = None, device: str = "auto", timeout: float = DEFAULT_TIMEOUT) -> None:
        self._worker = Worker(python, device, timeout)
        self._replies: dict[str, dict[str, Any]] = {}

    def __enter__(self) -> Prober:
        self._worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    def judge(self, findings: Sequence[Finding], checker: Checker) -> list[Finding]:
        """A finding that the analysis holds to be guarded is dropped where the probe cannot tell."""
        assert self._worker.device  # Without torch the run fails, even where there is nothing to probe.
        judged = tracked(self._judged(findings, checker), len(findings), "Probing")
        return [each for each in judged if not (each.guarded and each.probe and each.probe.outcome == "inconclusive")]

    def _judged(self, findings: Sequence[Finding], checker: Checker) -> Iterator[Finding]:
        for path, group in groupby(findings, lambda finding: finding.span.path):
            result = checker.lint(path)
            for finding in group:
                key = finding.code, finding.span
                precisions = result.precisions[key]() if key in result.precisions else ()
                is_own = finding.code in OWN_CODES
                yield (
                    finding
                    if is_own
                    else replace(finding, probe=self.verdict(result.claims.get(key), precisions, finding.fix))
                )

    def verdict(self, claim: Claim | None, precisions: Sequence[Precision], fix: Fix | None = None) -> Verdict:
        device = self._worker.device
        if claim is None:
            return Verdict("inconclusive", device, "neither the probe nor `trainlint trace` has a test for this")
        if isinstance(claim, claims.ShowsInARun):
            return Verdict(
                "inconclusive", device, f"only a real run can settle this: `trainlint trace` checks `{claim.check}`"
            )
        try:
            request = request_for(claim, fix, precisions)
            key = json.dumps(request)
            reply = self._replies[key] = self._replies.get(key) or self._worker.ask(request)
        except (CannotSlice, WorkerLost) as error:
            return Verdict("inconclusive", device, str(error))
        except Exception as error:
            return Verdict("inconclusive", device, f"the code could not be sliced ({type(error).__name__})")
        trials = {name: Trial(**trial) for name, trial in reply["precisions"].items()}
        outcome: Outcome = reply["verdict"]
        if outcome == "confirmed" and (function := _function_of(claim)) and is_unused(function):
            name = ".".join(each.name for each in (function.owner, function) if each)
            return Verdict(
                "inconclusive", device, f"nothing in the project is seen to run `{name}`; if it ran, {reply['reason']}"
            )
        return Verdict(outcome, device, reply["reason"], trials, tuple(reply["assumptions"]), reply["repro"])


def _function_of(claim: Claim) -> Function | None:
    """The one that holds the flagged code. A claim about a whole run has none."""
    match claim:
        case claims.LoopDeparts():
            flagged = claim.effects[0].value
        case claims.Overflows():
            flagged = claim.fill.operation.value
        case claims.Misaligned():
            flagged = claim.loss.value
        case claims.RunsDiffer() | claims.KernelDiffers() | claims.Miscounts():
            return None
        case claims.SnapshotMoves():
            flagged = claim.state
        case claims.MissesTheHorizon():
            flagged = claim.schedule.value
        case _:
            flagged = next(each for each in vars(claim).values() if isinstance(each, Value))
    return part_of(flagged.scope)
