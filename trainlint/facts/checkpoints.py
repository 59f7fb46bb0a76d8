"""What a run saves in a checkpoint, and what it takes from one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from trainlint.facts.guards import ingredients
from trainlint.facts.identities import same_object
from trainlint.facts.libraries import receiver_of
from trainlint.facts.roles import role
from trainlint.facts.timelines import Timeline
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Element,
    Items,
    Name,
    Operator,
    Value,
    call_of,
    spelling,
)
from trainlint.library import weights
from trainlint.program.calls import entries_of, follow
from trainlint.program.constants import constant
from trainlint.program.flow import carriers
from trainlint.program.instances import objects
from trainlint.program.origins import alternatives, called, origin, resolve
from trainlint.program.reach import Topic
from trainlint.source.words import words

CHECKPOINTS = Topic(words("load state_dict load_state_dict") | weights.RESTORES_EVERYTHING)


class Reading(NamedTuple):
    items: dict[str, list[Value]]
    """The expressions that read each key."""
    is_complete: bool
    """False where the checkpoint also goes to code that may read any key."""


def reading_of(load: Value) -> Reading:
    items: dict[str, list[Value]] = {}
    is_complete = True
    for holder in carriers(load):
        is_complete &= holder not in holder.scope.returns or holder.scope.caller is not None
        for user in holder.users:
            read = call_of(user) if isinstance(user, Attribute) and user.name in ("get", "pop") else user
            is_keyed = read is not user or (isinstance(user, Operator) and user.name == "getitem")
            if read and is_keyed and read.inputs[1:] and isinstance(key := constant(read.inputs[1]), str):
                items.setdefault(key, []).append(read)
            else:
                is_complete &= _reads_nothing(user)
    return Reading(items, is_complete)


def _reads_nothing(user: Value) -> bool:
    is_a_test = isinstance(user, Operator) and user.name in ("in", "not_in", "is", "is_not", "not", "and")
    return is_a_test or isinstance(user, Name | Choice) or (isinstance(user, Call) and follow(user) is not None)


def saved_dicts(timeline: Timeline) -> Iterator[dict[str, Value]]:
    """Those that hold a `state_dict()`, by whichever helper they are written."""
    scopes = (each for each in timeline.scopes if not each.function or "state_dict" in each.function.piece.uses.calls)
    for scope in scopes:
        made = (each for each in reversed(scope.values) if _makes_a_dict(each))
        for entries in filter(None, map(entries_of, made)):
            yield from [entries] if any(spelling(resolve(each)) == "state_dict" for each in entries.values()) else []


def _makes_a_dict(value: Value) -> bool:
    is_filled = isinstance(value, Operator) and value.name == "setitem"
    return (
        is_filled
        or (isinstance(value, Items) and bool(value.keys))
        or (isinstance(value, Call) and spelling(value) == "dict")
    )


def state_of(saved: Value) -> Value | None:
    """The object whose `state_dict()` it is."""
    calls = (each for each in alternatives(saved) if isinstance(each, Call))
    return next(filter(None, (receiver_of(each, "state_dict") for each in calls)), None)


def may_be_restored(subject: Value, timeline: Timeline) -> bool:
    loads = [found for each in timeline.calls() if (found := receiver_of(each, "load_state_dict"))]
    is_unknown = any(role(each) in (None, role(subject)) and _is_picked(each) for each in loads)
    return is_unknown or any(same_object(each, subject) for each in loads) or timeline.may_hide("load_state_dict")


def _is_picked(value: Value) -> bool:
    """From a container or by a computed name, so that it may be any object."""
    return any(isinstance(each, Element | Operator) or called(each) == "builtins.getattr" for each in objects(value))


def start_of_counter(saved: Value) -> Value | None:
    """The literal or the range from which it counts, where it is a loop's variable or a number that a loop raises."""
    found = origin(saved)
    if isinstance(found, Operator) and found.name == "add" and not found.in_place:
        return start_of_counter(found.operands[0]) if isinstance(found.operands[1], Constant) else None
    if isinstance(found, Element) and found.index is None:
        turns = origin(found.whole)
        if isinstance(turns, Call) and called(turns) == "builtins.range":
            starts = alternatives(turns.arguments[0]) if turns.arguments[1:] else []
            return turns if all(isinstance(each, Constant) for each in starts) else None
        return None
    options = alternatives(found.operands[0] if isinstance(found, Operator) and found.in_place else found)
    starts = [each for each in options if not (isinstance(each, Operator) and each.name == "add" and each.in_place)]
    is_counted = len(starts) == 1 and len(options) > 1 and type(getattr(starts[0], "value", None)) is int
    return starts[0] if is_counted else None


def sets_the_start(read: Value, timeline: Timeline) -> bool:
    """Whether a training loop begins at that item of a checkpoint."""
    heads = timeline.training_loops
    firsts = (
        each.arguments[0]
        for head in heads
        for each in ingredients(head, limit=6)
        if _is_a_range(each) and isinstance(each, Call)
    )
    return any(part.spot == read.spot for first in firsts for part in _sources(first))


def _is_a_range(value: Value) -> bool:
    return isinstance(value, Call) and called(value) in ("builtins.range", "tqdm.trange") and len(value.arguments) > 1


def _sources(number: Value, depth: int = 0) -> Iterator[Value]:
    for each in alternatives(number):
        yield each
        if depth < 3 and (called(each) == "builtins.int" or (isinstance(each, Operator) and each.name == "add")):
            yield from (source for part in each.inputs for source in _sources(part, depth + 1))
