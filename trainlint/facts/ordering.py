"""Sequences whose order differs between runs or machines, and the places where that order matters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import libcst as cst

from trainlint.facts.effects import BACKWARDS
from trainlint.facts.guards import ingredients
from trainlint.facts.seeding import seeds
from trainlint.facts.training import trains
from trainlint.graph.definitions import Class, Part, part_of, scopes_of
from trainlint.graph.values import Attribute, AttributeStore, Call, Element, Items, Opaque, Operator, Value, spelling
from trainlint.library import names
from trainlint.program.classes import is_dataset_class
from trainlint.program.constants import constant
from trainlint.program.entry_points import starts_of
from trainlint.program.flow import carriers
from trainlint.program.instances import instance
from trainlint.program.naming import is_named
from trainlint.program.origins import called, origin, present
from trainlint.program.references import project_mentions
from trainlint.program.runs import run_of
from trainlint.source.words import words

LISTINGS = ("os.listdir", "os.scandir", "glob.glob", "glob.iglob")
_PATH_LISTINGS = ("iterdir", "glob", "rglob")
_KEEP_ORDER = ("builtins.list", "builtins.tuple", "builtins.filter", "builtins.map", "numpy.array")
GIVE_TEXT = words("join split read strip lower str")
IDS, SPLIT, PAIRS, SAMPLES = "ids", "a split", "a pairing", "the order of the samples"
_SPLITS = ("train_test_split", "random_split", "shuffle", "sample")


def unordered(call: Call) -> str | None:
    """`listing` or `set`, where the call gives its items in no fixed order."""
    name = called(call)
    if name in LISTINGS or (name is None and isinstance(call.function, Attribute) and spelling(call) in _PATH_LISTINGS):
        return "listing"
    if name == "builtins.set" and call.arguments:
        parts = list(ingredients(call.arguments[0], limit=6))
        if any(isinstance(part, Call) and spelling(part) in GIVE_TEXT for part in parts) or is_named(
            parts[0], names.TEXT
        ):
            return "set"
    return None


def order_matters(source: Value) -> tuple[Value, str] | None:
    """The first place that depends on the order, with what it makes of it, unless something sorts on the way."""
    pending, found = [source], None
    for current in pending:
        for holder in carriers(current):
            if any(isinstance(user, Attribute) and user.name == "sort" for user in holder.users):
                return None
            for user in holder.users:
                found = found or _dependence(user, holder)
                pending += [each for each in _in_same_order(user, holder) if each not in pending and len(pending) < 40]
    return found


def _in_same_order(user: Value, holder: Value) -> Iterator[Value]:
    if called(user) in _KEEP_ORDER or (isinstance(user, Operator) and user.name == "add"):
        yield user
    elif isinstance(user, Element) and user.index is None:
        for value in user.scope.values[user.order :]:
            if any(region.head is holder for region in value.regions()):
                is_list = isinstance(value, Opaque) and any(
                    spelling(part) in ("append", "extend") for part in value.parts[1:]
                )
                yield from [value] if is_list and not _starts_anew(value.inputs[0], holder) else []
        yield from (value for value in user.scope.values[user.order :] if _is_list_over(value, holder))


def _starts_anew(collection: Value, iterable: Value) -> bool:
    """A list that each turn of the loop makes for itself does not follow the loop's order."""
    built = [each for each in present(collection) if isinstance(each, Items)]
    return bool(built) and all(any(region.head is iterable for region in each.regions()) for each in built)


def _is_list_over(value: Value, iterable: Value) -> bool:
    if not (isinstance(value, Operator) and value.name == "comprehension") or type(value.node).__name__ in (
        "SetComp",
        "DictComp",
    ):
        return False
    own = set(value.operands[0].regions()) - set(value.regions())
    return any(region.head is iterable for region in own)


def _dependence(user: Value, holder: Value) -> tuple[Value, str] | None:
    if called(user) == "builtins.enumerate" and any(
        _makes_a_dict(each) and _is_over(each, user) for each in user.scope.values[user.order :]
    ):
        return user, IDS
    if isinstance(user, Call) and spelling(user) in _SPLITS and user.argument(0) is holder:
        return user, SPLIT if spelling(user).endswith("split") else SAMPLES
    if called(user) == "builtins.zip" and sum(_is_a_listing(each) for each in user.inputs[1:]) > 1:
        return user, PAIRS
    if isinstance(user, Operator) and user.name == "getitem" and user.operands[0] is holder:
        index = origin(user.operands[1])
        is_cut = isinstance(index, Operator) and index.name == "slice" and constant(index.operands[0]) is not None
        is_numbered = any(isinstance(each.node, cst.DictComp) and each.inputs[0] is user for each in user.users)
        return (user, SPLIT) if is_cut else (user, IDS) if is_numbered else None
    owner = instance(user.base) if isinstance(user, AttributeStore) else None
    if isinstance(user, AttributeStore) and owner and is_dataset_class(owner.of):
        return None if _is_sorted_later(owner.of, user.name) else (user, SAMPLES)
    return None


def _makes_a_dict(value: Value) -> bool:
    """Later versions of a changed dictionary share its node."""
    return isinstance(value, Operator) and value.name == "comprehension" and isinstance(value.node, cst.DictComp)


def _is_over(comprehension: Value, iterable: Value) -> bool:
    return any(
        region.head is iterable
        for part in comprehension.inputs[:1]
        for region in set(part.regions()) - set(comprehension.regions())
    )


def _is_a_listing(value: Value) -> bool:
    return any(isinstance(each, Call) and unordered(each) for each in present(value))


def _is_sorted_later(dataset: Class, field_name: str) -> bool:
    sorting = (part for part in dataset.parts if part.piece.uses.calls_any(["sort", "sorted"]))
    calls = (each for scope in scopes_of(sorting) for each in scope.values if spelling(each) in ("sort", "sorted"))
    return any(spelling(part) == field_name for call in calls for part in ingredients(call, limit=4))


def reaches_training(place: Value, what: str) -> bool:
    """A label map or a split outlives the code that makes it, so it counts unless only other scripts reach it.

    The mere order of the samples matters only to a run that trains on them and could otherwise be repeated, which
    a library's dataset must expect.
    """
    function, module = part_of(place.scope), place.scope.module
    parts: Sequence[Part] = [function] if function else module.statements
    runs = [
        run for run in map(run_of, starts_of(parts).scripts) if run and not run.reach.parts.keys().isdisjoint(parts)
    ]
    training = [run for run in runs if trains(run)]
    if what == SAMPLES:
        is_a_library = not (runs or place.scope.caller or project_mentions(module, BACKWARDS))
        return is_a_library or any(not seed.entropy for run in training for seed in seeds(run))
    return bool(training) or not runs or (what == SPLIT and isinstance(place, Call))
