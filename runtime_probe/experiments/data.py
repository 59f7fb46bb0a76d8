"""The user's seeds, loaders, samplers and datasets, over several starts, epochs, ranks or workers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from trainlint.api import (
    SEEDS,
    UNKNOWN,
    Attribute,
    Call,
    Constant,
    DataRepeats,
    Element,
    Function,
    Items,
    Name,
    Operator,
    RunsDiffer,
    Topic,
    Value,
    api,
    call_of,
    called,
    class_member,
    constant,
    library_class,
    loaders_behind,
    may_seed_unseen,
    randomness,
    resolve,
    seeds,
    source_of,
    spelling,
)

from ..slice.excerpt.library import DATA, RANDOMNESS
from ..slice.excerpt.plan import LIBRARY, Plan
from ..slice.program import CannotSlice

_SMALL_DATASET = "a dataset of 64 numbers stands in for the real one"
_UNSEEN_SEED = "a function of another library is not run, and may set a seed"
_RANK = re.compile(r"(?:^|_)(?:rank|process_index)$", re.IGNORECASE)
_ABOUT_DATA = Topic(SEEDS.names | {"set_epoch", "get_worker_info"}, frozenset(["epoch"]), ("Sampler",))


def starts(claim: RunsDiffer) -> Plan:
    every, draw = list(seeds(claim.run)), claim.draw
    random = [seed for seed in every if seed.entropy]
    generators = sorted({name for seed in random for name in seed.generators})
    # Where torch's own seed is the random one, its draws show that, whatever the loader does.
    loader = None if "torch" in generators else claim.loader
    watched: dict[str, Value] = {"loader": loader} if loader else {}
    replaced: dict[Value, str] = {}
    if draw:
        watched, generators = {"draw": draw}, [randomness.DRAWS.get(called(draw) or "", "torch")]
        if spelling(draw) == "add_argument":
            raise CannotSlice("only a real run can show what the unseeded run draws")
        replaced[draw] = f"{LIBRARY}.free('drawn')"  # Only the state of its generator is compared.
    unseeded = generators[0] if draw else "torch" * bool(loader)
    # The last seed must run, or the code would be blamed for a branch that was not taken. Around a draw, all must.
    watched |= {f"seed {number}": seed.call for number, seed in enumerate(every, 1) if seed is every[-1] or draw}
    sources = [seed.entropy[0] for seed in random if seed.entropy]
    doubt = ""
    if any(called(source) in randomness.CLOCKS for source in sources):
        doubt = "the seed reads the clock, but did not change within a second"
    elif any(
        constant(each) is UNKNOWN and not isinstance(each, Items) for source in sources for each in source.inputs[1:]
    ):
        doubt = "the seed is drawn from a range that is not known"
    return Plan(
        f"Starts({' '.join(generators)!r}, {unseeded!r}{f', {doubt!r}' * bool(doubt)})",
        watched,
        replaced | _as_a_loader(claim.loader),
        partial(_stand_in, flagged=[seed.call for seed in random]),
        RANDOMNESS | DATA,
        builds_layers=draw is not None,
        also=[seed.call for seed in every],
        topic=SEEDS,
        doubts={"confirmed": _UNSEEN_SEED} if may_seed_unseen(claim.run, under_any_name=True) else {},
        assumptions=[f"`{source_of(draw)}` draws from `{generators[0]}`"] if draw else [_SMALL_DATASET] * bool(loader),
    )


def repeats(claim: DataRepeats) -> Plan:
    source, reader = claim.source, claim.reader
    plan = Plan("", {}, {}, _stand_in, RANDOMNESS | DATA, topic=_ABOUT_DATA, assumptions=[_SMALL_DATASET])
    match claim.across:
        case "sampler epochs":
            plan.scene, plan.watched = "Epochs()", {"sampler": source, "loop": reader}
            plan.stand_in = lambda value: "scene.DataLoader" if _names_a_loader(value) else _stand_in(value)
        case "worker epochs" | "ranks":
            plan.replaced = _as_a_loader(reader)
            seeder = randomness.SEEDERS.get(called(source) or "") if claim.across != "ranks" else None
            generators = " ".join(sorted(seeder.generators if seeder else randomness.EVERY_GENERATOR, reverse=True))
            plan.scene = f"WorkerSeeds({claim.across.removeprefix('worker ')!r}, {generators!r})"
            plan.stand_in = partial(_stand_in, flagged=[source])
            plan.watched = {"seed": source, "loader": reader} if claim.across == "ranks" else {"loader": reader}
        case "loader ranks":
            plan.scene, plan.watched, plan.also = "Ranks()", {"loader": reader}, claim.seeds
            plan.replaced = _as_a_loader(reader)
        case "workers" | "iterable":
            return _dataset(claim, plan)
    return plan


def _dataset(claim: DataRepeats, plan: Plan) -> Plan:
    method = claim.reader.scope.function
    assert method and method.owner
    plan.assumptions = ["a loader with two workers reads the dataset"]
    plan.follows_data = True
    if claim.across == "iterable":
        plan.scene, plan.watched = "Workers()", {"source": claim.source}
        plan.library = {**plan.library, "builtins.open": "scene.open"}
        plan.assumptions += ["a file holds six short lines"] * (spelling(claim.source) == "open")
    else:
        plan.scene, plan.watched = "WorkerDraws()", {"generator": claim.source, "draw": claim.reader}
        assert isinstance(claim.source, Call)
        plan.replaced = {claim.source.function: f"scene.generator({LIBRARY}.{called(claim.source)})"}
        index = method.scope.bindings[method.parameters[-1]][0][1]
        plan.stand_in = lambda value: "scene.index" if _reads(value, index) else _stand_in(value)
    constructor = class_member(method.owner, "__init__")
    plan.before = [constructor.scope] if isinstance(constructor, Function) else []
    return plan


def _reads(value: Value, parameter: Value) -> bool:
    return isinstance(value, Name) and value.target is parameter


def _as_a_loader(loader: Value | None) -> dict[Value, str]:
    return {loader.function: "scene.DataLoader"} if isinstance(loader, Call) else {}


def _names_a_loader(value: Value) -> bool:
    return isinstance(value, Name | Attribute) and value.name.endswith("DataLoader") and call_of(value) is not None


def _seeding(seeder: randomness.Seeder, is_flagged: bool = False) -> str:
    options = ", 0" * seeder.fixed_by_default + ", is_flagged=True" * is_flagged
    return f"scene.seeder({' '.join(sorted(seeder.generators))!r}{options})"


def _stand_in(value: Value, flagged: Sequence[Value] = ()) -> str | None:
    call = call_of(value)
    if seeder := randomness.SEEDERS.get(library_class(call or value, randomness.SEEDERS) or ""):
        seeding = _seeding(seeder, any(each.node is (call or value).node for each in flagged))
        if seeder.keywords:
            return seeding if call else None
        return f"{seeding}()" if not call else None  # It picks a seed itself.
    if isinstance(value, Name | Attribute) and (seeder := randomness.SEEDERS.get(api(value) or "")) and seeder.keywords:
        return _seeding(seeder)  # It is handed on.
    if not call and _RANK.search(spelling(value)) and not isinstance(resolve(value), Operator | Constant):
        return "scene.rank"
    is_looped_over = any(isinstance(user, Element) and user.index is None for user in value.users)
    return "scene.batches({})" if is_looped_over and loaders_behind(value) else None
