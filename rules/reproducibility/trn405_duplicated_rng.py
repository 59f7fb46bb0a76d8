"""One random stream is copied into every worker, epoch or rank, so augmentations repeat.

Each DataLoader worker gets a copy of the dataset, and with it of any generator that the dataset holds.
A `worker_init_fn` that seeds with a constant repeats every epoch, and a loader's `generator=` with a
constant seed repeats on every rank. The global generators are safe in workers, as torch reseeds them there.

Ranks that share one seed draw the same noise and the same time steps. Add the rank to the seed: DistributedDataParallel
copies the first rank's weights to the others in any case.

## Bad

```python
import numpy as np
from torch.utils.data import DataLoader, Dataset

class Noisy(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __getitem__(self, index):
        return self.rng.normal()

loader = DataLoader(Noisy(), num_workers=4)
```

## Good

```python
import numpy as np
from torch.utils.data import DataLoader, Dataset

class Noisy(Dataset):
    def __getitem__(self, index):
        return np.random.normal()

loader = DataLoader(Noisy(), num_workers=4)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    DRAWS,
    OWN_GENERATORS,
    SEEDERS,
    SEEDS,
    Attribute,
    Call,
    DataRepeats,
    Defined,
    File,
    Function,
    Parameter,
    Report,
    Run,
    Topic,
    Walk,
    called,
    data_parallel,
    has_workers,
    ingredients,
    is_dataset_class,
    is_distributed,
    is_the_same_on_every_rank,
    last_names,
    may_be_read_by_workers,
    may_seed_unseen,
    number,
    origin,
    reach_of,
    receiver_of,
    resolve,
    rule,
    same_object,
    samplers_of,
    seeds,
    spelling,
    terms,
    timelines_of,
    words,
)

WORKER_AWARE = words("get_worker_info initial_seed worker_init_fn")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    yield from _generators_on_datasets(file)
    for loader in (
        each for each in file.values_using(["worker_init_fn", "generator"], ["num_workers"]) if isinstance(each, Call)
    ):
        if has_workers(loader):
            yield from _constant_worker_seeds(loader)
            yield from _one_generator_for_all_ranks(loader)
    if file.run:
        yield from _one_seed_for_all_ranks(file.run)


def _generators_on_datasets(file: File) -> Iterator[Report]:
    for method in file.methods("__getitem__"):
        cls = method.owner
        if not (cls and is_dataset_class(cls) and reach_of(cls).calling(*last_names(OWN_GENERATORS))):
            continue
        steps = list(Walk([method.scope], Topic(last_names(DRAWS) | {"seed", "integers"})).calls())
        if any(spelling(call) == "seed" for call in steps) or not may_be_read_by_workers(cls, WORKER_AWARE):
            continue
        for call in steps:
            built = origin(call.function.base) if isinstance(call.function, Attribute) else call
            if called(built) in OWN_GENERATORS and all(site.scope is not method.scope for site in built.call_chain()):
                message = (
                    "every worker gets a copy of this generator and draws the same numbers, in every epoch; use the "
                    "global one, or seed one in the worker from torch.initial_seed()"
                )
                related = [(call, "a worker draws here"), (built, "the generator")]
                at = built if built.scope.module is file.module else call
                yield Report(at, message, related, claim=DataRepeats(built, "workers", call))


def _constant_worker_seeds(loader: Call) -> Iterator[Report]:
    passed = resolve(loader.keywords.get("worker_init_fn") or loader)
    function = passed.definition if isinstance(passed, Defined) else None
    if not isinstance(function, Function) or "persistent_workers" in loader.keywords:
        return
    for call in Walk([function.scope], SEEDS).calls():
        seed = call.argument(0) if called(call) in SEEDERS else None
        if seed and all(isinstance(term, Parameter) or number(term) is not None for _, term in terms(seed)):
            message = (
                "workers start anew in each epoch, and this seeds them the same each time; seed from "
                "torch.initial_seed() % 2**32"
            )
            is_here = call.scope.module is loader.scope.module
            related = [(loader, "the loader"), (call, "the seed")]
            yield Report(
                call if is_here else loader, message, related, claim=DataRepeats(call, "worker epochs", loader)
            )
            return


def _one_generator_for_all_ranks(loader: Call) -> Iterator[Report]:
    generator = loader.keywords.get("generator")
    if not (generator and any(map(is_distributed, samplers_of(loader) or ()))):
        return
    for call in Walk([loader.scope], SEEDS).calls():
        is_its_seed = same_object(receiver_of(call, "manual_seed"), generator) or origin(generator) is call
        if is_its_seed and spelling(call) == "manual_seed" and number(call.argument(0)) is not None:
            message = (
                "every rank seeds its loader alike, so their workers draw the same augmentations; add the rank to "
                "the seed"
            )
            yield Report(call, message, [(loader, "the loader")], claim=DataRepeats(call, "ranks", loader))


def _one_seed_for_all_ranks(run: Run) -> Iterator[Report]:
    every = (
        [seed for seed in seeds(run) if not seed.generators.isdisjoint(["torch", "cuda"])] if data_parallel(run) else []
    )
    if not every or not all(is_the_same_on_every_rank(seed) for seed in every) or may_seed_unseen(run):
        return
    timeline = next((each for each in timelines_of(run.module) if each.scope is run.module.scope), None)
    for backward in timeline.of("backward") if timeline else ():
        for draw in ingredients(backward.subject, limit=150) if backward.subject and backward.loops else ():
            is_noise = (
                isinstance(draw, Call) and DRAWS.get(called(draw) or "") == "torch" and "generator" not in draw.keywords
            )
            if is_noise and any(region.head is backward.loops[0] for region in draw.regions()):
                message = (
                    "every rank has this seed, so all of them draw the same noise for their batches; add the rank to it"
                )
                yield Report(every[-1].call, message, [(draw, "the noise")])
                return
