"""Compares what starts of the script, epochs, ranks and workers read and draw."""

from __future__ import annotations

import importlib.util
import io
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch

from .base import Observation
from .free import Free, described
from .process import Process


class Starts(Process):
    """There are many starts, as a seed may come up twice.

    Cured, the flagged seeds are fixed, and what lacks a seed gets one first. Planted, no seed or generator is used.
    """

    def __init__(self, generators: str, unseeded: str, unsure: str = "") -> None:
        super().__init__()
        self.generators, self.unseeded, self.unsure = generators.split(), unseeded, unsure

    def starting(self) -> None:
        super().starting()
        if self.control == "cured":
            self.seed(self.unseeded, 0)

    def seeding(self, generators: str, value: Any, is_flagged: bool) -> None:
        if is_flagged and isinstance(value, Free):
            self.unsure = self.unsure or "the seed comes through code that is not run"
        if self.control != "planted":
            self.seed(generators, 0 if is_flagged and self.control == "cured" else value)

    def noted(self, name: str, value: Any) -> Any:
        if name == "loader" and self.control == "planted":
            for holder in (value, value.sampler, getattr(value.batch_sampler, "sampler", value)):
                vars(holder)["generator"] = None
        return self.draw(self.generators[0]) if name == "draw" else value

    def play(self) -> Observation:
        seen: dict[str, set[object]] = defaultdict(set)
        for attempt in range(6 if self.control else 24):
            time.sleep(1.1 if attempt == 1 and "clock" in self.unsure and not self.control else 0)
            self.seen.clear()
            self.start()
            if not self.seen:
                break
            if "loader" in self.seen and self.unseeded:
                seen["the order of the samples"].add(tuple(self.order()))
            for name in sorted(self.generators, reverse=True):  # The first is named, and `torch` says the most.
                seen[f"what `{name}` draws"].add(self.seen["draw"][0] if "draw" in self.seen else self.draw(name))
            if seen and all(len(each) > 1 for each in seen.values()):
                return True, f"two starts differ in {next(iter(seen))}"
        if differing := [what for what, each in seen.items() if len(each) > 1]:
            return None, f"two starts differ only in {differing[0]}"
        return (None, self.unsure) if self.unsure and not self.control else (False, "every start gave the same")


class Epochs(Process):
    """Cured, the sampler is told each epoch. Planted, it keeps its first epoch and seed."""

    def __init__(self) -> None:
        super().__init__()
        self.orders: list[tuple[Any, list[int]]] = []

    def DistributedSampler(self, *arguments: Any, **options: Any) -> Any:
        orders, control = self.orders, self.control

        class Sampler(torch.utils.data.DistributedSampler[int]):
            def __iter__(self) -> Iterator[int]:
                if control:
                    self.seed, self.epoch = 0, len(orders) if control == "cured" else 0
                orders.append((self, order := list(super().__iter__())))
                yield from order

        sampler = super().DistributedSampler(*arguments, **options)
        sampler.__class__ = Sampler
        return sampler

    def DataLoader(self, *arguments: Any, **options: Any) -> Any:
        """A function that is not run, such as a progress logger, gives the loader back."""
        loader = super().DataLoader(*arguments, **options)
        loader.__class__ = type("DataLoader", (type(loader),), {"is_carried": True})
        return loader

    def noted(self, name: str, value: Any) -> Any:
        self.subjects[name] = value
        return value

    def play(self) -> Observation:
        self.start()
        orders = [order for sampler, order in self.orders if sampler in self.seen.get("sampler", ())]
        if len(orders) < 2:
            return None, "the sampler was not read twice"
        distinct = len(set(map(tuple, orders)))
        if 1 < distinct < len(orders):
            return None, "some epochs have the same order, and others do not"
        return distinct == 1, "every epoch has the same order" if distinct == 1 else "the order changes between epochs"


class Ranks(Process):
    """Cured, the loader gets a `DistributedSampler`. Planted, both ranks are the first, and start from one seed."""

    def starting(self) -> None:
        self.seed("torch numpy random", 0 if self.control == "planted" else None)

    def noted(self, name: str, value: Any) -> Any:
        return self.DataLoader(sampler=self.DistributedSampler()) if self.control == "cured" else value

    def play(self) -> Observation:
        orders = []
        for rank in (0, 0 if self.control == "planted" else 1):
            self.start(rank)
            orders.append(self.order() if "loader" in self.seen else [])
        return orders[0] == orders[1], f"two ranks read {'the same' if orders[0] == orders[1] else 'different'} batches"


class WorkerSeeds(Process):
    """Cured, the flagged seed varies with the epoch or the rank.

    Planted, there are workers, both ranks are the first, and no other call undoes the flagged seed of an epoch.
    """

    def __init__(self, across: str, generators: str) -> None:
        super().__init__()
        self.across, self.generators = across, generators.split()

    def seeding(self, generators: str, value: Any, is_flagged: bool) -> None:
        worker = torch.utils.data.get_worker_info()
        if worker and is_flagged and self.control == "cured":
            self.seed(generators, worker.seed)
        elif is_flagged or (self.control, self.across) != ("planted", "epochs"):
            self.seed(generators, value)

    def noted(self, name: str, value: Any) -> Any:
        if name == "seed" and self.control == "cured" and isinstance(value, torch.Generator):
            value.manual_seed(value.initial_seed() + self.rank)
        return value, self.workers or self.control == "planted"

    def play(self) -> Observation:
        names, drawn = [name for name in self.generators if name != "numpy" or importlib.util.find_spec(name)], []
        for rank in (0, 0 if self.control == "planted" else 1) if self.across == "ranks" else (0,):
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
    """The last entry is the dataset's `__getitem__` or `__iter__`. It runs here first, where its errors can be read.

    Cured, the flagged source gives each worker other items. Planted, both workers have the same number.
    """

    index = 0

    def open(self, *_: Any, **__: Any) -> io.StringIO:
        return io.StringIO("".join(f"key{number} {number}\n" for number in range(6)))

    def watch(self, name: str, value: Any) -> Any:
        if name == "source" and self.control == "cured" and (worker := torch.utils.data.get_worker_info()):
            part = list(value)[worker.id :: 2]
            value = io.StringIO("".join(part)) if isinstance(value, io.StringIO) else part
        return super().watch(name, value)

    def readers(self, reads: list[list[Any]]) -> list[list[Any]]:
        """The two that are compared, of two workers in two epochs."""
        return reads[::2] if self.control == "planted" else reads[:2]

    def play(self) -> Observation:
        def copy() -> Callable[[], list[str]]:
            *setup, method = self.sliced(self)
            self.run(setup)
            return lambda: self._read(method)

        copy()()
        first, second = self.readers(self.in_workers(copy())) if self.seen else ([], [])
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
    """Cured, each worker seeds its copy of the generator. Planted, nothing seeds it again."""

    def readers(self, reads: list[list[Any]]) -> list[list[Any]]:
        return reads[:2]

    def generator(self, kind: Any) -> Callable[..., Any]:
        """The real one, where every draw takes one number: its state is compared, not what the code makes of it."""
        drawn: list[float] = []
        self.drawn, control = drawn, self.control

        class Generator:
            def __init__(self, *seed: Any, **named: Any) -> None:
                self.real = kind(*(each if each is None else int(each) for each in (*seed, *named.values())))
                self.owes_a_seed = control == "cured"

            def seed(self, seed: Any = None) -> None:
                self.owes_a_seed = False
                if control != "planted":
                    self.real.seed(seed if seed is None else int(seed))

            def draw(self, *_: Any, **__: Any) -> Free:
                if self.owes_a_seed and (worker := torch.utils.data.get_worker_info()):
                    self.real, self.owes_a_seed = kind(worker.seed % 2**32), False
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
