"""Weights are initialised, or data is split, before the seed is set.

Whatever is drawn before the seed differs in every run. The transformers Trainer seeds when it is built,
which is too late for a new classification head or a LoRA adapter: call `set_seed` first.

## Bad

```python
import torch

def main():
    model = torch.nn.Linear(8, 2)
    torch.manual_seed(0)
    model(torch.ones(8)).sum().backward()

if __name__ == "__main__":
    main()
```

## Good

```python
import torch

def main():
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 2)
    model(torch.ones(8)).sum().backward()

if __name__ == "__main__":
    main()
```
"""

from collections.abc import Iterator
from itertools import dropwhile

from trainlint.api import (
    NEW_HEAD_CLASS,
    SEEDS,
    Call,
    File,
    Report,
    Run,
    RunsDiffer,
    Topic,
    Value,
    called,
    excludes,
    first_training_step,
    is_part_of,
    layers,
    may_seed_unseen,
    optimized_in,
    outermost,
    rule,
    runs_once,
    seeds,
    spelling,
    timelines_of,
    words,
)

OVERWRITE = words("load_state_dict reset_parameters apply")
DRAWS_OR_SEEDS = Topic(
    SEEDS.names | layers.WITH_WEIGHTS | OVERWRITE | words("random_split from_pretrained get_peft_model")
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    run = file.run
    seed = next((each for each in seeds(run) if "torch" in each.generators), None) if run else None
    if not run or not seed or seed.entropy or any(region.kind == "loop" for region in seed.call.regions()):
        return
    for call in run.calls(DRAWS_OR_SEEDS):
        if call is seed.call:
            return
        what = _draws(call)
        if what and not excludes(call, seed.call) and not _is_built_again(call, seed.call, run):
            if first_training_step(run) and not may_seed_unseen(run) and not _is_overwritten(run):
                yield Report(
                    outermost(call, seed.call.scope.depth),
                    f"{what} before the seed is set, and so differently in every run; seed first",
                    related=[(seed.call, "the seed is set only here")],
                    claim=RunsDiffer(run, None, call),
                )
            return


def _draws(call: Call) -> str | None:
    name = called(call) or ""
    if name == "torch.utils.data.random_split" and len(call.inputs) < 4:
        return "the data is split"
    is_new_head = name.endswith(".from_pretrained") and NEW_HEAD_CLASS.search(name) and "num_labels" in call.keywords
    is_layer = name.startswith("torch.nn.") and name.rpartition(".")[2] in layers.WITH_WEIGHTS
    return "weights are initialised" if is_new_head or is_layer or name == "peft.get_peft_model" else None


def _is_built_again(draw: Call, seed: Call, run: Run) -> bool:
    """A model that is never optimized, and is built again after the seed, was only for a look at its size."""
    later = dropwhile(lambda call: call is not seed, run.calls(DRAWS_OR_SEEDS))
    is_again = any(each.spot == draw.spot for each in later)
    return is_again and not any(is_part_of(built, model) for built in draw.call_chain() for model in _optimized(run))


def _optimized(run: Run) -> list[Value]:
    return [model for timeline in timelines_of(run.module) for model in optimized_in(timeline)]


def _is_overwritten(run: Run) -> bool:
    return any(spelling(call) in OVERWRITE and runs_once(call) for call in run.calls(DRAWS_OR_SEEDS))
