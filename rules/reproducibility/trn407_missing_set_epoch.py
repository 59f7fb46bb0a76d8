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

from collections.abc import Iterator
from itertools import pairwise

from trainlint.api import (
    Call,
    DataRepeats,
    File,
    Report,
    Timeline,
    Value,
    classes_built,
    constant,
    expanded,
    is_distributed,
    is_named,
    is_new_in,
    is_sharded_for_the_user,
    loaders_behind,
    names,
    rule,
    samplers_of,
    spelling,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    if not timeline.reach.calling("DistributedSampler") and not _has_a_subclass(timeline):
        return
    if (
        timeline.of("set_epoch")
        or timeline.may_hide("set_epoch")
        or any(spelling(each) == "set_epoch" for each in timeline.calls())
    ):
        return
    for head, outer in _epochs(timeline):
        for loader in (each for each in loaders_behind(head) if not is_sharded_for_the_user(each, timeline)):
            for sampler in filter(is_distributed, samplers_of(loader) or ()):
                assert isinstance(sampler, Call)
                given, calls = expanded(sampler), timeline.of("call", within=outer)
                shuffles_data = (
                    not given.unpacked
                    and constant(given.argument(None if classes_built(sampler) else 3, "shuffle")) is not False
                )
                if shuffles_data and not is_new_in(sampler, outer) and not timeline.escapes(sampler, calls):
                    yield Report(
                        sampler,
                        "nothing calls set_epoch on this sampler, so every epoch has the same order; call it before "
                        "each epoch",
                        related=[(head, "each epoch starts here")],
                        claim=DataRepeats(sampler, "sampler epochs", head),
                    )


def _has_a_subclass(timeline: Timeline) -> bool:
    return any(
        part.piece.kind == "class" and part.piece.uses.mentions(["DistributedSampler"]) for part in timeline.reach.parts
    )


def _epochs(timeline: Timeline) -> Iterator[tuple[Value, Value]]:
    """Each loop that trains, with the one around it. With no backward pass in sight, any but an evaluation."""
    effects = timeline.of("backward") or timeline.effects
    for head, outer in dict.fromkeys(pair for effect in effects for pair in pairwise(effect.loops)):
        if timeline.of("backward") or not any(is_named(part, names.EVALUATION) for part in (head, *head.inputs)):
            yield head, outer
