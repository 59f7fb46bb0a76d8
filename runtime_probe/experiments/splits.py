"""The user's statements from a dataset to the parts that are trained and validated on."""

from __future__ import annotations

from collections.abc import Container, Hashable

from trainlint.api import (
    Attribute,
    AttributeStore,
    Name,
    SplitsOverlap,
    TransformStrays,
    Value,
    datasets,
    identity,
    parts_of_data,
)

from ..slice.excerpt.library import RANDOMNESS, as_they_are
from ..slice.excerpt.plan import Plan
from ..slice.program import CannotSlice

_LIBRARY = RANDOMNESS | as_they_are({datasets.SUBSET, "torch.manual_seed"}) | {datasets.SPLIT: "scene.random_split"}
_ASSUMPTIONS = ["a dataset of 64 samples, split into equal parts, stands in for the real one"]


def overlap(claim: SplitsOverlap) -> Plan:
    wholes = {identity(each.whole) for data in (claim.held_out, claim.trained) for each in parts_of_data(data)}
    if len(wholes) > 1:
        raise CannotSlice("it takes the real data to tell whether two datasets are the same")
    return Plan(
        "Overlap()",
        {"validation data": claim.held_out, "training data": claim.trained},
        stand_in=lambda value: _the_dataset(value, wholes),
        library=_LIBRARY,
        follows_data=True,
        assumptions=_ASSUMPTIONS,
    )


def transform(claim: TransformStrays) -> Plan:
    store = claim.store
    assert isinstance(store, AttributeStore)
    half = store.base.base if isinstance(store.base, Attribute) and store.base.name == "dataset" else store.base
    wholes = {identity(each.whole) for each in parts_of_data(half)}
    return Plan(
        "SharedTransform()",
        {"half": half, "transform": store.value},
        {store.value: "scene.transform({})"},
        lambda value: _the_dataset(value, wholes),
        _LIBRARY,
        follows_data=True,
        assumptions=_ASSUMPTIONS,
    )


def _the_dataset(value: Value, wholes: Container[Hashable]) -> str | None:
    return "scene.listing" if isinstance(value, Name | Attribute) and identity(value) in wholes else None
