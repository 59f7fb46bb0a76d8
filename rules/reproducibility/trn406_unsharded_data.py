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

import re
from collections.abc import Iterator

from trainlint.api import (
    DATA_LOADER,
    DataRepeats,
    File,
    Function,
    Report,
    Run,
    Trigger,
    called,
    ingredients,
    instance,
    library_bases,
    loaders,
    names,
    rule,
    seeds,
    shuffles,
    spelling,
)

WRAPS = re.compile(r"DistributedDataParallel|DDP")
SHARDS = re.compile(r"worker_info|worker_id|worker_init_fn|shard|split_by|random|rand[a-z]*\(")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    yield from _iterables(file)
    if file.run:
        yield from _ranks(file.run)


def _iterables(file: File) -> Iterator[Report]:
    text = file.module.document.text
    for cls in file.classes(Trigger(r"IterableDataset\)")):
        method = cls.member("__iter__")
        if not isinstance(method, Function) or SHARDS.search(cls.piece.text) or "worker_info" in text:
            continue
        has_workers = re.search(r"num_workers=(?![01]\b)", text)
        if "torch.utils.data.IterableDataset" not in library_bases(cls) or ("DataLoader(" in text and not has_workers):
            continue
        # Anything else that it iterates over may shard by itself.
        sources = ("builtins.open", "builtins.range") if has_workers else ("builtins.open",)
        if read := next((each for each in method.scope.values if called(each) in sources), None):
            message = (
                f"each worker of a DataLoader runs all of {cls.name}.__iter__, so every sample comes once per worker; "
                "split by get_worker_info()"
            )
            yield Report(read, message, claim=DataRepeats(read, "iterable", read))


def _ranks(run: Run) -> Iterator[Report]:
    wrapper = next((call for call in run.calls(WRAPS) if called(call) == "torch.nn.DistributedDataParallel"), None)
    built = [call for call in loaders(run) if called(call) == DATA_LOADER] if wrapper else []
    if not wrapper or not built or any(call.unpacked or call.argument(3, "sampler", "batch_sampler") for call in built):
        return
    every = list(seeds(run))
    settings = [
        *filter(None, (seed.argument for seed in every)),
        *(part for call in built for part in call.inputs[1:]),
    ]
    by_rank = any(names.RANK.search(spelling(part)) for setting in settings for part in ingredients(setting))
    is_shuffled_apart = any(shuffles(run)) and not any(
        "torch" in seed.generators and not seed.entropy for seed in every
    )
    dataset = built[0].argument(0, "dataset")
    owner = instance(dataset) if dataset else None
    if not (by_rank or is_shuffled_apart or (owner and re.search(r"rank|rand", owner.of.piece.text))):
        message = (
            "without a DistributedSampler every rank reads the same batches, so more ranks add nothing; give the "
            "loader one in the place of shuffle=, and call its set_epoch"
        )
        claim = DataRepeats(built[0], "loader ranks", built[0], tuple(seed.call for seed in every))
        yield Report(built[0], message, [(wrapper, "the run has several ranks")], claim=claim)
