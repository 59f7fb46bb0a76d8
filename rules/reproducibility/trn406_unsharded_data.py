"""Every worker or every rank reads the same samples, so each is trained on several times an epoch.

Each worker of a DataLoader runs the whole `__iter__` of an `IterableDataset`, unless that splits the
work by `get_worker_info()`. Under DistributedDataParallel, each rank needs a `DistributedSampler`,
which takes the place of `shuffle=True` and has to be told each epoch with `set_epoch`. An iterable dataset
takes no sampler, and must split by rank itself.

## Bad

```python
from torch.utils.data import DataLoader, IterableDataset

class Lines(IterableDataset):
    def __iter__(self):
        yield from open("data.txt")

loader = DataLoader(Lines(), num_workers=4)
```

## Good

```python
from itertools import islice
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

class Lines(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()  # None without workers
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        yield from islice(open("data.txt"), start, None, step)

loader = DataLoader(Lines(), num_workers=4)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    DATA_LOADER,
    DRAWS,
    LOADERS,
    Call,
    DataRepeats,
    File,
    Report,
    Run,
    Seed,
    Topic,
    Walk,
    called,
    candidates,
    data_parallel,
    depends_on_the_rank,
    draws_its_order,
    excludes,
    ingredients,
    is_distributed,
    is_for_evaluation,
    is_named,
    is_random_sampler,
    is_sharded_for_the_user,
    is_the_same_on_every_rank,
    last_names,
    library_bases,
    lineage,
    loaders,
    loaders_behind,
    loaders_of,
    may_be_read_by_workers,
    method_of,
    names,
    operation_at,
    randomness,
    rule,
    samplers_of,
    seeds,
    shuffled_by,
    timelines_of,
    trains,
    words,
)

SPLIT_OR_DRAW = last_names(DRAWS) | words("get_worker_info worker_id worker_init_fn Random RandomState default_rng")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    yield from _iterables(file)
    if file.run and (wrapper := data_parallel(file.run)):
        yield from _ranks(file.run, wrapper)


def _iterables(file: File) -> Iterator[Report]:
    for method in file.methods("__iter__"):
        cls = method.owner
        if not (cls and "torch.utils.data.IterableDataset" in library_bases(cls)):
            continue
        calls = list(Walk([method.scope], Topic(words("open range"))).calls())
        if any(is_named(call, names.SHARDING) for call in calls) or not may_be_read_by_workers(cls, SPLIT_OR_DRAW, 2):
            continue
        # Anything else that it iterates over may shard by itself.
        sources = ("builtins.open", "builtins.range") if loaders_of(cls) else ("builtins.open",)
        if read := next((each for each in calls if called(each) in sources), None):
            message = (
                f"each worker of a DataLoader runs all of {cls.name}.__iter__, so every sample comes once per worker; "
                "split by get_worker_info()"
            )
            yield Report(read, message, claim=DataRepeats(read, "iterable", read))


def _ranks(run: Run, wrapper: Call) -> Iterator[Report]:
    built = [call for call in loaders(run) if not excludes(call, wrapper)]
    every = list(seeds(run))
    is_seeded_alike = any("torch" in each.generators for each in every) and all(map(is_the_same_on_every_rank, every))
    for loader in _for_training(run, built) if not _picks_its_share(run) else ():
        samplers = samplers_of(loader)
        if samplers is None or called(loader) != DATA_LOADER or is_sharded_for_the_user(loader, run.steps(LOADERS)):
            continue
        samplers = [each for each in samplers if not excludes(each, wrapper)]
        if any(called(each) not in randomness.WHOLE_SAMPLERS for each in samplers) or _may_be_split(loader):
            continue
        is_in_order = not all(map(is_random_sampler, samplers)) if samplers else not draws_its_order(loader)
        if (is_in_order or is_seeded_alike) and not _is_shuffled_by_chance(loader, every):
            message = (
                "without a DistributedSampler every rank reads the same batches, so more ranks add nothing; give the "
                "loader one in the place of shuffle=, and call its set_epoch"
            )
            claim = DataRepeats(loader, "loader ranks", loader, tuple(seed.call for seed in every))
            yield Report(loader, message, [(wrapper, "the run has several ranks")], claim=claim)
            return


def _for_training(run: Run, built: list[Call]) -> list[Call]:
    """Those that a training loop is seen to read. Where none is, the first, unless another is split by rank."""
    loops = (head for each in timelines_of(run.module) for backward in each.of("backward") for head in backward.loops)
    read = {loader.spot for head in loops for loader in loaders_behind(head)}
    is_split = any(is_distributed(each) for loader in built for each in samplers_of(loader) or ())
    others = [] if is_split or not trains(run) else [each for each in built if not is_for_evaluation(each)]
    found = [each for each in built if each.spot in read] if read else others[:1]
    return [] if any(is_distributed(each) for loader in found for each in samplers_of(loader) or ()) else found


def _picks_its_share(run: Run) -> bool:
    """Whether the loss comes from a part of the batch that the rank selects."""
    losses = (backward.subject for each in timelines_of(run.module) for backward in each.of("backward"))
    picks = (operation_at(part) for loss in losses if loss for part in ingredients(loss))
    return any(each and each.name == "getitem" and depends_on_the_rank(each["index"]) for each in picks)


def _is_shuffled_by_chance(loader: Call, every: list[Seed]) -> bool:
    """Whether NumPy or `random`, which no seed may cover, gives the dataset another order on each rank."""
    dataset = loader.argument(0, "dataset")
    if dataset is None or {"numpy", "random"} <= {generator for seed in every for generator in seed.generators}:
        return False
    constructors = filter(None, (method_of(each.of, "__init__") for each in candidates(dataset)))
    calls = [each for each in ingredients(dataset, limit=12) if isinstance(each, Call)]
    calls += [each for method in constructors for each in method.scope.values if isinstance(each, Call)]
    return any(
        generator and not any(generator in seed.generators for seed in every) for generator in map(shuffled_by, calls)
    )


def _may_be_split(loader: Call) -> bool:
    """By the rank, or by a dataset that splits itself or draws its samples."""
    dataset = loader.argument(0, "dataset")
    owners = [each.of for each in candidates(dataset)] if dataset else []
    is_iterable = any("Iterable" in base for cls in owners for base in library_bases(cls))
    own_words = randomness.RANK_SOURCES | {"rank"} | (SPLIT_OR_DRAW if is_iterable else frozenset())
    methods = (part for cls in owners for base in lineage(cls) for part in base.parts)
    return any(map(depends_on_the_rank, loader.inputs[1:2])) or any(
        part.piece.uses.mentions(own_words) for part in methods
    )
