"""A shuffling `DistributedSampler` is never told the epoch, so every epoch has the same order.

It shuffles by its seed plus the epoch, which stays 0 until `set_epoch` is called. Lightning, Fabric,
accelerate and the transformers Trainer call it for you.

## Bad

```python
from torch.utils.data import DataLoader, DistributedSampler

def train(dataset, step):
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, sampler=sampler)
    for epoch in range(10):
        for batch in loader:
            step(batch)
```

## Good

```python
from torch.utils.data import DataLoader, DistributedSampler

def train(dataset, step):
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, sampler=sampler)
    for epoch in range(10):
        sampler.set_epoch(epoch)
        for batch in loader:
            step(batch)
```
"""

import re
from collections.abc import Iterator

from trainlint.api import (
    Call,
    DataRepeats,
    File,
    Report,
    Trigger,
    called,
    constant,
    names,
    passes_over_loaders,
    present,
    rule,
    spelling,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    text = file.module.document.text
    if "DistributedSampler" not in text or re.search(r"set_epoch|\.prepare\(|setup_dataloaders", text):
        return
    for timeline in file.timelines(Trigger(r"for \w*(?:epoch|ep\b|e\b|_\b)", r"while ")):
        for head, loader, outer in passes_over_loaders(timeline):
            given = loader.argument(3, "sampler")
            samplers = (
                [each for each in present(given) if called(each) == "torch.utils.data.DistributedSampler"]
                if given
                else []
            )
            for sampler in samplers:
                assert isinstance(sampler, Call)
                is_built_once = all(region.head is not outer for region in sampler.regions())
                shuffles_data = not sampler.unpacked and constant(sampler.argument(3, "shuffle")) is not False
                is_for_training = not any(
                    names.EVALUATION.search(spelling(part))
                    for part in (head, *head.inputs, sampler.argument(0) or head)
                )
                if (
                    is_built_once
                    and shuffles_data
                    and is_for_training
                    and not timeline.of("set_epoch")
                    and not timeline.escapes(sampler, outer)
                ):
                    yield Report(
                        sampler,
                        "nothing calls set_epoch on this sampler, so every epoch has the same order; call it before "
                        "each epoch",
                        related=[(head, "each epoch starts here")],
                        claim=DataRepeats(sampler, "sampler epochs", head),
                    )
