"""What scenes are staged with. Each definition goes, as source, into the repro scripts that use it."""

from __future__ import annotations

import importlib.util
import os
import pkgutil
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch


class TinyRun:
    """A linear model whose true gradients are known, so that each step can be compared with the correct one."""

    def __init__(self, clips: bool) -> None:
        self.model = torch.nn.Linear(4, 1, bias=False)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 1, 0.5)
        self.scaler = torch.GradScaler(self.model.weight.device.type)
        self.max_norm = 0.5 if clips else float("inf")
        self.kept: Any = 0
        self.history: list[torch.Tensor] = []
        self.wrong_modes: list[str] = []
        self.gradients: list[torch.Tensor] = []
        self.steps: list[tuple[torch.Tensor, list[torch.Tensor], float]] = []
        self.optimizer.register_step_pre_hook(lambda *_: self._record_step())

    def forward(self, learns: bool = True, counts: bool = True, autocast: torch.dtype | None = None) -> torch.Tensor:
        batch, weight = torch.rand(4) + 1, 1e-8 if autocast else 1.0
        if counts:
            self.gradients.append(batch * weight)
        elif self.model.training != learns:
            self.wrong_modes.append("a training pass ran in eval mode" if learns else "an evaluation ran in train mode")
        with torch.autocast(batch.device.type, autocast, enabled=autocast is not None):
            loss: torch.Tensor = self.model(batch).float().sum() * weight
        return loss

    def _record_step(self) -> None:
        grad = self.model.weight.grad
        self.steps.append(
            (torch.zeros(4) if grad is None else grad[0].clone(), self.gradients, self.optimizer.param_groups[0]["lr"])
        )
        self.gradients = []

    def observe(self, aspect: str) -> tuple[bool, str]:
        if aspect == "modes":
            return bool(self.wrong_modes), next(iter(self.wrong_modes), "every pass ran in its right mode")
        if aspect == "graph":
            count = len(self.steps) + len(self.gradients)
            alive = any(getattr(each, "grad_fn", None) for each in (self.kept, *self.history))
            return (
                alive and count > 1,
                f"after {count} batches, {'the graph of each is' if alive else 'no graph is'} alive",
            )
        if not self.steps:
            return bool(self.gradients), "the weights never changed"
        if aspect == "rate":
            return self.steps[0][2] != 1e-3, f"the first step ran at {self.steps[0][2] / 1e-3:g} times the initial rate"
        for number, (applied, batches, _) in enumerate(self.steps, 1):
            correct = sum(batches, torch.zeros(4)) / (len(batches) if aspect == "average" and batches else 1)
            correct = correct * min(1.0, self.max_norm / max(float(correct.norm()), 1e-30))
            if batches and (applied - correct).norm() > 0.02 * correct.norm():
                return (
                    True,
                    f"step {number} applied a gradient {float(applied.norm() / correct.norm()):.2g} times the correct "
                    "one",
                )
        return False, "every step applied the correct gradient"


def load(name: str) -> Any:
    return pkgutil.resolve_name(name)


def seed_with(generators: Iterable[str], value: Any) -> int:
    number = random.SystemRandom().getrandbits(32) if value is None else int(value)
    if "torch" in generators:
        torch.default_generator.manual_seed(number % 2**64)
    if "random" in generators:
        random.seed(number)
    if "numpy" in generators and importlib.util.find_spec("numpy"):
        load("numpy.random.seed")(number % 2**32)
    return number


def draw_from(generator: str) -> Callable[[], float]:
    if generator == "torch":
        return lambda: float(torch.rand((), device="cpu"))
    draw: Callable[[], float] = load("random.random" if generator == "random" else "numpy.random.random")
    return draw


def differs_between_starts(start: Callable[[int], dict[str, Any]], reads_clock: bool) -> tuple[bool | None, str]:
    """Each start has fresh random state and another process id. There are many, as a seed may come up twice."""
    seen = []
    for attempt in range(24):
        time.sleep(1.1 if attempt == 1 and reads_clock else 0)
        seed_with(["torch", "numpy", "random"], None)
        seen.append(start(os.getpid() + 1 + attempt * 7))
        if differing := [what for what in seen[0] if seen[-1][what] != seen[0][what]]:
            return True, f"two starts differ in {differing[0]}"
    return (
        (None, "the seed reads the clock, but did not change within a second")
        if reads_clock
        else (False, "every start gave the same")
    )


def repeats(first: object, second: object, what: str) -> tuple[bool, str]:
    is_repeated = bool(first) and first == second
    return is_repeated, what if is_repeated else f"it is not so that {what}"


def draws_by_worker(draw: Callable[[], float], **options: Any) -> list[list[float]]:
    class Draws(torch.utils.data.Dataset[float]):
        def __getitem__(self, index: int) -> float:
            return float(draw())

    loader = torch.utils.data.DataLoader(
        Draws(), None, sampler=range(8), num_workers=2, multiprocessing_context="fork", **options
    )
    drawn = list(loader)
    return [drawn[0::2], drawn[1::2]]


def samples_by_worker(read: Callable[[], Iterable[int]]) -> list[list[int]]:
    class Samples(torch.utils.data.IterableDataset[int]):
        def __iter__(self) -> Iterator[int]:
            return iter(read())

    samples = list(torch.utils.data.DataLoader(Samples(), None, num_workers=2, multiprocessing_context="fork"))
    return [samples[0::2], samples[1::2]]


def order_of_a_set() -> tuple[bool, str]:
    command = [sys.executable, "-S", "-c", "print(list(set('the quick brown fox jumps over a lazy dog'.split())))"]
    orders = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}
    return len(orders) > 1, f"two processes gave {len(orders)} different orders"


def order_of_a_listing(listing: Callable[[Path], Iterable[Any]]) -> tuple[bool | None, str]:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(32):
            Path(folder, f"{number * 13 % 32:02}").touch()
        names = [os.path.basename(each) for each in listing(Path(folder))]
    return (
        (True, "the listing follows the disk, not the names")
        if names != sorted(names)
        else (None, "this disk happens to sort")
    )
