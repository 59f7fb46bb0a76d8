"""Runs an experiment on each slice in each precision, and sums the trials up in a verdict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import alignment, kernels, staging, statement
from .machine import Machine, Unsuitable
from .memory import OVER_THE_CAP, is_out_of_memory
from .numbers import gradient, small_differences, sweep
from .slices import Request, Slice, Trial, first_line

Experiment = Callable[[Slice, Request, str, Machine], Trial]
EXPERIMENTS: dict[str, Experiment] = {
    "sweep": sweep.run,
    "collisions": small_differences.collisions,
    "stalling": small_differences.stalling,
    "gradient": gradient.run,
    "alignment": alignment.run,
    "scene": staging.run,
    "statement": statement.run,
    "kernels": kernels.run,
}
IGNORE_PRECISION = ("scene", "statement", "stalling")


def run_experiment(request: Request, machine: Machine) -> dict[str, Any]:
    slices = [Slice(each) for each in request["slices"]]
    results: dict[str, tuple[Trial, Slice]] = {}
    for precision in request["precisions"]:
        if results and request["experiment"] in IGNORE_PRECISION:
            results[precision] = next(iter(results.values()))
        else:
            results[precision] = _in_precision(slices, request, precision, machine)
    decisive, sliced = min(results.values(), key=_rank)
    agreeing = [precision for precision, (trial, _) in results.items() if trial.verdict == decisive.verdict]
    return {
        "verdict": decisive.verdict,
        "reason": decisive.reason + ("" if len(agreeing) == len(results) else f" in {', '.join(agreeing)}"),
        "precisions": {
            name: {"verdict": trial.verdict, "witness": trial.witness, "fix_holds": trial.fix_holds}
            for name, (trial, _) in results.items()
        },
        "repro": decisive.repro,
        "assumptions": sliced.assumptions if decisive.assumptions is None else decisive.assumptions,
    }


def _rank(result: tuple[Trial, Slice]) -> tuple[int, bool]:
    """One confirmation is enough, and a dismissal needs them all."""
    return ("confirmed", "inconclusive", "dismissed").index(result[0].verdict), not result[0].reason


def _in_precision(slices: list[Slice], request: Request, precision: str, machine: Machine) -> tuple[Trial, Slice]:
    results = [(Trial("dismissed", "this branch is not taken"), slices[0])]
    if not request.get("complete", True):
        results.append((Trial("inconclusive", None, "the code has too many branches to try them all"), slices[0]))
    for sliced in slices:
        if precision in sliced.facts.get("precisions", [precision]):
            # Once there is a doubt, only a confirmation can change the verdict.
            doubt = next((trial.reason for trial, _ in results if trial.verdict == "inconclusive"), None)
            results.append((_trial(sliced, request | {"doubt": doubt}, precision, machine), sliced))
            if results[-1][0].verdict == "confirmed":
                break
    return min(results, key=_rank)


def _trial(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    torch.manual_seed(0)
    try:
        trial = EXPERIMENTS[request["experiment"]](sliced, request, precision, machine)
        doubt = sliced.facts["doubts"].get("any confirmation") if trial.verdict == "confirmed" else None
        return Trial("inconclusive", None, doubt) if doubt else trial
    except Unsuitable as error:
        return Trial("inconclusive", None, str(error))
    except Exception as error:
        reason = OVER_THE_CAP if is_out_of_memory(error) else f"the slice did not run ({first_line(error)})"
        return Trial("inconclusive", None, reason)
