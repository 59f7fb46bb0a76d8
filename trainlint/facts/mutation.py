"""Tensors that are overwritten in place, through any view or alias."""

from __future__ import annotations

from trainlint.facts.consumers import Consumer, consumers
from trainlint.facts.identities import same_object
from trainlint.facts.neighbours import has_unseen_callers, twins
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Choice, Element, Items, Name, Parameter, Value, spelling
from trainlint.library import operations as known
from trainlint.program.operations import operation_at
from trainlint.program.origins import api, origin, resolve

MAX_SOURCE_STEPS = 24


def overwritten_by(step: Value) -> Value | None:
    """The tensor that the step changes in place, if it is such a step."""
    found = operation_at(step)
    if found and (found.in_place or "inplace" in found.operands):
        return found.input
    if not isinstance(step, Call):
        return None
    if "out" in step.keywords or "inplace" in step.keywords:
        return step.keywords.get("out") or step.argument(0, "input")
    if not spelling(step).endswith("_") or spelling(step).endswith("__"):
        return None
    callee = step.function
    return callee.base if isinstance(callee, Attribute) and not api(callee) else step.argument(0)


def viewed_by(step: Value) -> Value | None:
    """The tensor whose memory the step's result may share."""
    if isinstance(step, Attribute):
        return step.base if step.name in known.VIEW_ATTRIBUTES else None
    if isinstance(step, Element):
        return step.whole
    found = operation_at(step)
    return found.input if found and found.name in known.MAY_SHARE_MEMORY else overwritten_by(step)


def views(consumer: Consumer) -> bool:
    return not consumer.is_lost and viewed_by(consumer.value) is consumer.takes


def _may_overwrite(consumer: Consumer) -> bool:
    return consumer.hands_it_on or overwritten_by(consumer.value) is consumer.takes


def result_may_be_overwritten(result: Value) -> bool:
    later = consumers(result, views)
    return later is None or any(map(_may_overwrite, later))


@query(unknown=lambda _: True)
def may_be_overwritten_later(tensor: Value) -> bool:
    """Whether the tensor may change after this expression has given it, here or in a caller."""
    sources = _sources(tensor)
    if sources is None:
        return True
    for source in sources:
        later = consumers(source, views)
        if later is None or _is_shared_state(source):
            return True
        for each in later:
            # What got hold of the tensor earlier can still change it, but a call that has returned rarely does.
            is_over = isinstance(each.value, Call) or overwritten_by(each.value)
            if _may_overwrite(each) and not (is_over and _precedes(each.value, tensor, source)):
                return True
        if isinstance(source, Parameter) and (function := source.scope.function):
            if has_unseen_callers(function) or any(map(may_be_overwritten_later, twins(source))):
                return True
    return False


def _is_shared_state(source: Value) -> bool:
    """A container, a variable of an outer scope, or an attribute that the file changes in place or uses again."""
    if isinstance(source, Items):
        return True
    if isinstance(source, Attribute):
        names = source.scope.module.survey
        return source.name in names.attributes_changed or "retain_graph" in names.words
    return isinstance(source, Name) and source.scope.function is not None and resolve(source) is not source


def _sources(tensor: Value) -> list[Value] | None:
    """Where the tensor's memory comes from. An attribute or a global is read anew wherever it is named."""
    found: list[Value] = []
    pending = [tensor]
    for current in pending:
        if len(pending) + len(found) > MAX_SOURCE_STEPS:
            return None
        match current:
            case Name(target=Value() as before) | Parameter(argument=Value() as before):
                earlier = [before]
            case Attribute(target=Value() as before):
                earlier = [before]
            case Choice():
                earlier = list(current.inputs)
            case _:
                earlier = list(filter(None, [viewed_by(current)]))
        if isinstance(current, Name | Attribute) and not earlier:
            found += [
                each for each in current.scope.values if type(each) is type(current) and same_object(each, current)
            ]
        elif not earlier:
            found.append(current)
            earlier = [origin(current)] if isinstance(current, Call) else []
        pending += [each for each in earlier if each not in pending]
    return found


def _precedes(step: Value, site: Value, source: Value) -> bool:
    """A loop brings the step back after the site, unless it makes the source anew too."""
    pairs = ((one, other) for one in step.call_chain() for other in site.call_chain() if one.scope is other.scope)
    if (pair := next(pairs, None)) is None:
        return False
    one, other = pair
    loops = {region for region in one.regions() if region.kind == "loop"} & set(other.regions())
    is_made_anew = not isinstance(source, Name | Attribute) and loops <= set(source.regions())
    return one.order <= other.order and (not loops or is_made_anew)
