"""Whether an expression gives a model inside its data-parallel wrapper, or the bare model."""

from __future__ import annotations

from typing import NamedTuple

from trainlint.facts.libraries import framework_of, last_names, receiver_of
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Choice, Element, Operator, Value, spelling
from trainlint.library import frameworks, names, ranks
from trainlint.program.calls import returned
from trainlint.program.constants import may_enter
from trainlint.program.instances import contents, wrapped
from trainlint.program.naming import is_named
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
