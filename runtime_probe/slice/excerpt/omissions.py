"""Finds what an excerpt does not run although it may hold the cure, so that a failure proves nothing."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.api import (
    Attribute,
    Call,
    Element,
    Function,
    Value,
    api,
    called,
    candidates,
    carriers,
    ingredients,
    is_discarded,
    is_unknown_call,
    library_bases,
    packages,
    reach_of,
    source_of,
    spelling,
    targets,
)

from .influence import Influence
from .plan import Plan

MAX_FILES = 40
_REFLECTIVE = ("operator.", "builtins.vars")
"""These can do anything to an object, unlike the rest of the standard library."""


def unread_calls(plan: Plan, flow: Influence) -> set[Value]:
    """Those that could act on the scene. A run shows whether they get one of its objects, or only numbers."""
    return {
        call
        for call in _not_run(flow)
        if not flow.holders.isdisjoint(call.inputs[1:])
        and (not plan.follows_data or is_discarded(call) or _is_looped_over(call))
        and _is_in_time(call, plan)
        and _may_act(call, plan)
    }


def doubts_about_libraries(plan: Plan, flow: Influence) -> dict[str, str]:
    call = next((each for each in _not_run(flow) if _is_into_a_library(each, plan)), None)
    return {"confirmed": f"`{source_of(call)}` is not run, and may set it right"} if call else {}


def _not_run(flow: Influence) -> Iterator[Call]:
    casting = flow.casting
    for call in (each for each in casting.unit_of if isinstance(each, Call) and not casting.is_replaced(each)):
        is_provided = call.function in casting.codes if api(call.function) else call.function in flow.known
        if not (is_provided or call in casting.helpers or call in casting.unwrapped):
            yield call


def _is_looped_over(value: Value) -> bool:
    return any(isinstance(user, Element) and user.index is None for each in carriers(value) for user in each.users)


def _is_in_time(call: Call, plan: Plan) -> bool:
    """A fault of each turn of a loop is cured within that loop."""
    loops = set().union(*map(_loops, plan.watched.values()))
    return not loops or not loops.isdisjoint(_loops(call))


def _loops(value: Value) -> set[object]:
    return {region.head.spot for site in value.call_chain() for region in site.regions() if region.kind == "loop"}


def _may_act(call: Call, plan: Plan) -> bool:
    if (topic := plan.cures or plan.topic) and (functions := [each.function for each in targets(call)] or _named(call)):
        return any(each in reach_of(each).leading_to(topic) for each in functions)
    return (is_unknown_call(call) and not _is_a_frameworks(call)) or (called(call) or "").startswith(_REFLECTIVE)


def _named(call: Call) -> list[Function]:
    """The project's methods of that name, where the receiver is not known."""
    if not isinstance(call.function, Attribute) or api(call.function):
        return []
    module, name = call.scope.module, call.function.name
    modules = filter(None, map(module.project.module, module.project.paths_mentioning(name, module)[:MAX_FILES]))
    parts = (part for each in modules if not each.is_test for part in each.parts)
    return [part for part in parts if isinstance(part, Function) and part.owner and part.name == name]


def _is_a_frameworks(call: Call) -> bool:
    """Whether it is an inherited method of a library whose effects the tables know, such as Lightning's `log`."""
    owners = candidates(call.function.base) if isinstance(call.function, Attribute) else []
    bases = {base.partition(".")[0] for each in owners for base in library_bases(each.of)}
    return bool(bases) and bases <= packages.FLAT_PACKAGES.keys()


def _is_into_a_library(call: Call, plan: Plan) -> bool:
    """As in `for library in (torch, random): library.seed()`, where the analysis cannot name the function."""
    is_to_the_point = isinstance(call.function, Call) or (plan.topic and spelling(call) in plan.topic.names)
    if api(call.function) or not is_to_the_point:
        return False
    provided = {name.rpartition(".")[0] for name in plan.library}
    return any(
        api(each) in provided and each.users and not any(isinstance(user, Attribute) for user in each.users)
        for each in ingredients(call.function, limit=8)
    )
