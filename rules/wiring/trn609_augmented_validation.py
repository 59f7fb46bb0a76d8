"""Validation data goes through the training augmentation, or a transform is set on one half of a shared dataset.

The halves that `random_split` and `Subset` give are views of one dataset, and so have one transform. Validation is then
random and too hard. `half.dataset.transform = ...` changes both halves, so training may lose its augmentation, and
`half.transform = ...` does nothing. Build the dataset twice, each with its transform, and take the same indices.

Data counts as validation data by the name that its loader is passed under, or by a loop that only evaluates it.
Random transforms that differ from those of the training data are taken for test-time augmentation.

## Bad

```python
from torch.utils.data import random_split
from torchvision.datasets import ImageFolder

def datasets(augment, resize):
    train, held_out = random_split(ImageFolder("images", transform=augment), [0.9, 0.1])
    held_out.dataset.transform = resize
    return train, held_out
```

## Good

```python
from torch.utils.data import Subset, random_split
from torchvision.datasets import ImageFolder

def datasets(augment, resize):
    train, held_out = random_split(ImageFolder("images", transform=augment), [0.9, 0.1])
    return train, Subset(ImageFolder("images", transform=resize), held_out.indices)
```
"""

from collections.abc import Iterator
from itertools import product

from trainlint.api import (
    AttributeStore,
    Feed,
    File,
    Part,
    Portion,
    Report,
    TransformStrays,
    Value,
    are_apart,
    augmentations_of,
    called,
    feeds_of,
    half_behind,
    identity,
    loops_around,
    parts_of_data,
    rule,
    spelling,
    transform_of,
    with_more_context,
)

CURE = "build the dataset twice, each with its own transform"


@rule("warning")
def check(file: File) -> Iterator[Report]:
    stores = list(filter(_sets_a_transform, file.values_where(_may_set_a_transform)))
    yield from _on_a_half([next(filter(_is_on_a_half, with_more_context(each)), each) for each in stores])
    for walk in file.data_walks() if not stores else ():
        training, validation = feeds_of(walk)
        is_reset = any(map(_sets_a_transform, walk))
        for feed, trained in product(validation, training) if not is_reset else ():
            if feed.parts != trained.parts and (step := _shared_augmentation(feed, trained)):
                message = "this validates with the training augmentation, so the scores are random and too low; "
                yield Report(feed.at, message + "give it a transform without chance", [(step, "this is applied")])


def _shared_augmentation(feed: Feed, trained: Feed) -> Value | None:
    """The same transforms, or a copy of all of them."""
    for one, other in product(feed.parts, trained.parts) if not are_apart(feed.at, trained.at) else ():
        own, theirs = _augmentations(one), _augmentations(other)
        if own and [*map(called, own)] == [*map(called, theirs)] and not are_apart(one.whole, other.whole):
            return own[0]
    return None


def _may_set_a_transform(part: Part) -> bool:
    return "transform" in part.piece.uses.stores and any(
        path.endswith(".transform") and path != "self.transform" for path in part.piece.uses.reads
    )


def _sets_a_transform(value: Value) -> bool:
    """From outside the dataset."""
    return isinstance(value, AttributeStore) and value.name == "transform" and spelling(value.base) != "self"


def _augmentations(part: Portion) -> list[Value]:
    transform = transform_of(part.whole)
    return augmentations_of(transform) if transform else []


def _is_on_a_half(store: Value) -> bool:
    assert isinstance(store, AttributeStore)
    return bool(half_behind(store.base)) or any(each.chosen_by for each in parts_of_data(store.base))


def _on_a_half(found: list[Value]) -> Iterator[Report]:
    stores = [each for each in found if isinstance(each, AttributeStore)]
    halves = {each: half for each in stores if (half := half_behind(each.base))}
    for store in stores:
        parts = parts_of_data(store.base)
        if parts and all(each.chosen_by for each in parts):
            yield Report(
                store,
                f"a Subset has no transform of its own, so this does nothing; {CURE}",
                claim=TransformStrays(store),
            )
        elif (half := halves.get(store)) and set(loops_around(store)) <= set(loops_around(half.chosen_by or store)):
            same = [each for each, other in halves.items() if other.whole is half.whole and not are_apart(each, store)]
            is_alike = len(same) > 1 and len({identity(each.value) for each in same}) == 1
            if store is same[-1] and not is_alike and _has_a_sibling(half, store):
                message = f"the halves share one dataset, so this sets the transform of both; {CURE}"
                yield Report(
                    store, message, [(each, "this is overwritten") for each in same[:-1]], claim=TransformStrays(store)
                )


def _has_a_sibling(half: Portion, store: Value) -> bool:
    """Another part of the same dataset that is used."""
    made = (each for each in (half.chosen_by or store).scope.values if each.users and each.inputs)
    return any(
        part.whole is half.whole and part.chosen_by and part != half for each in made for part in parts_of_data(each)
    )
