"""Train and eval mode: which models are trained, and which forward passes evaluate."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.facts.effects import Effect
from trainlint.facts.gradients import records_gradients
from trainlint.facts.guards import conditions, ingredients
from trainlint.facts.identities import is_part_of, same_object
from trainlint.facts.libraries import receiver_of
from trainlint.facts.roles import optimized_models
from trainlint.facts.timelines import Timeline
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, AttributeStore, Call, Choice, Defined, Element, Value
from trainlint.library import layers, names
from trainlint.program.calls import targets
from trainlint.program.classes import is_module_class
from trainlint.program.constants import constant, reachable
from trainlint.program.instances import candidates, classes_built, objects
from trainlint.program.naming import is_named
from trainlint.program.operations import operation_at
from trainlint.program.origins import called, origin, resolve


def model_run_by(effect: Effect) -> Value | None:
    """The object that a call runs as a model: `model(x)`, `self.net(x)`, `model.generate(x)`."""
    call = effect.value
    if effect.kind != "call" or not isinstance(call, Call) or called(call) or classes_built(call):
        return None
    if operation_at(call) and "torch.nn.Sequential" not in map(called, objects(call.function)):
        return None  # A `Sequential` passes for the operation that it ends in.
    callee = resolve(call.function)
    if isinstance(callee, Defined) or not call.inputs[1:]:
        return None
    if not isinstance(callee, Attribute):
        return call.function
    owners = candidates(callee.base)
    if owners and not any(is_module_class(each.of) for each in owners):
        return None if targets(call) else call.function
    return None if callee.name in layers.HOUSEKEEPING else call.function


def forwards(timeline: Timeline, model: Value) -> Iterator[Effect]:
    """The calls of the model, or of one of its parts or methods."""
    for effect in timeline.of("call"):
        callee = effect.subject
        holder = callee.base if isinstance(callee, Attribute) else None
        if (
            (same_object(callee, model) or same_object(holder, model))
            and model_run_by(effect)
            and reachable(effect.value)
        ):
            yield effect


def training_pass(timeline: Timeline, model: Value, backward: Effect) -> Effect | None:
    passes = (each for each in forwards(timeline, model) if not each.excludes(backward) and each.index < backward.index)
    return next((each for each in passes if records_gradients(each.value) and feeds(each, backward)), None)


def evaluations(timeline: Timeline, model: Value) -> Iterator[Effect]:
    """The forward passes that no backward pass learns from."""
    passes = timeline.of("backward")
    return (each for each in forwards(timeline, model) if not any(feeds(each, backward) for backward in passes))


def optimized_in(timeline: Timeline) -> list[Value]:
    return [each for step in timeline.of("step") if step.subject for each in optimized_models(step.subject)]


def is_trained(timeline: Timeline, model: Value) -> bool:
    switched = filter(None, (each.subject for each in timeline.of("train")))
    return any(is_part_of(each, model) for each in (*switched, *optimized_in(timeline)))


def feeds(forward: Effect, backward: Effect) -> bool:
    behind = _behind(backward.subject) if backward.subject else frozenset()
    return any(site in behind for site in forward.value.call_chain())


@query(unknown=lambda _: frozenset())
def _behind(loss: Value) -> frozenset[Value]:
    """Through helpers, and not into the layers."""
    found = {loss: None}
    pending = [loss]
    for current in pending:
        is_a_layer = isinstance(current, Call) and any(
            each.function.name == "forward" for each in (targets(current) if not operation_at(current) else ())
        )
        is_field = isinstance(current, Attribute) and not current.target
        for part in (*current.inputs, *(() if is_a_layer or is_field else [origin(current)])):
            if part not in found and len(found) < 1500:
                found[part] = None
                pending.append(part)
    return frozenset(found)


def depends_on_mode(value: Value) -> bool:
    """Whether a test of `training` picks the value, or lies around it."""
    parts = list(ingredients(value))
    heads = [region.head for region in value.regions() if region.kind != "loop"]
    heads += [region.head for part in parts if isinstance(part, Choice) for _, region in part.options if region]
    tested = (each for head in heads for each in ingredients(head, limit=20))
    return any(is_named(part, names.TRAINING_FLAG) for part in (*parts, *tested))


def may_switch_unseen(timeline: Timeline, model: Value, among: list[Effect]) -> bool:
    """Whether the model escapes, hands its `train` on, or has a method called that is named for a mode and not seen."""
    for call in (each.value for each in among if each.kind == "call"):
        methods = [
            each for each in call.inputs if isinstance(each, Attribute) and names.SETS_THE_MODE.search(each.name)
        ]
        if any(same_object(each.base, model) and resolve(each) is each for each in methods) and not targets(call):
            return True
    return timeline.escapes(model, among)


def is_frozen(timeline: Timeline, model: Value) -> bool:
    """Whether all of it is seen to need no gradients, whatever the options."""
    for step in timeline:
        if isinstance(step, Call) and (holder := receiver_of(step, "requires_grad_")):
            flag = step.argument(0, "requires_grad")
        elif isinstance(step, AttributeStore) and step.name == "requires_grad":
            holder, flag = step.base, step.value
        else:
            continue
        listed = origin(element.whole) if isinstance(element := resolve(holder), Element) else None
        owner = receiver_of(listed, "parameters") if isinstance(listed, Call) else holder
        if constant(flag) is False and same_object(owner, model) and conditions(step) <= conditions(model):
            return True
    return False
