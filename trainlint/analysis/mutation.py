"""Tensors that are overwritten in place, through any view or alias."""

from __future__ import annotations

from trainlint.analysis.consumers import Consumer, consumers, is_returned, twins
from trainlint.analysis.flow import carriers
from trainlint.analysis.objects import same_object
from trainlint.analysis.operations import operation_at
from trainlint.analysis.origin import api, origin, resolve
from trainlint.analysis.survey import survey
from trainlint.analysis.values import (
    Attribute,
    AttributeStore,
    Call,
    Choice,
    Element,
    Name,
    Opaque,
    Operator,
    Parameter,
    Value,
    spelling,
)
from trainlint.knowledge import operations as known

_VIEW_ATTRIBUTES = ("data", "T", "mT")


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
        return step.base if step.name in _VIEW_ATTRIBUTES else None
    if isinstance(step, Element):
        return step.whole
    found = operation_at(step)
    return found.input if found and found.name in known.MAY_SHARE_MEMORY else overwritten_by(step)


def _views(consumer: Consumer) -> bool:
    return viewed_by(consumer.value) is consumer.takes


def result_may_be_overwritten(result: Value) -> bool:
    """Whether it is, or is stored for other code, or may meet one of the file's in-place layers."""
    later = consumers(result, _views)
    if later is None or any(overwritten_by(each.value) is each.takes or _stores(each) for each in later):
        return True
    views = [result, *(each.value for each in later if _views(each))]
    is_returned_here = any(is_returned(holder) for view in views for holder in carriers(view))
    if is_returned_here and result.scope.function and result.scope.function.name == "<lambda>":
        return True  # Its callers cannot be looked up.
    leaves = any(isinstance(each.value, Call) and not each.operation for each in later)
    return "inplace" in survey(result.scope.module).words and (leaves or is_returned_here)


def _stores(consumer: Consumer) -> bool:
    step = consumer.value
    return (
        isinstance(step, AttributeStore | Opaque)
        or (isinstance(step, Operator) and step.name in ("setitem", "comprehension", "and", "or"))
        or (isinstance(step, Call) and spelling(step) in known.CONTAINER_MUTATORS)
    )


def is_overwritten_later(tensor: Value) -> bool:
    """Whether the tensor is seen to change after this expression has given it, here or in a caller."""
    sources = _sources(tensor)
    if any(isinstance(source, Name) and source.scope.function and resolve(source) is not source for source in sources):
        return True  # A variable of an outer scope, which other code shares.
    for source in sources:
        later = consumers(source, _views)
        if later is None or any(
            overwritten_by(each.value) is each.takes and not _precedes(each.value, tensor, source) for each in later
        ):
            return True
    is_passed_in = any(isinstance(source, Parameter) for source in sources)
    return is_passed_in and any(map(is_overwritten_later, twins(tensor)))


def _sources(tensor: Value) -> list[Value]:
    """Where the tensor's memory comes from. An attribute or a global is read anew wherever it is named."""
    found: list[Value] = []
    pending = [tensor]
    for current in pending:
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
