"""The branches that only some ranks take, and the calls that all ranks must make."""

from __future__ import annotations

from typing import Literal

from trainlint.facts.guards import ingredients
from trainlint.facts.libraries import built_by, last_names, library_class
from trainlint.facts.wrappers import is_an_accelerator
from trainlint.graph.values import Attribute, Call, Constant, Items, Operator, Region, Value, spelling
from trainlint.library import names, ranks
from trainlint.program.calls import targets
from trainlint.program.constants import constant
from trainlint.program.instances import objects
from trainlint.program.naming import is_named, telling_names
from trainlint.program.origins import alternatives, called, origin
from trainlint.program.reach import Topic

Side = Literal["main", "others"]
COLLECTIVES = Topic(
    ranks.IN_TORCH.union(ranks.UNMISTAKABLE_METHODS, last_names(ranks.OTHER_COLLECTIVES), ["save_checkpoint"]),
    keywords=("sync_dist",),
)
_SPELLINGS = COLLECTIVES.names.union(*ranks.COLLECTIVE_METHODS.values(), ["log", "log_dict"])
_OPPOSITE: dict[Side | None, Side] = {"main": "others", "others": "main"}
_NEGATED = {"eq": "ne", "ne": "eq", "in": "not_in", "not_in": "in", "gt": "le", "le": "gt", "lt": "ge", "ge": "lt"}
_FOR_THE_MAIN_RANK = {("eq", 0), ("le", 0), ("lt", 1)}


def collective(call: Call) -> str | None:
    """Its name, where every rank of the default group has to make the call."""
    if isinstance(call.function, Attribute) and call.function.name not in _SPELLINGS:
        return None
    package, _, name = (called(call) or "").rpartition(".")
    if call.unpacked or any("group" in keyword for keyword in call.keywords):
        return None
    if package:
        is_torchs = package == "torch.distributed" and name in ranks.IN_TORCH
        has_a_group = any(is_named(each, names.GROUP) for each in call.arguments)
        return name if (is_torchs and not has_a_group) or called(call) in ranks.OTHER_COLLECTIVES else None
    if not isinstance(callee := call.function, Attribute):
        return None
    if callee.name in ("log", "log_dict"):
        is_synced = constant(call.keywords.get("sync_dist")) is True and "rank_zero_only" not in call.keywords
        return f"{callee.name}(sync_dist=True)" if is_synced else None
    owners = [owner for owner, methods in ranks.COLLECTIVE_METHODS.items() if callee.name in methods]
    is_known = callee.name in ranks.UNMISTAKABLE_METHODS or any(_is_a(callee.base, each) for each in owners)
    return callee.name if is_known and not targets(call) else None


def _is_a(value: Value, owner: str) -> bool:
    if owner == "accelerate.Accelerator":
        return is_an_accelerator(value)
    return any(library_class(each, [owner]) or built_by(each) == owner for each in objects(value))


def side_of(region: Region) -> Side | None:
    """Which ranks enter the branch, where the rank decides that."""
    return _side(region.head, region.kind == "if", 0) if region.kind in ("if", "else") else None


def _side(test: Value, holds: bool, depth: int) -> Side | None:
    """A constant is the answer for a run with one process."""
    options = [each for each in alternatives(test) if not isinstance(each, Constant)] if depth < 5 else []
    sides = {_side_of_one(each, holds, depth + 1) for each in options}
    return sides.pop() if len(sides) == 1 else None


def _side_of_one(test: Value, holds: bool, depth: int) -> Side | None:
    match test:
        case Operator(name="not", operands=[inner]):
            return _side(inner, not holds, depth)
        case Operator(name="and" | "or"):
            sides = [_side(each, holds, depth) for each in test.operands]
            is_enough = (test.name == "and") == holds or all(
                side or tests_for_several_processes(each) for side, each in zip(sides, test.operands, strict=True)
            )
            return next(filter(None, sides), None) if is_enough else None
        case Operator(name=name, operands=[rank, other]) if name in _NEGATED and is_a_rank(rank):
            listed = origin(other)
            if isinstance(listed, Items) and {constant(each) for each in listed.items} in ({0}, {-1, 0}):
                return "main" if (name == "in") == holds else "others"
            for kind, is_main in ((name, holds), (_NEGATED[name], not holds)):
                if (kind, constant(other)) in _FOR_THE_MAIN_RANK:
                    return "main" if is_main else "others"
            return None
    if is_a_main_flag(test):
        return "main" if holds else "others"
    return ("others" if holds else "main") if is_a_rank(test) else None


def is_a_main_flag(value: Value) -> bool:
    return spelling(value) in ranks.MAIN_FLAGS or is_named(value, names.MAIN_RANK)


def is_a_rank(value: Value, depth: int = 0) -> bool:
    if not ranks.RANK_FIELDS.isdisjoint(telling_names(value)):
        return True
    for each in alternatives(value) if depth < 3 else ():
        if isinstance(each, Operator) and each.name == "mod":
            return is_a_rank(each.operands[0], depth + 1)
        if isinstance(each, Call) and each.arguments:
            return any(
                getattr(part, "value", None) in ranks.RANK_FIELDS
                for part in ingredients(each, limit=8)
                if isinstance(part, Constant)
            )
        if spelling(each) in (ranks.RANK_CALLS if isinstance(each, Call) else ranks.RANK_FIELDS):
            return not (isinstance(each, Call) and each.keywords)
    return False


def tests_for_several_processes(test: Value) -> bool:
    """Such as `dist.is_initialized()`, `world_size > 1` or `local_rank != -1`."""
    parts = list(ingredients(test, limit=24))
    is_unset = any(
        isinstance(each, Operator) and each.operands[1:] and constant(each.operands[1]) == -1 for each in parts
    )
    return is_unset or any(is_named(each, names.SEVERAL_PROCESSES) for each in parts)


def opposite(side: Side | None) -> Side | None:
    return _OPPOSITE.get(side)
