"""The validation data is the training data, or overlaps it, so the scores say nothing about new data.

This reports a validation loader or an `eval_dataset` that gets the training set or a part of it, and halves that come
from two calls of `random_split`. Each call shuffles anew, even with one shared generator, so about 80% of a 20% half is
also trained on. Split once.

Data counts as validation data by the name that its loader is passed under, or by a loop that only evaluates it. Such a
loop beside a real validation is taken for a metric on the training set, and so is a name like `train_test_loader`.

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
from itertools import product

from trainlint.api import (
    Attribute,
    AttributeStore,
    Call,
    Feed,
    File,
    Operator,
    Portion,
    Report,
    SplitsOverlap,
    Value,
    are_apart,
    call_of,
    called,
    callee_class,
    carriers,
    datasets,
    expanded,
    feeds_of,
    identity,
    last_names,
    origin,
    parts_of_data,
    randomness,
    reach_of,
    rule,
    spelling,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    for walk in file.data_walks():
        training, validation = feeds_of(walk)
        found = {feed.at: _leak(feed, training) for feed in validation}
        for feed in validation:
            # Beside a real validation, a loop over the training data gives a metric.
            if (leak := found[feed.at]) and (feed.is_named or all(found.values())):
                message, trained = leak
                is_plain = feed.parts == parts_of_data(feed.data) and trained.parts == parts_of_data(trained.data)
                claim = SplitsOverlap(feed.data, trained.data) if is_plain else None  # The probe runs no sampler.
                yield Report(feed.data, message, [(trained.data, "this is trained on")], claim=claim)


def _leak(feed: Feed, training: list[Feed]) -> tuple[str, Feed] | None:
    for trained in training:
        pairs = product(feed.parts, trained.parts)
        faults = {_overlap(*pair) for pair in pairs if not are_apart(*(each.chosen_by or each.whole for each in pair))}
        if len(faults) == 1 and (fault := faults.pop()) and not are_apart(feed.at, trained.at):
            return fault, trained
    return None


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
    """One object, or two that are built alike but for their transforms, and are not changed afterwards."""
    if identity(one) == identity(other):
        return True
    if not (isinstance(one, Call) and isinstance(other, Call) and one.inputs[1:]) or any(
        map(_is_changed, (one, other))
    ):
        return False
    own = callee_class(one)
    if own and own is callee_class(other):
        is_alike = not reach_of(own).calling(*last_names(randomness.DRAWS), "shuffle", "train_test_split")
    else:
        is_alike = called(one) == called(other) and (called(one) or "").startswith(datasets.PLAIN)
    return is_alike and _settings(one) is not None and _settings(one) == _settings(other)


def _is_changed(dataset: Value) -> bool:
    holders = carriers(dataset)
    scopes = {each.scope for each in holders}
    stores = (each for scope in scopes for each in scope.values if isinstance(each, AttributeStore))
    methods = (user for each in holders for user in each.users if isinstance(user, Attribute))
    return any(each.base in holders for each in stores) or any(map(call_of, methods))


def _settings(dataset: Value) -> object:
    assert isinstance(dataset, Call)
    given = expanded(dataset)
    named = {
        name: _text(each) for name, each in given.keywords.items() if "transform" not in name and name != "download"
    }
    return None if given.unpacked else ([*map(_text, given.arguments)], named)


def _text(value: Value) -> object:
    """Equal for two paths that are put together alike."""
    found = origin(value)
    if called(found) == "os.path.join" or (isinstance(found, Operator) and found.name in ("add", "div")):
        return [_text(each) for each in found.inputs[isinstance(found, Call) :]]
    return identity(found)


def _seed(split: Value | None) -> object:
    """Its own, or that of a generator which is seeded for this call."""
    if isinstance(split, Call) and "seed" in split.keywords:
        return identity(split.keywords["seed"])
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
