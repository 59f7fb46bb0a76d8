"""One process of a run: its global generators, and real loaders, samplers and workers on a small dataset."""

from __future__ import annotations

import importlib.util
import inspect
import pkgutil
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import torch

from .base import Scene
from .free import Free


def given(value: Any, stand_in: Any) -> Any:
    return stand_in if isinstance(value, Free) else value


class Process(Scene):
    """One start of the script, on one of two ranks."""

    rank, starts, workers = 0, 0, 0

    def start(self, rank: int = 0) -> None:
        self.rank, self.starts = rank, self.starts + 1
        self.foreign: dict[str, random.Random] = {}
        self.starting()
        self.run()

    def process_id(self) -> int:
        return 1000 + 7 * self.starts

    def seed(self, generators: str, value: Any = None) -> None:
        number = random.SystemRandom().getrandbits(32) if value is None else int(value)
        for name in generators.split():
            if name == "torch":
                torch.default_generator.manual_seed(number % 2**64)
            elif name == "random":
                random.seed(number)
            elif name == "numpy" and importlib.util.find_spec("numpy"):
                pkgutil.resolve_name("numpy.random.seed")(number % 2**32)
            else:
                self.foreign[name] = random.Random(number)

    def seeder(self, generators: str, default: int | None = None, is_flagged: bool = False) -> Callable[..., Free]:
        def seed(seed: Any = default, *_: Any, **__: Any) -> Free:
            self.seeding(generators, seed, is_flagged)
            return Free("seeded")

        return seed

    def seeding(self, generators: str, value: Any, is_flagged: bool) -> None:
        """What a call of the user's does."""
        self.seed(generators, value)

    def starting(self) -> None:
        self.seed("torch numpy random", None)

    def draw(self, name: str) -> float:
        if name == "torch" or name in self.foreign:
            return float(torch.rand(())) if name == "torch" else self.foreign[name].random()
        return float(pkgutil.resolve_name("numpy.random.random" if name == "numpy" else "random.random")())

    def sampler(self, kind: Any) -> Callable[..., Any]:
        def build(*arguments: Any, **options: Any) -> Any:
            sizes = {"data_source": range(64), "indices": range(64), "weights": [1] * 64, "num_samples": 64}
            bound = inspect.signature(kind).bind(*arguments, **options).arguments
            known = {name: each for name, each in bound.items() if not isinstance(each, Free)}
            return kind(**known | {name: sizes[name] for name in sizes.keys() & bound.keys()})

        return build

    def DistributedSampler(
        self, dataset: Any = None, num_replicas: Any = 2, rank: Any = 0, shuffle: Any = True, seed: Any = 0, **_: Any
    ) -> Any:
        return torch.utils.data.DistributedSampler(range(64), 2, self.rank, bool(shuffle), int(seed))  # type: ignore[arg-type]

    def DataLoader(self, *arguments: Any, **options: Any) -> Any:
        """The user's settings, as far as they are known and bear on the order or on the workers."""
        names = ("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers")
        options |= zip(names, arguments, strict=False)
        self.workers = min(int(options.get("num_workers", 0)), 2)
        known = {
            name: given(options.get(name), None) for name in ("sampler", "batch_sampler", "generator", "worker_init_fn")
        }
        shuffle = bool(options.get("shuffle")) and known["sampler"] is known["batch_sampler"] is None
        loader: Any = torch.utils.data.DataLoader(range(64), shuffle=shuffle, collate_fn=self._batch, **known)  # type: ignore[arg-type]
        loader.persists = options.get("persistent_workers") is True
        return loader

    def _batch(self, samples: list[int]) -> Any:
        self.seen["samples"] += samples
        return Free("batch")

    def order(self) -> list[int]:
        self.seen["samples"] = []
        for _ in islice(self.seen["loader"][-1], 64):
            pass
        return self.seen["samples"]

    def in_workers(self, read: Callable[[], Iterable[Any]], **options: Any) -> list[list[Any]]:
        """What each of two workers reads, in each of two epochs."""

        class Samples(torch.utils.data.IterableDataset[Any]):
            def __iter__(self) -> Iterator[Any]:
                yield list(read())

        loader = torch.utils.data.DataLoader(
            Samples(), None, num_workers=2, multiprocessing_context="fork", collate_fn=lambda each: each, **options
        )
        return [*loader, *loader]
