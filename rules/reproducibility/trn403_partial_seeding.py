"""A run is seeded, but it draws from a generator that is left out, or ignores its `--seed` option.

torch, NumPy and `random` each have a global generator, and seeding one does nothing for the others.
Draws in a DataLoader's workers are not reported, as torch seeds all three there. Nor is a script that only
evaluates.

Where the ranks of a run should draw different samples from that generator, add the rank to its seed.

## Bad

```python
import numpy as np
import torch

def main():
    torch.manual_seed(0)
    order = np.random.permutation(100)

if __name__ == "__main__":
    main()
```

## Good

```python
import numpy as np
import torch

def main():
    torch.manual_seed(0)
    np.random.seed(0)
    order = np.random.permutation(100)

if __name__ == "__main__":
    main()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    DRAWS,
    Call,
    File,
    Report,
    Run,
    RunsDiffer,
    Seed,
    Topic,
    called,
    classes_built,
    constant,
    first_training_step,
    has_weights,
    last_names,
    layers,
    may_seed_unseen,
    only_evaluates,
    packages,
    rule,
    seeds,
    shapes_the_run,
    shuffles,
)

SEEDERS_BY_GENERATOR = {"torch": "torch.manual_seed", "numpy": "numpy.random.seed", "random": "random.seed"}


@rule("warning")
def check(file: File) -> Iterator[Report]:
    run = file.run
    if not run:
        return
    every = list(seeds(run))
    seeded = {generator for seed in every for generator in seed.generators}
    if "torch" not in seeded and any(shuffles(run)):
        return  # TRN401 reports that.
    if not every:
        yield from _unused_option(run)
    elif not (any(seed.entropy for seed in every) or only_evaluates(run)):
        yield from _left_out(run, every, seeded)


def _left_out(run: Run, every: list[Seed], seeded: set[str]) -> Iterator[Report]:
    missing: dict[str, Call] = {}
    left_out = [name for name, generator in DRAWS.items() if generator not in seeded]
    weights = layers.WITH_WEIGHTS if "torch" not in seeded and first_training_step(run) else frozenset()
    for call in run.calls(Topic(last_names(left_out) | weights)):
        name = called(call) or ""
        generator = "torch" if name.removeprefix("torch.nn.") in weights else DRAWS.get(name)
        if (
            generator
            and generator not in seeded
            and "generator" not in call.keywords
            and shapes_the_run(call)
            and not _transforms_a_sample(call)
        ):
            missing.setdefault(generator, call)
    if missing and not may_seed_unseen(run):
        for generator, draw in missing.items():
            yield Report(
                draw,
                "the run is seeded, but not the generator that this draws from; call "
                f"{SEEDERS_BY_GENERATOR[generator]} too",
                related=[(every[0].call, "this seeds another generator")],
                claim=RunsDiffer(run, None, draw),
            )


def _transforms_a_sample(draw: Call) -> bool:
    """A transform, or a module without weights, is an augmentation, which runs in the workers."""
    if any((called(site) or "").startswith(packages.TRANSFORMS) for site in draw.call_chain()):
        return True
    passes = (site.scope for site in draw.call_chain() if site.scope.function and site.scope.function.name == "forward")
    return any(each.caller and classes_built(each.caller) and not has_weights(each.caller) for each in passes)


def _unused_option(run: Run) -> Iterator[Report]:
    parts = [part.piece.uses for part in run.reach.parts]
    is_read = any(uses.mentions(["seed", "vars", "__dict__"]) for uses in parts)
    if is_read or not any("seed" in uses.options for uses in parts) or not first_training_step(run):
        return
    for call in run.calls(Topic(frozenset(), frozenset(["--seed"]))):
        if "--seed" in map(constant, call.arguments) and not may_seed_unseen(run, under_any_name=True):
            message = "nothing reads this option, so the run is not seeded; pass it to torch.manual_seed"
            yield Report(call, message, claim=RunsDiffer(run, None, call))
            return
