"""A shuffling `DistributedSampler` is never told the epoch, so every epoch has the same order.

It shuffles by its seed plus the epoch, which stays 0 until `set_epoch` is called. A sampler of your own with such
a method counts too. Lightning, Fabric,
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
    helpers,
    is_distributed,
    is_named,
    is_new_in,
    is_sharded_for_the_user,
    loaders_behind,
    method_of,
    names,
    rule,
    samplers_of,
    spelling,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    if (
        timeline.of("set_epoch")
        or timeline.may_hide("set_epoch")
        or any(spelling(each) == "set_epoch" for each in timeline.calls())
    ):
        return
    for head, outer in _epochs(timeline):
        for loader in (each for each in loaders_behind(head) if not is_sharded_for_the_user(each, timeline)):
            for sampler in filter(_goes_by_the_epoch, samplers_of(loader) or ()):
                assert isinstance(sampler, Call)
                given, calls = expanded(sampler), timeline.of("call", within=outer)
                shuffles_data = (
                    not given.unpacked
                    and constant(given.argument(None if classes_built(sampler) else 3, "shuffle")) is not False
                )
                is_held_out = not timeline.of("backward") and is_named(given.argument(0) or head, names.EVALUATION)
                if (
                    shuffles_data
                    and not is_held_out
                    and not is_new_in(sampler, outer)
                    and not _counts_for_itself(sampler)
                    and not timeline.escapes(sampler, calls)
                ):
                    yield Report(
                        sampler,
                        "nothing calls set_epoch on this sampler, so every epoch has the same order; call it before "
                        "each epoch",
                        related=[(head, "each epoch starts here")],
                        claim=DataRepeats(sampler, "sampler epochs", head),
                    )


def _goes_by_the_epoch(sampler: Value) -> bool:
    own = classes_built(sampler) if isinstance(sampler, Call) else []
    return is_distributed(sampler) or any(method_of(cls, "set_epoch") and method_of(cls, "__iter__") for cls in own)


def _counts_for_itself(sampler: Call) -> bool:
    """A subclass may draw from a global generator, or move the epoch on as it is read."""
    methods = filter(None, (method_of(cls, "__iter__") for cls in classes_built(sampler)))
    return any(
        each.piece.uses.stores or "epoch" not in {word for part in helpers(each) for word in part.piece.uses.attributes}
        for each in methods
    )


def _epochs(timeline: Timeline) -> Iterator[tuple[Value, Value]]:
    """Each loop that trains, with the one around it. With no backward pass in sight, any but an evaluation."""
    effects = timeline.of("backward") or timeline.effects
    for head, outer in dict.fromkeys(pair for effect in effects for pair in pairwise(effect.loops)):
        if timeline.of("backward") or not any(is_named(part, names.EVALUATION) for part in (head, *head.inputs)):
            yield head, outer
