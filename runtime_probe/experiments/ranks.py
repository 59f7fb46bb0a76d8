"""The user's statements on two ranks."""

from __future__ import annotations

from trainlint.api import (
    COLLECTIVES,
    EFFECTS,
    Attribute,
    Call,
    Name,
    Parameter,
    RanksPart,
    ReplicasDrift,
    Value,
    call_of,
    called,
    collective,
    feeds,
    frameworks,
    is_a_main_flag,
    is_a_rank,
    objects,
    origin,
    side_of,
    spelling,
    tests_for_several_processes,
)

from ..slice.excerpt.plan import Plan
from ..slice.program import CannotSlice

_PROCESSES = {
    **{f"torch.distributed.{name}": "(lambda: True)" for name in ("is_available", "is_initialized")},
    "torch.distributed.get_world_size": "(lambda: 2)",
}


def parted(claim: RanksPart) -> Plan:
    side = next(side_of(each) for each in claim.call.regions() if each.head is claim.test)
    assert isinstance(claim.call, Call)
    if not collective(claim.call):
        raise CannotSlice("it takes the real model: `trainlint trace` checks `collective-mismatch`")
    calls = {
        each: name for each in (claim.call, *claim.others) if isinstance(each, Call) and (name := collective(each))
    }
    return Plan(
        f"PartedRanks({int(side == 'others')})",
        {"collective": claim.call, "test": claim.test},
        {each.function: f"scene.collective({name!r}, {each is claim.call})" for each, name in calls.items()},
        _by_the_rank,
        _PROCESSES,
        also=list(calls),
        topic=COLLECTIVES,
        assumptions=["an exchange of one number stands in for each collective"],
    )


def _by_the_rank(value: Value) -> str | None:
    """Where the project's own code computes it, that is run."""
    source = origin(value)
    is_computed = source is not value and not (isinstance(value, Name) and isinstance(source, Parameter))
    if not isinstance(value, Name | Attribute | Call) or is_computed or call_of(value):
        return None
    if is_a_rank(value):
        return "scene.rank"
    if is_a_main_flag(value):
        return "(scene.rank == 0)"
    return "True" if spelling(value) in ("distributed", "ddp") and tests_for_several_processes(value) else None


def drift(claim: ReplicasDrift) -> Plan:
    if called(claim.wrapper) not in frameworks.DATA_PARALLEL or "Sharded" in spelling(claim.wrapper):
        raise CannotSlice("it takes the real wrapper: `trainlint trace` checks `replica-drift`")
    backward = next(each for each in claim.timeline.of("backward") if feeds(claim.forward, each))
    if not isinstance(backward.value, Call):
        raise CannotSlice("the backward pass is not in sight")
    bare = dict.fromkeys(objects(claim.model), "scene.model")
    return Plan(
        "DriftingReplicas()",
        {"wrapper": claim.wrapper, "pass": claim.forward.value, "backward pass": backward.value},
        {
            **{each: code for each, code in bare.items() if isinstance(each, Call)},
            claim.wrapper.function: "scene.wrap",
            claim.model: "scene.running({})",
            backward.value: "scene.keep({})",
        },
        library=_PROCESSES,
        topic=EFFECTS,
        follows_data=True,
        assumptions=["a tiny model stands in for the real one"],
    )
