"""Runs a script's seeding and its loader several times, each from fresh random state."""

from __future__ import annotations

import importlib
import pkgutil
import random
import time
from contextlib import suppress
from typing import Any

import torch

from .machine import Machine
from .slices import Request, Slice, Trial

DATASET_SIZE = 256
RUNS = 24
"""A seed drawn from a few values may well come up twice."""
_fresh = random.SystemRandom()


def run(sliced: Slice, request: Request, precision: str, machine: Machine) -> Trial:
    first_seeds, first_order = _start(sliced)
    for attempt in range(RUNS):
        if attempt == 1 and sliced.facts["reads_clock"]:
            time.sleep(1.1)
        seeds, order = _start(sliced)
        if order != first_order:
            return Trial("confirmed", None, "two starts gave the samples in different orders")
        if seeds != first_seeds:
            return Trial("confirmed", None, "two starts used different seeds")
    if sliced.facts["reads_clock"]:
        return Trial("inconclusive", None, "the seed did not change within a second, but it reads the clock")
    return Trial("dismissed", None, "every start used the same seeds and gave the same order")


def _start(sliced: Slice) -> tuple[list[int], list[Any] | None]:
    """What a new process would do."""
    _seed(["torch", "numpy", "random"], _fresh.getrandbits(32))
    used, process_id = [], _fresh.randrange(2, 2**22)

    def seed(generators: list[str], value: Any) -> None:
        used.append(_fresh.getrandbits(32) if value is None else int(value))
        _seed(generators, used[-1])

    def load(name: str) -> Any:
        return (lambda: process_id) if name == "os.getpid" else pkgutil.resolve_name(name)

    loader = sliced.function(seed=seed, load=load, dataset=range(DATASET_SIZE))()["loader"]
    return used, None if loader is None else [batch.tolist() for batch in loader]


def _seed(generators: list[str], value: int) -> None:
    if "torch" in generators:
        torch.default_generator.manual_seed(value % 2**64)
    if "random" in generators:
        random.seed(value)
    if "numpy" in generators:
        with suppress(ImportError):
            importlib.import_module("numpy.random").seed(value % 2**32)
