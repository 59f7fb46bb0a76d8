"""A script shuffles its data and never seeds torch, so no two runs see the same order.

`shuffle=True` and the random samplers draw from torch's global generator, which starts differently in
every process. Runs then differ by more than the change that you wanted to measure.

The rule follows a script from its entry point through the project's own functions. A seed anywhere
in the run counts, as do a `generator=` and the transformers Trainer, which seeds by itself. Library
code without an entry point is not reported, nor is a script that only evaluates.

With several processes and no `DistributedSampler`, add the rank to the seed, or every rank draws the same
batches. Split the data before that, with a generator that is seeded alike on every rank. There is no fix for
a script that may run as several processes.

## Bad

```python
from torch.utils.data import DataLoader

def main():
    for batch in DataLoader(range(1000), batch_size=8, shuffle=True):
        print(batch)

if __name__ == "__main__":
    main()
```

## Good

```python
import torch
from torch.utils.data import DataLoader

def main():
    torch.manual_seed(0)
    for batch in DataLoader(range(1000), batch_size=8, shuffle=True):
        print(batch)

if __name__ == "__main__":
    main()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    SEEDS,
    SIGNS_OF_SEVERAL_PROCESSES,
    File,
    Fix,
    Report,
    Rewrite,
    Run,
    RunsDiffer,
    any_file_from,
    called,
    is_for_evaluation,
    is_imported,
    may_seed_unseen,
    only_evaluates,
    rule,
    runs_once,
    seeds,
    shuffles,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    run = file.run
    if not run or any("torch" in seed.generators for seed in seeds(run)):
        return
    loaders = [each for each in shuffles(run) if not is_for_evaluation(each)]
    if loaders and not (only_evaluates(run) or may_seed_unseen(run, under_any_name=True) or _restores_the_state(run)):
        has_ranks = any_file_from([run.module], lambda survey: survey.words & SIGNS_OF_SEVERAL_PROCESSES)
        yield Report(
            loaders[0],
            "this loader shuffles and nothing in the run seeds torch, so every run sees another order; "
            "call torch.manual_seed at the start" + ", with another seed on each rank" * has_ranks,
            related=[(other, "this one too") for other in loaders[1:]],
            fix=None if has_ranks else _fix(run),
            claim=RunsDiffer(run, loaders[0]),
        )


def _restores_the_state(run: Run) -> bool:
    return any(called(call) == "torch.set_rng_state" and runs_once(call) for call in run.calls(SEEDS))


def _fix(run: Run) -> Fix | None:
    start = run.start_of_work()
    if start is None:
        return None
    rewrite = Rewrite(start)
    # Outside the main guard, the seed would also override that of a script which imports this one.
    rewrite.require(start.place.region or not is_imported(run.module))
    rewrite.insert_before(start, f"{rewrite.name('torch.manual_seed')}(0)")
    return rewrite.fix("seed torch at the start of the run")
