"""How a run's data is shared among its workers and its ranks."""

from __future__ import annotations

from collections.abc import Iterable

from trainlint.facts.batches import LOADERS, is_loader
from trainlint.facts.libraries import last_names, library_class
from trainlint.facts.seeding import Seed, depends_on_the_rank
from trainlint.graph.definitions import Class
from trainlint.graph.values import Call, Value
from trainlint.library import frameworks, randomness
from trainlint.program.calls import expanded
from trainlint.program.classes import lineage
from trainlint.program.constants import UNKNOWN, constant
from trainlint.program.entry_points import starts_of
from trainlint.program.instances import candidates
from trainlint.program.options import option_values
from trainlint.program.origins import called, origin
from trainlint.program.reach import Topic
from trainlint.program.references import helpers, users
from trainlint.program.runs import Run
from trainlint.program.walks import Walk

_WRAPS = Topic(last_names(frameworks.DATA_PARALLEL))


def data_parallel(run: Run) -> Call | None:
    """The wrapper that shows that the run has several ranks."""
    return next((call for call in run.calls(_WRAPS) if called(call) in frameworks.DATA_PARALLEL), None)


def is_distributed(sampler: Value) -> bool:
    return library_class(sampler, [randomness.DISTRIBUTED_SAMPLER]) is not None


def is_the_same_on_every_rank(seed: Seed) -> bool:
    """Where it is seen to be a number or an option."""
    if seed.entropy or seed.argument is None or len(seed.call.inputs) > 2 or depends_on_the_rank(seed.argument):
        return False
    return constant(seed.argument) is not UNKNOWN or option_values(origin(seed.argument)) is not None


def has_workers(loader: Call, at_least: int = 1) -> bool:
    count = expanded(loader).argument(5 if is_loader(loader) else None, "num_workers")
    return count is not None and constant(count) not in range(at_least)


def loaders_of(dataset: Class) -> list[Call] | None:
    """The loaders in the code that builds the dataset, and in its callers. `None` where there is none."""
    starts = [start.scope for start in starts_of(users(dataset)).nearest_first[:8] if start.reach.leading_to(LOADERS)]
    scopes = dict.fromkeys(
        [*starts, *(part.scope for part in users(dataset) if part.piece.runs or LOADERS.is_in(part))]
    )
    found = [call for scope in scopes for call in Walk([scope], LOADERS).calls() if is_loader(call)]
    given = ((call, call.argument(0, "dataset")) for call in found)
    return [
        call for call, data in given if data and all(dataset in lineage(each.of) for each in candidates(data))
    ] or None


def may_be_read_by_workers(dataset: Class, handled_by: Iterable[str], at_least: int = 1) -> bool:
    """Unless the class or a loader has one of the words that deal with workers, or no loader has any."""
    parts = (each for cls in lineage(dataset) for part in cls.parts for each in helpers(part, depth=2))
    if any(
        not each.piece.uses.attributes.isdisjoint(handled_by) or each.piece.uses.calls_any(handled_by) for each in parts
    ):
        return False
    found = loaders_of(dataset)
    return found is None or any(
        has_workers(each, at_least) and "worker_init_fn" not in expanded(each).keywords for each in found
    )
