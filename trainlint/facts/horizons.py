"""The unit of a schedule's length, and that of the calls which advance it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from trainlint.facts.accumulation import accelerated_accumulation, is_once_a_step
from trainlint.facts.batches import is_loader, loaders_behind, samplers_of
from trainlint.facts.effects import Effect
from trainlint.facts.guards import conditions
from trainlint.facts.identities import same_object
from trainlint.facts.libraries import framework_of, receiver_of
from trainlint.facts.timelines import Timeline
from trainlint.facts.wrappers import wrappings
from trainlint.graph.definitions import Function
from trainlint.graph.values import Attribute, Call, Choice, Constant, Items, Operator, Value, spelling
from trainlint.library import names, ranks, schedules
from trainlint.program.calls import entries_of, expanded, returned
from trainlint.program.classes import lineage
from trainlint.program.constants import constant, number, numbers
from trainlint.program.instances import contents, objects, wrapped
from trainlint.program.naming import is_named
from trainlint.program.origins import alternatives, called, identity, resolve

_STEPS_BY_HAND = ("lr_scheduler_step", "lr_schedulers", "automatic_optimization")
_ROUNDS = ("builtins.int", "builtins.float", "builtins.round", "math.ceil", "math.floor", "numpy.ceil")


class Unit(NamedTuple):
    """A product, by the power of each factor. The batches are those of an epoch in a single process."""

    epochs: int = 0
    batches: int = 0
    micro_batches: int = 0
    processes: int = 0
    batch_size: int = 0

    def times(self, other: Unit, power: int = 1) -> Unit:
        return Unit(*(mine + power * theirs for mine, theirs in zip(self, other, strict=True)))


class Loop(NamedTuple):
    """What a length may be computed from."""

    epochs: Value | None = None
    micro_batches: Value | None = None
    loaders: tuple[Call, ...] = ()


def horizon_of(scheduler: Value) -> list[Value]:
    """The factors of its length."""
    name = (called(scheduler) or spelling(scheduler)).rpartition(".")[2]
    if not isinstance(scheduler, Call) or name not in schedules.HORIZONS:
        return []
    given = expanded(scheduler)
    position, keyword = schedules.HORIZONS[name]
    # A project's copy of such a function may take its arguments in another order.
    if total := given.argument(position if called(scheduler) else None, keyword):
        return [total]
    factors = [given.argument(3, "epochs"), given.argument(4, "steps_per_epoch")] if name == "OneCycleLR" else [None]
    return [each for each in factors if each] if all(factors) else []


def builders_of(scheduler: Value, depth: int = 0) -> Iterator[Value]:
    """The calls that may build it, and that are told its length."""
    found = resolve(scheduler)
    if horizon_of(found) or (called(found) or "").rpartition(".")[2] in schedules.DECAYS:
        yield found
    elif depth < 8:
        source = wrapped(found) or (returned(found) if isinstance(found, Call) else None)
        inner = found.inputs if isinstance(found, Choice) else filter(None, [source])
        yield from dict.fromkeys(call for each in inner for call in builders_of(each, depth + 1))


def drops_by_epochs(scheduler: Value, loop: Loop) -> bool:
    """Whether a step schedule cuts the rate sharply at numbers that all lie within the run's epochs."""
    keyword = schedules.DECAYS.get((called(scheduler) or "").rpartition(".")[2])
    given = scheduler.argument(1, keyword) if keyword and isinstance(scheduler, Call) else None
    if not (given and loop.epochs and isinstance(scheduler, Call)):
        return False
    gamma, marks = scheduler.argument(2, "gamma"), [number(each) for each in [*contents(given)] or [given]]
    epochs = max(numbers(loop.epochs), default=0)
    return (not gamma or (number(gamma) or 1) <= 0.5) and all(each and each <= epochs for each in marks)


def units_of(factors: list[Value], loop: Loop) -> set[Unit]:
    """One for each way of computing the product that is understood."""
    found = {Unit()}
    for factor in factors:
        found = {one.times(other) for one, other in product(found, _units(factor, loop, 0))}
    return found


def _units(count: Value, loop: Loop, depth: int) -> set[Unit]:
    if named := _factor(count, loop):
        return {named}
    return {unit for each in (alternatives(count) if depth < 10 else ()) for unit in _computed(each, loop, depth + 1)}


def _factor(count: Value, loop: Loop) -> Unit | None:
    if is_named(count, names.WORLD_SIZE):
        return Unit(processes=1)
    sizes = [(each.argument(1, "batch_size"), Unit(batch_size=1)) for each in loop.loaders]
    for known, unit in ((loop.micro_batches, Unit(micro_batches=1)), (loop.epochs, Unit(epochs=1)), *sizes):
        if known and identity(count) == identity(known) and isinstance(count, Constant) == isinstance(known, Constant):
            return unit
    return Unit(epochs=1) if is_named(count, names.EPOCHS) else None


def _computed(count: Value, loop: Loop, depth: int) -> Iterator[Unit]:
    match count:
        case Call(arguments=[inner]) if called(count) == "builtins.len":
            is_unseen = not any(isinstance(each, Call) for each in objects(inner))
            if any(map(is_loader, objects(inner))) or (is_unseen and is_named(resolve(inner), names.LOADER)):
                yield Unit(batches=1, processes=-bool(wrappings(inner)))
            elif any(_is_all_batched(inner, each) for each in loop.loaders):
                yield Unit(batches=1, batch_size=1)
        case Call(arguments=[inner]) if called(count) in _ROUNDS:
            yield from _units(inner, loop, depth)
        case Call(arguments=[Constant(), inner] | [inner, Constant()]) if called(count) == "builtins.max":
            yield from _units(inner, loop, depth)
        case Operator(name="mul" | "div" | "floordiv", operands=[left, right]):
            pairs = product(_units(left, loop, depth), _units(right, loop, depth))
            yield from (one.times(other, 1 if count.name == "mul" else -1) for one, other in pairs)
        case Operator(name="sub", operands=[left, _]) | Operator(name="add", operands=[left, Constant()]):
            yield from _units(left, loop, depth)
        case _ if named := _factor(count, loop):
            yield named


def _is_all_batched(data: Value, loader: Call) -> bool:
    size = loader.argument(1, "batch_size")
    is_its_own = same_object(loader.argument(0, "dataset"), data) or (
        isinstance(data, Attribute) and data.name == "dataset" and same_object(data.base, loader)
    )
    return is_its_own and samplers_of(loader) == [] and size is not None and constant(size) != 1


def stepping_of(schedule: Effect, timeline: Timeline) -> tuple[Unit, Loop] | None:
    """How often it advances its scheduler in an epoch, where that is plain."""
    passes = [each for each in timeline.of("backward") if not set(each.loops).isdisjoint(schedule.loops)]
    backward = next((each for each in passes if not each.excludes(schedule)), None)
    step = timeline.step_after(backward) if backward else None
    if not (backward and step and schedule.subject and step.loops) or schedule.value.scope.is_generator:
        return None
    batches, epochs = step.loops[0], next(iter(step.loops[1:]), None)
    loaders = loaders_behind(batches)
    if called(batches) == "builtins.range" and not epochs:
        return None  # It counts steps or epochs, with one batch in each.
    by_accelerate = accelerated_accumulation(backward)
    micro_batches = timeline.accumulation(backward, step) or (by_accelerate and by_accelerate.micro_batches)
    loop = Loop(epochs and _turns_of(epochs), micro_batches, tuple(loaders))
    is_prepared = _advances_for_each_process(schedule.subject)
    tests = {head for _, head in conditions(schedule.value) - conditions(step.value)}
    if is_prepared is None or any(not _is_a_setting(each) for each in tests):
        return None
    if schedule.loops[0] is batches:
        is_rare = is_once_a_step(schedule, backward, step) or (is_prepared and by_accelerate)
        is_sharded = any(wrappings(each) for each in _iterated(batches))
        return Unit(0, 1, -bool(loop.micro_batches and is_rare), is_prepared - is_sharded), loop
    is_once = schedule.loops[0] is epochs and (
        loaders or any(is_named(each, names.LOADER) for each in _iterated(batches))
    )
    return (Unit(processes=is_prepared), loop) if is_once else None


def interval_of(hook: Function) -> object:
    """How often Lightning advances the schedulers that `configure_optimizers` returns. `None` where it is not plain."""
    parts = [part for cls in (lineage(hook.owner) if hook.owner else ()) for part in cls.parts]
    if any(each.piece.name in _STEPS_BY_HAND or each.piece.uses.mentions(_STEPS_BY_HAND) for each in parts):
        return None
    if not hook.piece.uses.mentions(["interval"]):
        return "epoch"
    given = [
        entries["interval"]
        for each in hook.scope.values
        if isinstance(each, Items | Call) and "interval" in (entries := entries_of(each) or {})
    ]
    return constant(given[0]) if len(given) == 1 else None


def _turns_of(loop: Value) -> Value | None:
    """The end of the range that it runs through."""
    ranges = (each for each in _iterated(loop) if isinstance(each, Call) and spelling(each) in ("range", "trange"))
    return next((each.arguments[:2][-1] for each in ranges if each.arguments), None)


def _is_a_setting(test: Value) -> bool:
    """Whether it says if there is a scheduler, or if the gradients are complete, and so picks no other turns."""
    subject = test.operands[0] if isinstance(test, Operator) and test.name in ("is_not", "is") else test
    return spelling(test) == "sync_gradients" or (not isinstance(subject, Operator) and any(builders_of(subject)))


def _iterated(head: Value, depth: int = 0) -> Iterator[Value]:
    yield head
    for call in (each for each in alternatives(head) if isinstance(each, Call) and depth < 3):
        if call.arguments and not is_loader(call):
            yield from _iterated(call.arguments[0], depth + 1)


def _advances_for_each_process(scheduler: Value) -> bool | None:
    """As one that accelerate has prepared does. `None` where that is not known."""
    for wrapper, _ in wrappings(scheduler):
        accelerator = receiver_of(wrapper, *ranks.WRAPPING_METHODS)
        built, _ = (accelerator and framework_of(accelerator)) or (None, None)
        given = expanded(built) if isinstance(built, Call) else None
        if given is None or given.unpacked or given.argument(None, "split_batches", "dataloader_config"):
            return None
        together = given.keywords.get("step_scheduler_with_optimizer")
        return None if together and constant(together) is not True else True
    return False
