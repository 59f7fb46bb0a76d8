"""The user's statements that store a parameter, read an iterator, keep a state, declare a flag or size a schedule."""

from __future__ import annotations

from dataclasses import replace

from trainlint.api import (
    Attribute,
    AttributeStore,
    ComesUpEmpty,
    LoopDeparts,
    MissesTheHorizon,
    ParsesAsTrue,
    SnapshotMoves,
    StoresATensor,
    Topic,
    Value,
    chain_of,
    horizon_of,
    ingredients,
    known,
    operation_at,
    weights,
    words,
    wrappings,
)

from ..slice.excerpt.library import as_they_are
from ..slice.excerpt.plan import Plan
from ..slice.program import CannotSlice
from .loop import loop
from .modules import on_a_module


def stored_parameter(claim: StoresATensor) -> Plan:
    store, parameter = claim.store, operation_at(claim.parameter)
    assert isinstance(store, AttributeStore) and parameter
    steps = filter(None, map(operation_at, chain_of(store.value, known.OPERATIONS.keys() - {"parameter"})))
    casts = (each.value.inputs[0] for each in steps if each.name in known.CASTS | {"cuda"})
    return Plan(
        f"StoredParameter({store.name!r})",
        {"parameter": claim.parameter, "stored value": store.value},
        {parameter["data"]: "scene.tensor({})", **dict.fromkeys(casts, "scene.cast({})")},
        on_a_module,
        builds_layers=True,
        topic=Topic(words("register_parameter setattr"), words("Parameter")),
        assumptions=["a device or a dtype that the tensor is given differs from the one that it has"],
    )


def exhausted(claim: ComesUpEmpty) -> Plan:
    listings = (each for each in _behind(claim.iterator) if isinstance(each, Attribute))
    return Plan(
        "Exhausted()",
        {"iterator": claim.iterator, "first reader": claim.first, "second reader": claim.second}
        if claim.first is not claim.second
        else {"iterator": claim.iterator, "reader": claim.first},
        {each: f"scene.model.{each.name}" for each in listings if each.name in weights.LISTS_PARAMETERS},
        follows_data=True,
        assumptions=["a small model stands in for the real one", "each reader runs through all that it is given"],
    )


def _behind(iterator: Value) -> list[Value]:
    loops = [region.head for each in iterator.inputs for region in each.regions()]
    return [each for value in (iterator, *loops) for each in ingredients(value, limit=40)]


def snapshot(claim: SnapshotMoves) -> Plan:
    backward = next((each for each in claim.timeline.of("backward") if claim.timeline.step_after(each)), None)
    if backward is None:
        raise CannotSlice("the backward pass is not in sight")
    plan = loop(LoopDeparts(claim.timeline, (backward, claim.step), "stale"))
    return replace(
        plan,
        scene=plan.scene.replace("StaleGradients", "MovingSnapshot"),
        watched={**plan.watched, "state": claim.state, "snapshot": claim.kept},
        replaced={**plan.replaced, claim.state: "scene.state()"},
        library={**plan.library, **as_they_are(words("copy.copy copy.deepcopy collections.OrderedDict"))},
        doubts={},
        has_unseen_readers=False,
    )


def flag(claim: ParsesAsTrue) -> Plan:
    return Plan(f"Flag({claim.flag!r})", {"option": claim.declaration}, {claim.declaration.function: "scene.declare"})


def horizon(claim: MissesTheHorizon) -> Plan:
    schedule, timeline = claim.schedule, claim.timeline
    step = next(iter(timeline.of("step")))
    if step.period() or (schedule.subject and wrappings(schedule.subject)):
        raise CannotSlice("the stand-ins do not count steps as accelerate or a loop that accumulates does")
    plan = loop(LoopDeparts(timeline, (schedule, step), "rate"))
    lengths = {f"length {number}": each for number, each in enumerate(horizon_of(claim.scheduler), 1)}
    return replace(
        plan,
        scene=plan.scene.replace("RateSkipped", "Horizon"),
        watched={**plan.watched, **lengths},
        assumptions=[*plan.assumptions, "numbers that are set elsewhere, such as the loader's length, are small"],
    )
