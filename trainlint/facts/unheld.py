"""Parameters that a run computes with and that no optimizer holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from trainlint.facts.effects import CLIPS, Effect
from trainlint.facts.gradients import records_gradients
from trainlint.facts.guards import are_apart, conditions, excludes, ingredients
from trainlint.facts.identities import are_distinct, is_part_of, same_object
from trainlint.facts.libraries import last_names, receiver_of
from trainlint.facts.modes import feeds, model_run_by
from trainlint.facts.parameters import is_a_group, wholly_held
from trainlint.facts.roles import has_weights, optimized_models, role
from trainlint.facts.timelines import Timeline
from trainlint.graph.definitions import Function
from trainlint.graph.values import Attribute, AttributeStore, Call, Choice, Name, Operator, Value, call_of, spelling
from trainlint.library import layers, weights
from trainlint.program.classes import is_module_class, method_of
from trainlint.program.constants import constant, reachable
from trainlint.program.flow import carriers
from trainlint.program.instances import attribute_values, classes_built, instance, objects
from trainlint.program.order import runs_before
from trainlint.program.origins import called
from trainlint.program.reach import Topic, reach_of
from trainlint.program.variables import is_shared
from trainlint.source.words import words

Optimizers = dict[Call, list[Value]]
"""By the call that builds each, with its steps."""
_CHANGES_A_MODEL = Topic(
    last_names(weights.REPLACE_PARAMETERS)
    | weights.LISTS_PARAMETERS
    | {*weights.METHODS_THAT_REPLACE, *words("add_param_group load_state_dict requires_grad requires_grad_")}
)


def changing_a_model(timeline: Timeline) -> Topic:
    """Beside the library's calls, the code outside constructors that builds a layer and stores something."""
    builders = timeline.reach.calling(*layers.WITH_WEIGHTS, *layers.WITH_FIXED_START)
    late = (each for each in builders if each.piece.uses.stores and each.piece.name != "__init__")
    return _CHANGES_A_MODEL._replace(parts=frozenset(late))


def unpassed_groups(values: Iterable[Value]) -> Iterator[tuple[Value, Value]]:
    """Each with an optimizer that the same function builds afterwards, from other groups."""
    for group in filter(is_a_group, values):
        if group not in (each for history in group.scope.bindings.values() for _, each in history) or _is_passed(group):
            continue
        later = (each for each in group.scope.values[group.order :] if isinstance(each, Call) and each.inputs[1:])
        optimizer = next((each for each in later if role(each) == "optimizer" and not excludes(each, group)), None)
        if optimizer and any(map(is_a_group, ingredients(optimizer, limit=120))) and not is_shared(group):
            yield group, optimizer


def _is_passed(group: Value) -> bool:
    holders = [group]
    for holder in holders:
        for user in holder.users:
            is_changed = isinstance(user, Operator) and user.name == "setitem" and user.operands[0] is holder
            if isinstance(user, Name | Choice) or is_changed:
                holders += [user] * (user not in holders)
            elif not (isinstance(user, Operator) and user.name == "getitem" and _is_only_filled(user)):
                return True
    return any(each in each.scope.returns for each in holders)


def _is_only_filled(item: Value) -> bool:
    return all(isinstance(each, Attribute) and each.name in ("append", "extend") for each in item.users)


def built_in_forward(method: Function) -> Iterator[Value]:
    """The layers with random weights that are built, called and dropped."""
    for layer in method.scope.values if method.owner and is_module_class(method.owner) else ():
        package, _, name = (called(layer) or "").rpartition(".")
        if package == "torch.nn" and name in layers.WITH_WEIGHTS and reachable(layer) and records_gradients(layer):
            holders = [each for each in method.scope.values[layer.order :] if layer in objects(each)]
            users = [(user, holder) for holder in holders for user in holder.users if user not in holders]
            uses = [
                isinstance(user, Call) and user.function is holder
                for user, holder in users
                if call_of(user) not in holders
            ]
            yield from [layer] if uses and all(uses) else []


def late_changes(timeline: Timeline, optimizers: Optimizers) -> Iterator[tuple[Value, str, Value]]:
    """What gives a model new parameters between the building of its last optimizer and a step, in words too."""
    for change in timeline if optimizers and not timeline.reach.calling("add_param_group") else ():
        model, what = (all(runs_before(each, change) for each in optimizers) and _changed(change)) or (None, "")
        for optimizer, steps in optimizers.items() if model and reachable(change) else ():
            is_held = model and any(is_part_of(model, each) for each in optimized_models(optimizer))
            is_certain = not (are_apart(optimizer, change) or _is_a_helpers_choice(change, optimizer))
            if is_held and is_certain and any(runs_before(change, each) for each in steps):
                yield change, what, optimizer


def _changed(step: Value) -> tuple[Value, str] | None:
    if isinstance(step, AttributeStore):
        return (step.base, f"`{step.name}` gets new parameters") if _is_new(step.value, step) else None
    if isinstance(step, Operator):
        holder, _, item = step.operands
        return (holder, "this layer is put in") if _is_new(item, step) else None
    if not isinstance(step, Call):
        return None
    if (what := weights.REPLACE_PARAMETERS.get(called(step) or "")) and "use_orig_params" not in step.keywords:
        return (model, what) if (model := step.argument(0, "module", "model")) and not step.unpacked else None
    if (model := receiver_of(step, "load_state_dict")) and constant(step.keywords.get("assign")) is True:
        return model, "assign=True replaces the parameters"
    model = receiver_of(step, *weights.METHODS_THAT_REPLACE)
    return (model, weights.METHODS_THAT_REPLACE[spelling(step)]) if model else None


def _is_new(layer: Value, store: Value) -> bool:
    """Whether it is built for this store, and is neither frozen nor a wrapper around layers that were there."""
    function = store.scope.function
    if function and not any(name[:1].isupper() for name in function.piece.uses.calls):
        return False
    for made in objects(layer):
        if not isinstance(made, Call) or made.scope is not store.scope or called(made) == "copy.deepcopy":
            return False
        is_a_wrapper = any(isinstance(each, Attribute) and has_weights(each) for each in made.inputs[1:])
        if is_a_wrapper or constant(made.keywords.get("requires_grad")) is False or not has_weights(made):
            return False
    return bool(objects(layer))


def _is_a_helpers_choice(change: Value, optimizer: Value) -> bool:
    """A general helper has branches for set-ups that this run may not have."""
    own = {site.scope for site in optimizer.call_chain()}
    return any(head.scope not in own for _, head in conditions(change))


def left_out(timeline: Timeline, optimizers: Optimizers) -> Iterator[tuple[Value, Value]]:
    """The new layers that the loss is computed from, where all that the optimizers hold is known and is not them."""
    given = [wholly_held(each) for each in optimizers]
    is_open = not all(each.subject and set(objects(each.subject)) <= optimizers.keys() for each in timeline.of("step"))
    if not given or None in given or is_open or timeline.reads_gradients() or timeline.may_hide("step"):
        return
    held = [model for some in given for model in some or ()]
    for effect in timeline.of("call"):
        is_given_data = len(effect.value.inputs) > 1 and _is_beside_a_model(effect) and not called(effect.value)
        model = effect.subject if is_given_data and not _is_any_part(effect.subject, held) else None
        is_run = model and model_run_by(effect)
        for layer in _not_among(model, held) if model and is_run else ():
            if _is_random(layer) and any(feeds(effect, each) for each in timeline.of("backward")):
                if model and records_gradients(effect.value) and not _is_dealt_with(model, layer, timeline):
                    yield layer, next(iter(optimizers))


def _is_beside_a_model(effect: Effect) -> bool:
    """In a loop, and not inside another model, whose own call has been judged."""
    functions = filter(None, (site.scope.function for site in effect.value.call_chain()))
    return bool(effect.loops) and all(each.name != "forward" for each in functions)


def _is_any_part(model: Value | None, held: list[Value]) -> bool:
    return model is not None and any(is_part_of(model, each) for each in held)


def _not_among(model: Value, held: list[Value]) -> list[Value]:
    """The model as it was built or, where the optimizers get some of its fields, its other fields."""
    parts = [each for each in held if is_part_of(each, model)]
    if not parts:
        return objects(model) if all(are_distinct(model, each) for each in held) else []
    owner = instance(model)
    forward = method_of(owner.of, "forward") if owner else None
    if not (owner and forward and all(isinstance(each, Attribute) and same_object(each.base, model) for each in parts)):
        return []
    if any(part.piece.uses.mentions(weights.FREEZES | {"load_state_dict"}) for part in owner.of.parts):
        return []
    fields = sorted(forward.piece.uses.calls.keys() - set(map(spelling, parts)))
    return [layer for name in fields for each in attribute_values(owner.value, name) for layer in objects(each)]


def _is_random(layer: Value) -> bool:
    if not isinstance(layer, Call) or called(layer) == "copy.deepcopy" or not has_weights(layer):
        return False
    parts = (part for cls in classes_built(layer) for part in reach_of(cls).parts)
    is_set = any(
        part.piece.uses.mentions(weights.FREEZES | weights.LOADS_WEIGHTS | {"no_grad", "Optimizer"}) for part in parts
    )
    return not is_set and not any(has_weights(each) for each in layer.inputs[1:] if classes_built(layer))


def _is_dealt_with(model: Value, layer: Value, timeline: Timeline) -> bool:
    """Whether it is loaded, frozen, listed, only evaluated, stored in another model, or given to unknown code."""
    modes = {each.kind for each in timeline.of("train", "eval") if same_object(each.subject, model)}
    calls = [each for each in timeline.calls() if not any(spelling(user) in CLIPS for user in each.users)]
    is_saved = any(same_object(receiver_of(each, "state_dict"), model) for each in calls)
    # A model that is put in train mode and saved is loaded only to resume.
    loads = () if is_saved and "train" in modes else ("load_state_dict",)
    asked = (receiver_of(each, *weights.LISTS_PARAMETERS, "requires_grad_", *loads) for each in calls)
    if (loads and timeline.may_hide(*loads)) or any(
        is_part_of(one, each) for each in asked if each for one in (model, layer)
    ):
        return True
    is_built_here = layer in objects(model)
    users = [user for each in carriers(layer) for user in each.users] if is_built_here else []
    is_kept = any(isinstance(each, Attribute) and each.name in ("weight", "bias") for each in users)
    is_kept |= any(isinstance(each, AttributeStore) and _is_a_module(each.base) for each in users)
    return modes == {"eval"} or is_kept or timeline.escapes(model)


def _is_a_module(value: Value) -> bool:
    owner = instance(value)
    return owner is None or is_module_class(owner.of)


def optimizers_of(timeline: Timeline) -> Optimizers:
    """Those of torch's that never step count too."""
    built = (each for each in timeline.constructions() if (called(each) or "").startswith("torch.optim."))
    found: Optimizers = {each: [] for each in built if role(each) == "optimizer"}
    for step in timeline.of("step"):
        for each in objects(step.subject) if step.subject else ():
            if isinstance(each, Call):
                found.setdefault(each, []).append(step.value)
    return found
