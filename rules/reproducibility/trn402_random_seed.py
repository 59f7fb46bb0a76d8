"""The run's only seed is itself random, and there is no way to fix it.

A seed from the clock, the process id or an unseeded generator looks like seeding, yet no run can be
repeated. Take the seed from an option. A random default behind such an option is fine.

The rule knows the seeding calls of torch, NumPy, `random` and MXNet, and the helpers of transformers,
accelerate and Lightning.

Where each rank relied on a random seed of its own, add the rank to the fixed one.

## Bad

```python
import random
import torch

if __name__ == "__main__":
    torch.manual_seed(random.randint(0, 1000))
```

## Good

```python
import argparse
import torch

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    torch.manual_seed(parser.parse_args().seed)
```
"""

from collections.abc import Iterator

from trainlint.api import File, Report, RunsDiffer, may_seed_unseen, rule, runs_once, seeds, shuffles


@rule("warning")
def check(file: File) -> Iterator[Report]:
    run = file.run
    if not run or any(not seed.entropy and runs_once(seed.call) for seed in seeds(run)):
        return
    # A fixed seed behind a condition is a way to repeat the run, unless a random one always overrides it.
    every = list(seeds(run))
    last_fixed = max((index for index, seed in enumerate(every) if not seed.entropy), default=-1)
    standing = [seed for seed in every[last_fixed + 1 :] if last_fixed < 0 or runs_once(seed.call)]
    first = next((seed for seed in standing if seed.argument or "torch" in seed.generators), None)
    if first and first.entropy and not may_seed_unseen(run):
        source, description = first.entropy
        yield Report(
            first.call,
            f"the run's only seed comes from {description}, so no run can be repeated; take it from an option",
            related=[(source, "the seed is drawn here")],
            claim=RunsDiffer(run, next(shuffles(run), None)),
        )
