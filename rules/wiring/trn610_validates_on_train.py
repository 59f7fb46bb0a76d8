"""The validation data is the training data, or overlaps it, so the scores say nothing about new data.

This reports a validation loader or an `eval_dataset` that gets the training set or a part of it, and halves that come
from two calls of `random_split`. Each call shuffles anew, even with one shared generator, so about 80% of a 20% half is
also trained on. Split once.

Data counts as validation data by the name of the field, keyword, parameter or module variable that its loader goes to.
A name that also speaks of training, such as `train_eval_loader`, is taken for a metric on the training set.

## Bad

```python
from torch.utils.data import DataLoader, random_split

def loaders(data):
    first, _ = random_split(data, [0.8, 0.2])
    _, second = random_split(data, [0.8, 0.2])
    return dict(train=DataLoader(first, 32), validation=DataLoader(second, 32))
```

## Good

```python
from torch.utils.data import DataLoader, random_split

def loaders(data):
    first, second = random_split(data, [0.8, 0.2])
    return dict(train=DataLoader(first, 32), validation=DataLoader(second, 32))
```
"""

from collections.abc import Iterator

from trainlint.api import (
    Call,
    File,
    Portion,
    Report,
    Value,
    are_apart,
    called,
    expanded,
    feeds_of,
    identity,
    origin,
    rule,
    spelling,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    for walk in file.data_walks():
        training, validation = feeds_of(walk)
        for feed, trained in ((one, other) for one in validation for other in training):
            faults = {_overlap(one, other) for one in feed.parts for other in trained.parts}
            if len(faults) == 1 and (fault := faults.pop()) and not are_apart(feed.at, trained.at):
                yield Report(feed.data, fault, [(trained.data, "this is trained on")])


def _overlap(held_out: Portion, trained: Portion) -> str | None:
    if not _is_the_same_data(held_out.whole, trained.whole):
        return None
    if trained.chosen_by is None or held_out[1:] == trained[1:]:
        return "this validates on data that is trained on, so the scores are too good; hold some data out"
    if held_out.position is not None and trained.position is not None and held_out.chosen_by is not trained.chosen_by:
        is_repeated = _seed(held_out.chosen_by) is not None and _seed(held_out.chosen_by) == _seed(trained.chosen_by)
        if not (is_repeated or _may_be_seeded_between(trained.chosen_by, held_out.chosen_by)):
            return "this half comes from another shuffle than the training half, so they overlap; split once"
    return None


def _is_the_same_data(one: Value, other: Value) -> bool:
    """One object, or two of torchvision's datasets that differ only in their transforms."""
    if identity(one) == identity(other):
        return True
    is_known = (called(one) or "").startswith("torchvision.datasets.") and called(one) == called(other)
    return is_known and _settings(one) is not None and _settings(one) == _settings(other)


def _settings(dataset: Value) -> object:
    assert isinstance(dataset, Call)
    given = expanded(dataset)
    named = {
        name: identity(each) for name, each in given.keywords.items() if "transform" not in name and name != "download"
    }
    return None if given.unpacked else ([*map(identity, given.arguments)], named)


def _seed(split: Value | None) -> object:
    """Of a generator that is seeded for this call."""
    generator = split.argument(2, "generator") if isinstance(split, Call) else None
    seeding = origin(generator) if generator else None
    is_own = (
        isinstance(seeding, Call)
        and spelling(seeding) == "manual_seed"
        and len(generator.users if generator is seeding else seeding.users) == 1
    )
    return identity(seeding.inputs[-1]) if is_own and seeding else None


def _may_be_seeded_between(one: Value, other: Value | None) -> bool:
    if other is None or one.scope is not other.scope:
        scopes = (each.scope for each in (one, other) if each)
        return any(_seeds(value) for scope in scopes for value in scope.values)
    first, last = sorted((one.order, other.order))
    return any(_seeds(each) and not each.users for each in one.scope.values[first:last])


def _seeds(value: Value) -> bool:
    return isinstance(value, Call) and ("seed" in spelling(value) or "state" in spelling(value))
