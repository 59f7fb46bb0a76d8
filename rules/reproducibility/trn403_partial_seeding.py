"""A run is seeded, but it draws from a generator that is left out, or ignores its `--seed` option.

torch, NumPy and `random` each have a global generator, and seeding one does nothing for the others.
Draws in a DataLoader's workers are not reported, as torch seeds all three there.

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

import re
from collections.abc import Iterator

from trainlint.api import (
    DRAWS,
    SEEDING_WORDS,
    Call,
    File,
    Report,
    Run,
    RunsDiffer,
    Seed,
    called,
    constant,
    first_training_step,
    rule,
    seeds,
    shapes_the_run,
    shuffles,
    spelling,
)

DRAWS_FROM = {"torch": r"torch\.rand", "numpy": r"(?:np|numpy)\.random\.", "random": r"(?<!\.)random\."}
OPTIONS = re.compile(r"add_argument|seed|vars\(")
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
    elif not any(seed.entropy for seed in every):
        yield from _left_out(run, every, seeded)


def _left_out(run: Run, every: list[Seed], seeded: set[str]) -> Iterator[Report]:
    missing: dict[str, Call] = {}
    left_out = [pattern for generator, pattern in DRAWS_FROM.items() if generator not in seeded]
    for call in run.calls(re.compile("|".join(left_out))) if left_out else ():
        generator = DRAWS.get(called(call) or "")
        if generator and generator not in seeded and "generator" not in call.keywords and shapes_the_run(call):
            missing.setdefault(generator, call)
    if missing and not run.may_hide(SEEDING_WORDS):
        for generator, draw in missing.items():
            yield Report(
                draw,
                "the run is seeded, but not the generator that this draws from; call "
                f"{SEEDERS_BY_GENERATOR[generator]} too",
                related=[(every[0].call, "this seeds another generator")],
                claim=RunsDiffer(run, None, draw),
            )


def _unused_option(run: Run) -> Iterator[Report]:
    options = [
        call
        for call in run.calls(OPTIONS)
        if spelling(call) == "add_argument" and constant(call.argument(0)) == "--seed"
    ]
    texts = {step.scope.module.document.text for step in run.steps(OPTIONS)} if options else ()
    is_read = any(re.search(r"""\.seed\b|["']seed["']|vars\(|__dict__""", text) for text in texts)
    if options and not is_read and first_training_step(run) and not run.may_hide(SEEDING_WORDS, whatever_the_name=True):
        message = "nothing reads this option, so the run is not seeded; pass it to torch.manual_seed"
        yield Report(options[0], message, claim=RunsDiffer(run, None, options[0]))
