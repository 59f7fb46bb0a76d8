"""Sequences whose order differs between runs or machines, and the places where that order matters."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.facts.guards import ingredients
from trainlint.facts.objects import is_dataset_class
from trainlint.graph.values import Attribute, AttributeStore, Call, Element, Items, Opaque, Operator, Value, spelling
from trainlint.library import names
from trainlint.program.flow import carriers
from trainlint.program.origin import called, origin, present

LISTINGS = ("os.listdir", "os.scandir", "glob.glob", "glob.iglob")
_PATH_LISTINGS = ("iterdir", "glob", "rglob")
_KEEP_ORDER = ("builtins.list", "builtins.tuple", "builtins.filter", "builtins.map", "numpy.array")
_SPLITS = ("train_test_split", "random_split", "shuffle", "sample")


def unordered(call: Call) -> str | None:
    """`listing` or `set`, where the call gives its items in no fixed order."""
    name = called(call)
    if name in LISTINGS or (name is None and isinstance(call.function, Attribute) and spelling(call) in _PATH_LISTINGS):
        return "listing"
    if name == "builtins.set" and call.arguments:
        parts = list(ingredients(call.arguments[0], limit=6))
        if any(spelling(part) in ("join", "split", "read") for part in parts) or names.TEXT.search(spelling(parts[0])):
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
    if called(user) == "builtins.enumerate" and type(user.place.statement).__name__ != "For":
        return user, "ids"
    if isinstance(user, Call) and spelling(user) in _SPLITS and user.argument(0) is holder:
        return user, "a split or a shuffle"
    if isinstance(user, Operator) and user.name == "getitem" and user.operands[0] is holder:
        index = origin(user.operands[1])
        return (user, "a split") if isinstance(index, Operator) and index.name == "slice" else None
    owner = user.scope.function.owner if user.scope.function else None
    if isinstance(user, AttributeStore) and owner and is_dataset_class(owner):
        sorts_later = f"{user.name}.sort(" in owner.piece.text or f"sorted(self.{user.name}" in owner.piece.text
        return None if sorts_later else (user, "the order of the samples")
    return None
