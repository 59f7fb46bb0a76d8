"""The seeds that a run sets, where they come from, and the loaders that depend on them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from trainlint.facts.batches import LOADERS, is_loader, samplers_of
from trainlint.facts.guards import ingredients
from trainlint.facts.libraries import built_by, last_names, library_class, receiver_of
from trainlint.graph.definitions import Function, Import, Part
from trainlint.graph.memory import query
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Items,
    Name,
    Opaque,
    Operator,
    Parameter,
    Value,
    spelling,
)
from trainlint.library import names, packages, randomness
from trainlint.program.calls import expanded, targets
from trainlint.program.constants import UNKNOWN, constant, constants, feasible
from trainlint.program.entry_points import is_entry_point
from trainlint.program.imports import canonical, named
from trainlint.program.instances import objects
from trainlint.program.naming import destinations, is_named
from trainlint.program.operations import operation
from trainlint.program.origins import called, origin
from trainlint.program.reach import Topic
from trainlint.program.references import references, users
from trainlint.program.runs import Run
from trainlint.source.words import words

_TAKE_LABELS = words("str print format sleep join bind info seed manual_seed")
_CONVERSIONS = ("builtins.int", "builtins.float")
SEEDS = Topic(last_names(randomness.SEEDERS) | {"set_rng_state"})

_SEEDS_AND_THEIR_SOURCES = Topic(SEEDS.names | words("randint randrange getrandbits"))


@dataclass(eq=False)
class Seed:
    call: Call
    generators: frozenset[str]
    argument: Value | None
    entropy: tuple[Value, str] | None
    """Where a seed that differs in every run comes from, and what that is in words."""


def seeds(run: Run) -> Iterator[Seed]:
    fixed: set[str] = set()
    free_draws: set[Value] = set()
    for call in run.calls(_SEEDS_AND_THEIR_SOURCES):
        if (
            (generator := randomness.DRAWS.get(called(call) or ""))
            and generator not in fixed
            and "generator" not in call.keywords
        ):
            free_draws.add(call)
        seeder = randomness.SEEDERS.get(library_class(call, randomness.SEEDERS) or "")
        if seeder is None:
            continue
        argument = expanded(call).argument(0, *seeder.keywords) if seeder.keywords else None
        entropy: tuple[Value, str] | None
        if argument is None or constant(argument) is None:
            entropy = None if seeder.fixed_by_default or call.unpacked else (call, "the system's entropy")
        else:
            entropy = _entropy(argument, frozenset(free_draws))
        if entropy is None:
            fixed |= seeder.generators
        yield Seed(call, seeder.generators, argument, entropy)


@query(unknown=lambda _: None)
def _entropy(value: Value, free_draws: frozenset[Value]) -> tuple[Value, str] | None:
    """Only where every path is random: one that is not is a way to fix the seed."""
    options = feasible(value, None)
    if options != [value]:
        found = [_entropy(option, free_draws) for option in options]
        return found[0] if found and all(found) else None
    name = called(value) or ""
    if name in randomness.ENTROPY:
        return value, randomness.ENTROPY[name]
    if name in randomness.DRAWS:
        return (value, "an unseeded generator") if value in free_draws else None
    if name in randomness.OWN_GENERATORS and isinstance(value, Call) and len(value.inputs) == 1:
        return value, "an unseeded generator"
    if isinstance(value, Operator) and value.name in ("or", "and"):
        return _entropy(value.operands[0], free_draws) if constant(value.operands[0]) is not None else None
    is_conversion = isinstance(value, Call) and (name.startswith(("builtins.", "math.")) or not name)
    if is_conversion and name == "builtins.getattr":
        return None
    if is_conversion and isinstance(value, Call) and not name:
        return _entropy(value.function, free_draws)  # `.item()`, but not `config.get("seed", time.time())`
    if is_conversion or isinstance(value, Operator | Attribute | Opaque):
        return next(filter(None, (_entropy(part, free_draws) for part in value.inputs)), None)
    return None


def _given(argument: Value | None) -> bool:
    return argument is not None and not (isinstance(found := origin(argument), Constant) and found.value is None)


def may_seed_unseen(run: Run, under_any_name: bool = False) -> bool:
    """Whether code that cannot be followed may set a seed.

    With `under_any_name`, so may any function of an unknown library that the set-up calls for its effect alone.
    """
    walk, reach = run.steps(SEEDS), run.reach
    if any(not walk.entered(part) and _may_seed(part) for part in reach.calling(*SEEDS.names)):
        return True
    if any(_hands_a_seeder_on(part) for part in reach.parts) or _may_load_a_seeder(run):
        return True
    set_up = {*run.module.statements, *reach.leading_to(LOADERS)}
    set_up |= {each for part in set_up for each in references(part).parts if each.module is part.module}
    for part, site, is_imported in run.foreign_calls():
        name = site.path.rpartition(".")[2]
        is_telling = name not in SEEDS.names and any(
            names.SEEDING.search(each or "") for each in (name, *site.keywords)
        )
        if is_telling or (under_any_name and is_imported and site.is_discarded and part in set_up):
            return True
    unknown = (
        receiver_of(call, "seed_everything", "set_seed", "manual_seed")
        for call in walk.calls()
        if not (called(call) or targets(call))
    )
    return any(each and not all(map(built_by, objects(each))) for each in unknown)


def _may_load_a_seeder(run: Run) -> bool:
    """Whether a registry that is filled by decorators, or an import by name, may give the run code that seeds."""
    project, is_dynamic = run.module.project, run.reach.calling("import_module", "__import__", "instantiate")
    for module in filter(None, map(project.module, project.paths_mentioning("manual_seed", run.module)[:20])):
        for part in (each for each in module.parts if each not in run.reach.parts and _may_seed(each)):
            is_registered = set((part.owner or part).piece.decorators) - packages.PLAIN_DECORATORS
            if not (module.is_test or is_entry_point(module)) and (is_dynamic or is_registered):
                return True
    return False


def _hands_a_seeder_on(part: Part) -> bool:
    paths = (path for path in part.piece.uses.reads if path.endswith("manual_seed"))
    return any(isinstance(named(part.module, path), Import) for path in paths)


def _is_for_workers(part: Part, depth: int = 0) -> bool:
    found = users(part) if isinstance(part, Function) and not part.owner and depth < 3 else []
    is_passed = (
        ("worker_init_fn" in each.piece.uses.words and part.piece.name not in each.piece.uses.calls)
        or _is_for_workers(each, depth + 1)
        for each in found
    )
    return bool(found) and all(is_passed)


def _may_seed(part: Part) -> bool:
    """Not in a loader's workers, and not a generator of its own."""
    if not part.piece.uses.calls_any(SEEDS.names):
        return False
    if _is_for_workers(part) or part.piece.name in ("__getitem__", "__iter__", "__call__"):
        return False
    paths = (site.path for name in SEEDS.names for site in part.piece.uses.calls.get(name, ()))
    meant = (named(part.module, path) for path in paths)
    return any(isinstance(each, Import) and canonical(each.dotted) in randomness.SEEDERS for each in meant)


def loaders(run: Run) -> Iterator[Call]:
    return filter(is_loader, run.calls(LOADERS))


def shuffles(run: Run) -> Iterator[Call]:
    """The loaders whose order comes from torch's global generator."""
    return (call for call in loaders(run) if library_class(call, [randomness.DATA_LOADER]) and draws_its_order(call))


def draws_its_order(loader: Call) -> bool:
    given = expanded(loader)
    if any(map(is_random_sampler, samplers_of(loader) or ())):
        return True
    shuffle = given.argument(2, "shuffle")
    is_on = shuffle is not None and (_may_be_true(shuffle) or _tests_for_no_sampler(shuffle))
    return is_on and not given.unpacked and not _given(given.keywords.get("generator"))


def _may_be_true(flag: Value) -> bool:
    return any(option is not UNKNOWN and option for option in constants(flag, None))


def _tests_for_no_sampler(flag: Value) -> bool:
    """`shuffle=sampler is None`, where it can be."""
    if both := operation(flag, "and"):
        return all(_may_be_true(each) or _tests_for_no_sampler(each) for each in both.operands.values())
    test = operation(flag, "is")
    return test is not None and constant(test["other"]) is None and None in constants(test.input, None)


def shuffled_by(call: Call) -> str | None:
    """The global generator with which the call puts samples in a new order. A pandas frame uses NumPy's."""
    if spelling(call) in ("shuffle", "permutation", "sample") and called(call):
        return randomness.DRAWS.get(called(call) or "")
    return "numpy" if spelling(call) == "sample" and set(call.keywords) == {"frac"} else None


def is_random_sampler(sampler: Value) -> bool:
    name = called(sampler)
    if name in randomness.RANDOM_SAMPLERS and isinstance(sampler, Call) and not sampler.unpacked:
        return not _given(sampler.argument(randomness.RANDOM_SAMPLERS[name], "generator"))
    return False


def shapes_the_run(draw: Value, depth: int = 0) -> bool:
    """False for a draw that only names a port, a folder or a log entry, or becomes a seed."""
    if any(map(names.LABEL_OF_A_RUN.search, destinations(draw))):
        return False
    for user in draw.users:
        ends_as_text = isinstance(user.node, cst.FormattedString) or spelling(user) in _TAKE_LABELS
        passes_it_on = isinstance(user, Name | Choice | Operator | Items) or called(user) in _CONVERSIONS
        if not ends_as_text and (not passes_it_on or depth > 6 or shapes_the_run(user, depth + 1)):
            return True
    return not draw.users


def depends_on_the_rank(value: Value) -> bool:
    for part in ingredients(value, limit=120):
        is_first_of_a_worker = isinstance(part, Parameter) and _is_a_spawned_rank(part)
        key = part.value if isinstance(part, Constant) else spelling(part) if not isinstance(part, Name) else ""
        if key in randomness.RANK_SOURCES or is_first_of_a_worker or is_named(part, names.RANK):
            return True
    return False


def _is_a_spawned_rank(parameter: Parameter) -> bool:
    scope = parameter.scope
    is_first = scope.function is not None and scope.function.parameters[0] == parameter.name
    return is_first and scope.caller is not None and spelling(scope.caller) in packages.SPAWNERS
