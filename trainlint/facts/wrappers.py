"""Whether an expression gives a model inside its data-parallel wrapper, or the bare model."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from trainlint.facts.effects import Effect
from trainlint.facts.guards import are_apart
from trainlint.facts.identities import holders
from trainlint.facts.libraries import framework_of, last_names, receiver_of
from trainlint.facts.timelines import Timeline
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, AttributeStore, Call, Choice, Element, Items, Operator, Value, spelling
from trainlint.library import frameworks, names, ranks
from trainlint.program.calls import returned
from trainlint.program.constants import may_enter, reachable
from trainlint.program.flow import carriers
from trainlint.program.instances import contents, objects, wrapped
from trainlint.program.naming import is_named, telling_names
from trainlint.program.order import runs_before
from trainlint.program.origins import called, one_step, origin, resolve
from trainlint.program.reach import Topic

WRAPS = Topic(last_names(frameworks.DATA_PARALLEL) | ranks.WRAPPING_METHODS)


class Wrapping(NamedTuple):
    wrapper: Call
    unwrapped_at: Value | None = None


@query(unknown=lambda _: [])
def wrappings(value: Value) -> list[Wrapping]:
    """One for each way in which it may come from a wrapper."""
    if isinstance(value, Choice):
        options = [each for each, region in value.options if not region or may_enter(region, None)]
        # In `model.module if distributed else model`, the second is the case without a wrapper.
        taken_out = [each for each in options if _unwraps(each) and wrappings(each)]
        return list(dict.fromkeys(one for each in taken_out or options for one in wrappings(each)))
    if inner := _unwraps(value):
        return [each._replace(unwrapped_at=each.unwrapped_at or value) for each in wrappings(inner)]
    maker = value.whole if isinstance(value, Element) and value.index is not None else value
    if isinstance(maker, Call) and wraps(maker):
        return [Wrapping(maker)]
    source = (
        getattr(value, "target", None)
        or one_step(value)
        or wrapped(value)
        or (returned(value) if isinstance(value, Call) else None)
    )
    if isinstance(value, Element) and isinstance(made := resolve(value.whole), Call) and wraps(made):
        return [Wrapping(made)]
    is_picked = isinstance(value, Element) or (isinstance(value, Operator) and value.name == "getitem")
    sources = [source] if source else list(contents(value.inputs[0])) if is_picked else []
    return list(dict.fromkeys(one for each in sources for one in wrappings(each)))


def wrappers_built_in(timeline: Timeline) -> list[Call]:
    if not timeline.reach.calling(*last_names(frameworks.DATA_PARALLEL)):
        return []
    calls = timeline.widened(WRAPS).constructions()
    return [each for each in calls if called(each) in frameworks.DATA_PARALLEL and reachable(each)]


def bypassed_by(effect: Effect, wrappers: list[Call]) -> tuple[Value, Wrapping] | None:
    """The bare model that is called, or whose method or layer is, where that model has a wrapper."""
    callee = effect.subject or effect.value
    for model in (callee, *holders(callee)):
        if found := wrappings(model):
            return (model, found[0]) if all(each.unwrapped_at for each in found) else None
    for wrapper, model in product(wrappers, [callee, callee.base] if isinstance(callee, Attribute) else [callee]):
        inner = objects(wrapper.argument(0, "module") or wrapper)
        if inner and isinstance(inner[0], Call) and objects(model) == inner and runs_before(wrapper, effect.value):
            if not (are_apart(wrapper, effect.value) or _may_take_the_place_of(model, wrapper)):
                return model, Wrapping(wrapper)
    return None


def _may_take_the_place_of(model: Value, wrapper: Call) -> bool:
    """Whether the wrapper is put where the model may be read from."""
    for user in (user for holder in carriers(wrapper) for user in holder.users):
        if isinstance(user, AttributeStore) and user.name in telling_names(model):
            return True
        if isinstance(user, Operator | Items) or called(user) == "builtins.setattr":
            return True
    return False


def wraps(call: Call) -> bool:
    """Whether it builds a data-parallel wrapper, or may have accelerate build one."""
    preparer = receiver_of(call, *ranks.WRAPPING_METHODS)
    return called(call) in frameworks.DATA_PARALLEL or (preparer is not None and is_an_accelerator(preparer))


def is_an_accelerator(value: Value) -> bool:
    found = framework_of(value)
    if found:
        return found[1] is frameworks.FRAMEWORKS["accelerate.Accelerator"]
    return not isinstance(origin(value), Call) and is_named(value, names.ACCELERATOR)


def _unwraps(value: Value) -> Value | None:
    if isinstance(value, Attribute):
        return value.base if value.name == "module" and not value.target else None
    if isinstance(value, Call) and called(value) == "builtins.getattr" and len(value.arguments) == 3:
        return value.arguments[0] if getattr(value.arguments[1], "value", None) == "module" else None
    return value.argument(0, "model") if isinstance(value, Call) and spelling(value) in ranks.UNWRAPS else None
