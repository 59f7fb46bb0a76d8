"""From the variable of a training loop back to the sample that the dataset returned."""

from __future__ import annotations

from itertools import islice

from trainlint.facts.identities import is_given
from trainlint.facts.libraries import last_names, library_class
from trainlint.graph.definitions import Function
from trainlint.graph.values import Call, Element, Operator, Value, spelling
from trainlint.library import frameworks, names, randomness
from trainlint.program.calls import expanded
from trainlint.program.classes import class_member, lineage
from trainlint.program.constants import constant
from trainlint.program.instances import classes_built, instance, objects
from trainlint.program.naming import destinations
from trainlint.program.origins import called, item_of, origin
from trainlint.program.reach import Topic
from trainlint.program.walks import Walk
from trainlint.source.words import words

_PROGRESS_WRAPPERS = ("tqdm", "track", "iter", "cycle", "islice", "progress_bar")
LOADERS = Topic(words("DataLoader"), suffixes=("Loader",))


def is_loader(value: Value) -> bool:
    """torch's, a subclass, or another library's."""
    name = library_class(value, [randomness.DATA_LOADER]) or called(value) or ""
    return name.endswith("DataLoader")


def loaders_behind(iterable: Value, wrappers: tuple[str, ...] | None = None, depth: int = 0) -> list[Call]:
    """The DataLoaders that a loop over the iterable may run through, past these wrappers or past any."""
    found = []
    for call in objects(iterable) if depth < 5 else ():
        if isinstance(call, Call) and is_loader(call):
            found.append(call)
        elif isinstance(call, Call) and (
            spelling(call) in wrappers if wrappers else spelling(call) not in ("range", "len")
        ):
            given = call.arguments if spelling(call) == "zip" else call.inputs[1:2]
            found += [loader for each in given for loader in loaders_behind(each, wrappers, depth + 1)]
    return found


def samplers_of(loader: Call) -> list[Value] | None:
    """Those that it may be given, past batch samplers. `None` where it may be given one that is not seen."""
    given = expanded(loader)
    pending = [each for each in (given.argument(3, "sampler"), given.argument(4, "batch_sampler")) if each]
    found: list[Value] = []
    for sampler in (each for one in islice(pending, 20) for each in objects(one)):
        inner = sampler.argument(0, "sampler") if isinstance(sampler, Call) else None
        if inner and _only_batches(sampler):
            pending += inner.operands[:1] if isinstance(inner, Operator) and inner.name == "or" else [inner]
        else:
            found.append(sampler)
    return None if given.unpacked and not found else found


def _only_batches(sampler: Value) -> bool:
    """torch's `BatchSampler`, or a class that wraps a sampler and knows nothing of ranks, epochs or chance."""
    own = classes_built(sampler) if isinstance(sampler, Call) else []
    uses = [part.piece.uses for cls in own for base in lineage(cls) for part in base.parts]
    decides = {*randomness.RANK_SOURCES, *last_names(randomness.DRAWS), "rank", "epoch"}
    wraps = any("self.sampler" in each.reads for each in uses) and not any(each.mentions(decides) for each in uses)
    return wraps or called(sampler) == "torch.utils.data.BatchSampler"


def is_sharded_for_the_user(loader: Call, walk: Walk) -> bool:
    """accelerate, Fabric and Lightning split a loader among the ranks, and tell its sampler the epoch."""
    return any(spelling(call) in frameworks.SHARDING_METHODS and is_given(loader, call) for call in walk.calls())


def loader_of(iterable: Value) -> Call | None:
    """The DataLoader whose batches the iterable yields."""
    found = loaders_behind(iterable, _PROGRESS_WRAPPERS)
    return found[0] if len(found) == 1 else None


def batch_source(value: Value) -> Call | None:
    """The DataLoader, where the value is one of its batches."""
    match origin(value):
        case Element(index=None, whole=iterable):
            return loader_of(iterable)
        case Element(index=1, whole=Element(index=None, whole=pairs)):
            numbered = origin(pairs)
            is_enumerate = isinstance(numbered, Call) and called(numbered) == "builtins.enumerate"
            return (
                loader_of(numbered.arguments[0])
                if is_enumerate and isinstance(numbered, Call) and numbered.arguments
                else None
            )
        case Call(arguments=[iterator, *_]) as call if called(call) == "builtins.next":
            return loader_of(iterator)
    return None


def sample_field(value: Value) -> Value | None:
    """What the dataset's `__getitem__` put there, where the value is a field of a batch."""
    match value:
        case Element(index=int(key), whole=batch):
            pass
        case Operator(name="getitem", operands=[batch, index]) if isinstance(key := constant(index), int | str):
            pass
        case _:
            return None
    loader = batch_source(batch)
    if loader is None or loader.unpacked or "collate_fn" in loader.keywords:
        return None
    dataset = loader.argument(0, "dataset")
    owner = instance(dataset) if dataset else None
    method = class_member(owner.of, "__getitem__") if owner else None
    if not isinstance(method, Function) or len(method.scope.returns) != 1:
        return None
    return item_of(value, method.scope.returns[0], key)


def is_for_evaluation(loader: Value) -> bool:
    return any(map(names.EVALUATION.search, destinations(loader)))
