"""The user's statements from a listing or a set up to the place that depends on its order."""

from __future__ import annotations

from trainlint.api import AttributeStore, Call, OrderVaries, Topic, Value, called, words

from ..slice.excerpt.plan import Plan


def order(claim: OrderVaries) -> Plan:
    source, place = claim.source, claim.dependent
    is_set = called(source) == "builtins.set"
    replaced: dict[Value, str] = {source.function: "scene.set"} if is_set else {source: "scene.listing()"}
    return Plan(
        f"Orders(is_stored={isinstance(place, AttributeStore)})",
        {"source": source, "items": place.arguments[0] if isinstance(place, Call) else place.inputs[0]},
        replaced,
        follows_data=True,
        topic=Topic(words("sort sorted")),
        assumptions=[
            "items that are not computed are strings" if is_set else "the folder holds five files that pass every test"
        ],
    )
