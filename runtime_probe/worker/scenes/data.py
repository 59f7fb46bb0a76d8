"""Compares what starts of the script, epochs, ranks and workers read and draw."""

from __future__ import annotations

import importlib.util
import io
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch

from .base import Observation
from .free import Free, described
from .process import Process


class Starts(Process):
    """There are many starts, as a seed may come up twice."""

    def __init__(self, generators: str, unsure: str = "") -> None:
        super().__init__()
        self.generators, self.unsure = generators.split(), unsure

    def attempt(self, draw: Callable[[], Any]) -> Any:
        """Only the state of its generator is compared, so a draw may find the free values too small."""
        try:
            return draw()
        except (TypeError, ValueError):
            return Free("drawn")

    def noted(self, name: str, value: Any) -> Any:
        return self.draw(self.generators[0]) if name == "draw" else value

    def play(self) -> Observation:
        seen = []
        for attempt in range(24):
            time.sleep(1.1 if attempt == 1 and "clock" in self.unsure else 0)
            self.seen.clear()
            self.start()
            if not self.seen:
                break
            now = {"the order of the samples": self.order()} if "loader" in self.seen else {}
            draws = {name: self.seen["draw"][0] if "draw" in self.seen else self.draw(name) for name in self.generators}
            seen.append(now | {f"what `{name}` draws": each for name, each in draws.items()})
            if differing := [what for what in seen[0] if seen[-1].get(what) != seen[0][what]]:
                return True, f"two starts differ in {differing[0]}"
        return (None, self.unsure) if self.unsure else (False, "every start gave the same")


class Epochs(Process):
    def __init__(self) -> None:
        super().__init__()
        self.orders: list[tuple[Any, list[int]]] = []

    def DistributedSampler(self, *arguments: Any, **options: Any) -> Any:
        orders = self.orders

        class Sampler(torch.utils.data.DistributedSampler[int]):
            def __iter__(self) -> Iterator[int]:
                orders.append((self, order := list(super().__iter__())))
                yield from order

        sampler = super().DistributedSampler(*arguments, **options)
        sampler.__class__ = Sampler
        return sampler

    def noted(self, name: str, value: Any) -> Any:
        self.subjects[name] = value
        return value

    def play(self) -> Observation:
        self.start()
        orders = [order for sampler, order in self.orders if sampler in self.seen.get("sampler", ())]
        if len(orders) < 2:
            return None, "the sampler was not read twice"
        is_same = orders[1:] == orders[:-1]
        return is_same, "every epoch has the same order" if is_same else "the order changes between epochs"


class Ranks(Process):
    def play(self) -> Observation:
        orders = []
        for rank in (0, 1):
            self.start(rank)
            orders.append(self.order() if "loader" in self.seen else [])
        return orders[0] == orders[1], f"two ranks read {'the same' if orders[0] == orders[1] else 'different'} batches"


class WorkerSeeds(Process):
    def __init__(self, across: str) -> None:
        super().__init__()
        self.across = across

    def noted(self, name: str, value: Any) -> Any:
        return value, self.workers

    def play(self) -> Observation:
        names, drawn = ["torch", "random", *["numpy"] * bool(importlib.util.find_spec("numpy"))], []
        for rank in (0, 1) if self.across == "ranks" else (0,):
            self.start(rank)
            if "loader" not in self.seen:
                return None, "the loader was not built"
            loader, workers = self.seen["loader"][-1]
            if not workers:
                return False, "the loader has no workers"
            options = {
                "generator": loader.generator,
                "worker_init_fn": loader.worker_init_fn,
                "persistent_workers": loader.persists,
            }
            reads = self.in_workers(lambda: map(self.draw, names), **options)
            drawn += [reads[0]] if self.across == "ranks" else [reads[0], reads[2]]
        same = [name for name, first, second in zip(names, *drawn, strict=True) if first == second]
        return bool(same), f"the workers of two {self.across} draw " + (
            f"the same numbers from `{same[0]}`" if same else "different numbers"
        )


class Workers(Process):
    """The last entry is the dataset's `__getitem__` or `__iter__`. It runs here first, where its errors can be read."""

    index = 0

    def open(self, *_: Any, **__: Any) -> io.StringIO:
        return io.StringIO("".join(f"key{number} {number}\n" for number in range(6)))

    def play(self) -> Observation:
        def copy() -> Callable[[], list[str]]:
            *setup, method = self.sliced(self)
            self.run(setup)
            return lambda: self._read(method)

        copy()()
        first, second, *_ = self.in_workers(copy()) if self.seen else ([], [])
        if len(set(first)) < 2 and first == second:
            return None, "the samples do not tell one from another"
        if len(set(first) & set(second)) > len(set(first)) // 2:
            return True, f"two workers {'draw the same numbers' if 'draw' in self.seen else 'yield the same samples'}"
        return (
            (None, "the workers' samples overlap in part")
            if set(first) & set(second)
            else (False, "the workers give different samples")
        )

    def _read(self, method: Callable[[], Any]) -> list[str]:
        return [described(each) for each in islice(method() or (), 200)]


class WorkerDraws(Workers):
    def generator(self, kind: Any) -> Callable[..., Any]:
        """The real one, where every draw takes one number: its state is compared, not what the code makes of it."""
        drawn: list[float] = []
        self.drawn = drawn

        class Generator:
            def __init__(self, *seed: Any, **named: Any) -> None:
                self.real = kind(*(each if each is None else int(each) for each in (*seed, *named.values())))

            def seed(self, seed: Any = None) -> None:
                self.real.seed(seed if seed is None else int(seed))

            def draw(self, *_: Any, **__: Any) -> Free:
                drawn.append(self.real.random())
                return Free("drawn")

            def __getattr__(self, name: str) -> Any:
                return self.draw

        return Generator

    def _read(self, method: Callable[[], Any]) -> list[str]:
        worker, drawn = torch.utils.data.get_worker_info(), getattr(self, "drawn", [])
        drawn.clear()
        for self.index in range(worker.id if worker else 0, 32, 2):
            self.run([method])
        return list(map(described, drawn))
