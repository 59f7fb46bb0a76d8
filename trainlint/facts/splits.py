"""Which data a run trains and validates on, and which part of which dataset that is."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from trainlint.facts.batches import LOADERS, is_loader, loaders_behind, samplers_of
from trainlint.facts.effects import Effect
from trainlint.facts.gradients import records_gradients
from trainlint.facts.libraries import last_names, library_class, receiver_of
from trainlint.facts.modes import model_run_by
from trainlint.facts.timelines import Timeline
from trainlint.graph.definitions import Function
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, Call, Element, Items, Operator, Parameter, Value, spelling
from trainlint.library import datasets, frameworks, names
from trainlint.program.calls import expanded, targets
from trainlint.program.constants import constant, feasible, reachable
from trainlint.program.flow import carriers
from trainlint.program.instances import contents
from trainlint.program.naming import destinations
from trainlint.program.origins import called, origin, present
from trainlint.program.reach import Topic
from trainlint.program.walks import Walk

DATA = LOADERS.joined(Topic(last_names(frameworks.TRAINERS)))


class Portion(NamedTuple):
    whole: Value
    """The dataset."""
    chosen_by: Value | None = None
    """The call of `random_split`, or the indices."""
    position: int | None = None
    """Among the results of `random_split`."""


class Feed(NamedTuple):
    at: Call
    """The loader or the Trainer."""
    data: Value
    parts: list[Portion]
    is_named: bool = True
    """False where only a loop shows what it is for."""


def parts_of_data(data: Value) -> list[Portion]:
    """One for each dataset that it may be."""
    return [_part(each) for each in feasible(data, None) if each in present(data)]


def _part(data: Value) -> Portion:
    if (
        isinstance(data, Call)
        and (source := receiver_of(data, *datasets.KEEP_THE_ROWS, *datasets.CHOOSE_ROWS))
        and not targets(data)
    ):
        inner = _part(origin(source))
        return inner._replace(chosen_by=data, position=None) if spelling(data) in datasets.CHOOSE_ROWS else inner
    if isinstance(data, Call) and called(data) == datasets.SUBSET and len(data.inputs) == 3:
        return Portion(origin(data.argument(0, "dataset") or data), origin(data.inputs[2]))
    is_picked = isinstance(data, Element) or (isinstance(data, Operator) and data.name == "getitem")
    split = origin(data.inputs[0]) if is_picked else None
    if isinstance(split, Call) and called(split) == datasets.SPLIT:
        position = data.index if isinstance(data, Element) else constant(data.inputs[1])
        return Portion(origin(split.argument(0, "dataset") or data), split, position if type(position) is int else None)
    if isinstance(split, Call) and (whole := receiver_of(split, "train_test_split")) and not called(split):
        return Portion(_part(origin(whole)).whole, split, int(constant(data.inputs[-1]) == "test"))
    return Portion(data)


def feeds_of(walk: Walk) -> tuple[list[Feed], list[Feed]]:
    """Those for training and those for validation or a test, by their names or else by the loops over them."""
    found: tuple[list[Feed], list[Feed]] = [], []
    loaders = sum(map(is_loader, walk.constructions()))
    for call in filter(reachable, filter(_takes_data, walk.constructions())):
        given = expanded(call)
        if library_class(call, frameworks.TRAINERS):
            for some, keyword in zip(found, ("train_dataset", "eval_dataset"), strict=True):
                some += [Feed(call, data, parts_of_data(data))] if (data := given.keywords.get(keyword)) else []
        elif data := given.argument(0, "dataset"):
            told = list(_names_given_to(call))
            is_training, is_validation = (any(map(each.search, told)) for each in (names.TRAINING, names.VALIDATION))
            if is_training != is_validation:
                found[is_validation].append(Feed(call, data, _sampled(call, parts_of_data(data))))
    for loader, trains in _looped_over(walk).items() if isinstance(walk, Timeline) and loaders > 1 else ():
        if (data := expanded(loader).argument(0, "dataset")) and all(each.at is not loader for each in chain(*found)):
            found[not trains].append(Feed(loader, data, _sampled(loader, parts_of_data(data)), is_named=False))
    return found


def _takes_data(call: Call) -> bool:
    return is_loader(call) or library_class(call, frameworks.TRAINERS) is not None


def _looped_over(timeline: Timeline) -> dict[Call, bool]:
    """The loaders whose batches a model is run on, each with whether it learns from them."""
    training = timeline.training_loops
    evaluating = {
        each.loops[0]
        for each in timeline.of("call")
        if each.loops and each.loops[0] not in training and _evaluates(each)
    }
    loops = sorted(evaluating, key=lambda each: each.order), sorted(training, key=lambda each: each.order)
    return {
        loader: trains
        for trains, some in zip((False, True), loops, strict=True)
        for each in some
        for loader in filter(reachable, loaders_behind(each))
    }


def _evaluates(effect: Effect) -> bool:
    return not called(effect.value) and model_run_by(effect) is not None and not records_gradients(effect.value)


def _sampled(loader: Call, parts: list[Portion]) -> list[Portion]:
    """A sampler may choose any part."""
    samplers = samplers_of(loader)
    choosing = [each for each in samplers or () if not (called(each) or "").endswith(datasets.WHOLE_SAMPLERS)]
    if not choosing and samplers is not None:
        return parts
    indices = choosing[0].inputs[-1] if choosing and called(choosing[0]) == datasets.SUBSET_SAMPLER else loader
    return [each._replace(chosen_by=origin(indices), position=None) for each in parts]


def _names_given_to(loader: Call) -> Iterator[str]:
    """Those of the fields, keywords and parameters that it goes to, and of a hook that returns it."""
    for holder in carriers(loader, leave_function=False):
        yield from destinations(holder)
        if isinstance(holder, Parameter):
            yield holder.name if _names_a_split(holder.name) else _name_of(holder.scope)
        elif holder in holder.scope.returns and _name_of(holder.scope).endswith("_dataloader"):
            yield _name_of(holder.scope)
    for whole in (user for holder in carriers(loader, False) for user in holder.users if isinstance(user, Items)):
        for taken in carriers(whole, leave_function=False):
            for each in taken.users:
                yield from destinations(each) if isinstance(each, Element) and origin(each) is loader else ()


def _names_a_split(name: str) -> bool:
    return bool(names.TRAINING.search(name) or names.VALIDATION.search(name))


def _name_of(scope: Scope) -> str:
    return scope.function.name if isinstance(scope.function, Function) else ""


def augmentations_of(transform: Value, depth: int = 0) -> list[Value]:
    """The random transforms that it certainly applies."""
    found: list[list[Value]] = []
    for each in feasible(transform, None) if depth < 4 else ():
        name = called(each) or ""
        steps = contents(each.inputs[1]) if datasets.COMPOSES.match(name) and each.inputs[1:] else ()
        inner = [one for step in steps if _is_unconditional(step, each) for one in augmentations_of(step, depth + 1)]
        found.append([each] if datasets.AUGMENTS.match(name) else inner)
    return found[0] if found and all(found) else []


def _is_unconditional(step: Value, composition: Value) -> bool:
    return set(step.regions()) <= set(composition.regions())


def transform_of(dataset: Value) -> Value | None:
    if not isinstance(dataset, Call):
        return None
    given = expanded(dataset)
    by_position = (
        each for each in given.arguments if any(datasets.COMPOSES.match(called(one) or "") for one in present(each))
    )
    return given.argument(None, "transform", "transforms") or next(by_position, None)


def half_behind(holder: Value) -> Portion | None:
    """For `half.dataset`, where that is shared with the other half."""
    half = holder.base if isinstance(holder, Attribute) and holder.name == "dataset" and not holder.target else None
    parts = parts_of_data(half) if half else []
    return parts[0] if len(parts) == 1 and parts[0].chosen_by else None
