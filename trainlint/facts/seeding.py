"""The seeds that a run sets, where they come from, and the loaders that depend on them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.training import library_class
from trainlint.graph.project import query
from trainlint.graph.values import Attribute, Call, Constant, Opaque, Operator, Value, spelling
from trainlint.library import randomness as known
from trainlint.program.constants import UNKNOWN, constant, constants, feasible
from trainlint.program.origin import called, origin, present
from trainlint.program.run import Run
from trainlint.source.chunks import text_of

_SEEDS = re.compile(r"[sS]eed|Trainer\b|LightningCLI|full_determinism")
_LOADERS = re.compile(r"DataLoader")
SEEDING_WORDS = re.compile(r"seed|determinis|reproduc|rng_state", re.IGNORECASE)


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
    for call in run.calls(_SEEDS):
        if (
            (generator := known.DRAWS.get(called(call) or ""))
            and generator not in fixed
            and "generator" not in call.keywords
        ):
            free_draws.add(call)
        seeder = known.SEEDERS.get(library_class(call, known.SEEDERS) or "")
        if seeder is None:
            continue
        argument = call.argument(0, *seeder.keywords) if seeder.keywords else None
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
    if name in known.ENTROPY:
        return value, known.ENTROPY[name]
    if name in known.DRAWS:
        return (value, "an unseeded generator") if value in free_draws else None
    if name in known.OWN_GENERATORS and isinstance(value, Call) and len(value.inputs) == 1:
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


def loaders(run: Run) -> Iterator[Call]:
    return (call for call in run.calls(_LOADERS) if spelling(call).endswith("Loader"))


def shuffles(run: Run) -> Iterator[Call]:
    """The loaders whose order comes from torch's global generator."""
    for call in loaders(run):
        if library_class(call, (known.DATA_LOADER,)) and not call.unpacked and _draws_order(call):
            yield call


def _draws_order(loader: Call) -> bool:
    sampler = loader.argument(3, "sampler", "batch_sampler")
    if sampler and any(map(is_random_sampler, present(sampler))):
        return True
    shuffle = loader.argument(2, "shuffle")
    options = constants(shuffle, None) if shuffle else ()
    return any(option is not UNKNOWN and option for option in options) and not _given(loader.keywords.get("generator"))


def is_random_sampler(sampler: Value) -> bool:
    name = called(sampler)
    if (
        name == "torch.utils.data.BatchSampler"
        and isinstance(sampler, Call)
        and (inner := sampler.argument(0, "sampler"))
    ):
        return is_random_sampler(origin(inner))
    if name in known.RANDOM_SAMPLERS and isinstance(sampler, Call) and not sampler.unpacked:
        return not _given(sampler.argument(known.RANDOM_SAMPLERS[name], "generator"))
    return False


def _given(argument: Value | None) -> bool:
    return argument is not None and not (isinstance(found := origin(argument), Constant) and found.value is None)


def shapes_the_run(draw: Call) -> bool:
    """False for a draw that only names a port, a folder or a log entry."""
    statement = text_of(draw.place.statement)
    return not re.search(r"port|name|dir|_id\b|print|log|sleep|color|seed", statement, re.IGNORECASE)
