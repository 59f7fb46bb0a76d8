"""One random stream is copied into every worker, epoch or rank, so augmentations repeat.

Each DataLoader worker gets a copy of the dataset, and with it of any generator that the dataset holds.
A `worker_init_fn` that seeds with a constant repeats every epoch, and a loader's `generator=` with a
constant seed repeats on every rank. The global generators are safe: torch reseeds them in each worker.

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

import re
from collections.abc import Iterator

from trainlint.api import (
    OWN_GENERATORS,
    SEEDERS,
    Attribute,
    Call,
    DataRepeats,
    Defined,
    File,
    Function,
    Parameter,
    Report,
    Trigger,
    called,
    constant,
    is_dataset_class,
    number,
    origin,
    receiver_of,
    resolve,
    rule,
    same_object,
    spelling,
    terms,
)

LOADER_SEEDS = Trigger(r"worker_init_fn=", r"generator=") & Trigger(r"num_workers|worker_init_fn")
DATASETS = Trigger(r"__getitem__")
WORKER_AWARE = re.compile(r"get_worker_info|initial_seed|worker_init_fn")


@rule("warning")
def check(file: File) -> Iterator[Report]:
    yield from _generators_on_datasets(file)
    for call in LOADER_SEEDS.calls(file.module, any_callee=True):
        if "worker_init_fn" in call.keywords and "num_workers" in call.keywords:
            yield from _constant_worker_seeds(call)
        if "generator" in call.keywords and "num_workers" in call.keywords:
            yield from _one_seed_for_all_ranks(call)


def _generators_on_datasets(file: File) -> Iterator[Report]:
    text = file.module.document.text
    # In a file that builds its own loaders and none with workers, there is no copy.
    if WORKER_AWARE.search(text) or ("DataLoader(" in text and not re.search(r"num_workers=(?!0\b)", text)):
        return
    for cls in file.classes(DATASETS):
        method = cls.member("__getitem__")
        if not (
            isinstance(method, Function)
            and Trigger(r"rng|[rR]and|gen").occurs_in(method.piece.text)
            and is_dataset_class(cls)
        ):
            continue
        is_reseeded = any(isinstance(each, Call) and spelling(each) == "seed" for each in method.scope.values)
        for call in method.scope.values if not is_reseeded else ():
            built = (
                origin(call.function.base) if isinstance(call, Call) and isinstance(call.function, Attribute) else call
            )
            if called(built) in OWN_GENERATORS and built.scope is not method.scope and built is not call:
                message = (
                    "every worker gets a copy of this generator and draws the same numbers, in every epoch; use the "
                    "global one, or seed one in the worker from torch.initial_seed()"
                )
                yield Report(built, message, [(call, "a worker draws here")], claim=DataRepeats(built, "workers", call))


def _constant_worker_seeds(loader: Call) -> Iterator[Report]:
    passed = resolve(loader.keywords["worker_init_fn"])
    function = passed.definition if isinstance(passed, Defined) else None
    if not isinstance(function, Function) or "persistent_workers" in loader.keywords:
        return
    for call in function.scope.values:
        seed = call.argument(0) if isinstance(call, Call) and called(call) in SEEDERS else None
        if seed and all(isinstance(term, Parameter) or number(term) is not None for _, term in terms(seed)):
            message = (
                "workers start anew in each epoch, and this seeds them the same each time; seed from "
                "torch.initial_seed() % 2**32"
            )
            yield Report(call, message, [(loader, "the loader")], claim=DataRepeats(call, "worker epochs", loader))
            return


def _one_seed_for_all_ranks(loader: Call) -> Iterator[Report]:
    earlier = [each for each in loader.scope.values[: loader.order] if isinstance(each, Call)]
    if (
        not any(spelling(each) == "DistributedSampler" for each in earlier)
        or constant(loader.keywords["num_workers"]) == 0
    ):
        return
    for call in earlier:
        generator = receiver_of(call, "manual_seed")
        is_passed = same_object(generator, loader.keywords["generator"]) or origin(loader.keywords["generator"]) is call
        if generator and is_passed and number(call.argument(0)) is not None:
            message = (
                "every rank seeds its loader alike, so their workers draw the same augmentations; add the rank to "
                "the seed"
            )
            yield Report(call, message, [(loader, "the loader")], claim=DataRepeats(call, "ranks", loader))
