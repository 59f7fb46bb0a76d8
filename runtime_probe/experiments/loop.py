"""The user's training loop, around a tiny model with a real optimizer, scheduler and scaler."""

from __future__ import annotations

from collections.abc import Callable

from trainlint.api import (
    EFFECTS,
    Attribute,
    Call,
    Effect,
    Items,
    LoopDeparts,
    Name,
    Topic,
    Value,
    accelerated_accumulation,
    api,
    autocast_dtype,
    call_of,
    called,
    callee_class,
    classes_built,
    constant,
    feeds,
    identity,
    ingredients,
    is_foreign,
    is_own_method,
    names,
    objects,
    operation,
    operation_at,
    present,
    receiver_of,
    resolve,
    returned,
    role,
    same_object,
    source_of,
    spelling,
    words,
)

from ..slice.excerpt.library import as_they_are
from ..slice.excerpt.plan import Plan
from ..slice.program import CannotSlice
from .weights import doubts_about_weights, is_a_rivals, may_read_the_gradients

_LIBRARY = as_they_are({"torch.tensor"}) | {
    f"torch.nn.utils.{module}{name}": f"scene.{name}"
    for module in ("", "clip_grad.")
    for name in ("clip_grad_norm_", "clip_grad_value_")
}
_NOUNS = {"backward": "backward pass", "step": "step", "zero": "zero_grad", "clip": "clip", "schedule": "schedule"}
_MODEL_METHODS = ("parameters", "named_parameters", "zero_grad")
_FOLLOWS_THE_LOSS = ("average", "underflow", "graph")
"""For the other aspects, it does not matter how the loss is computed."""
_SCENES = {
    "stale": "StaleGradients",
    "update": "ScaleNotUpdated",
    "average": "SummedGradients",
    "rate": "RateSkipped",
    "underflow": "VanishedGradients",
    "graph": "GraphsKept",
}
_SCENES_BY_EFFECTS = {
    ("backward", "zero", "step"): "LostGradients",
    ("clip", "backward", "step"): "UnclippedGradients",
    ("backward", "clip", "step"): "ClippedEarly",
    ("zero", "backward"): "NeverStepped",
    ("backward", "step"): "ScaledStep",
    ("clip", "step"): "ScaledClip",
    ("call", "eval", "backward"): "StuckInEval",
    ("call", "backward"): "StuckInEval",
    ("call", "backward", "call"): "EvaluatedInTrainMode",
}
"""An aspect that several faults share, told apart by the effects that the claim lists."""


def loop(claim: LoopDeparts) -> Plan:
    timeline, own = claim.timeline, {each.kind: each for each in claim.effects}
    backward = own.get("backward") or next(iter(timeline.of("backward")), None)
    if claim.aspect == "modes":
        watched, replaced = _modes(claim, backward)
    else:
        watched = {_NOUNS[each.kind]: each.value for each in claim.effects}
        replaced = _losses(claim, backward) if backward else {}
        watched |= _kept(claim, replaced)
    step = own.get("step") or next(iter(timeline.of("step")), None)
    if claim.aspect != "modes" and step and step.subject and _is_the_projects_own(step.subject):
        raise CannotSlice("the optimizer is wrapped in a class of the project's, for which SGD cannot stand in")
    if step and step.through and claim.aspect in ("gradients", "update") and _is_the_projects_own(step.through):
        raise CannotSlice("the scaler is a class of the project's, for which torch's cannot stand in")
    scene, assumptions = _scene(claim, backward, step)
    return Plan(
        scene,
        watched,
        replaced,
        _objects(claim, step or own.get("zero")),
        _LIBRARY,
        also=[each for each in replaced if list(each.call_chain())[-1].scope is timeline.scope],
        topic=EFFECTS,
        cures=Topic(words("train eval training")) if claim.aspect == "modes" else None,
        follows_data=claim.aspect in _FOLLOWS_THE_LOSS,
        assumptions=assumptions,
        doubts=doubts_about_weights(claim, step) | _doubts_about_the_store(claim, backward),
        has_unseen_readers=may_read_the_gradients(timeline, step),
    )


def _scene(claim: LoopDeparts, backward: Effect | None, step: Effect | None) -> tuple[str, list[str]]:
    """With what it assumes."""
    scene = _SCENES.get(claim.aspect) or _SCENES_BY_EFFECTS[tuple(each.kind for each in claim.effects)]
    assumptions, settings = ["a tiny model and SGD stand in for the real ones"], []
    if scene.startswith("Scale") and not all(map(_may_scale, claim.timeline.effects)):
        raise CannotSlice("the scaler is set up not to scale, so one that does cannot stand in")
    if scene == "ClippedEarly" and backward and accelerated_accumulation(backward):
        raise CannotSlice(
            "it takes accelerate to skip the steps: `trainlint trace` judges this by the order of the run"
        )
    if claim.aspect == "modes":
        assumptions.append("the model has a layer that minds the mode, such as dropout or batch norm")
    if scene in ("SummedGradients", "ScaledStep") and claim.timeline.of("clip"):
        assumptions.append("what counts is the gradient before it is clipped")
    if not any(region.kind == "loop" for effect in claim.effects for region in effect.value.regions()):
        assumptions.append("the function is called once for each batch")
        settings.append("repeats=True")
    if not backward:
        assumptions.append("a backward pass comes before each call")
        settings.append(f"is_scaled={bool(step and step.is_scaled)}")
    if store := _store_from_elsewhere(claim):
        assumptions.append(f"`{source_of(store)}` is a list")
    if claim.aspect in _FOLLOWS_THE_LOSS:
        assumptions.append("a function that is not run keeps the size of the loss")
    return f"{scene}({', '.join(settings)})", assumptions


def _may_scale(effect: Effect) -> bool:
    built = objects(effect.through) if effect.through and effect.is_scaled else ()
    scalers = [each for each in built if isinstance(each, Call) and spelling(each) == "GradScaler"]
    settings = ((constant(each.keywords.get("init_scale")), map(constant, each.inputs[1:])) for each in scalers)
    return not scalers or any(scale != 1 and all(each is not False for each in given) for scale, given in settings)


def _is_the_projects_own(stepper: Value) -> bool:
    classes = (callee_class(each) for each in ingredients(stepper) if isinstance(each, Call))
    return any(cls and cls.member("step") for cls in classes)


def _modes(claim: LoopDeparts, backward: Effect | None) -> tuple[dict[str, Value], dict[Value, str]]:
    watched, replaced = {}, {}
    for effect in claim.effects:
        if effect.kind == "call":
            learns = effect is claim.effects[0] or bool(backward and feeds(effect, backward))
            watched["training pass" if learns else "evaluation"] = effect.value
            replaced[effect.value] = f"scene.forward({'' if learns else 'learns=False'})"
        elif effect.kind == "eval":
            watched["switch"] = effect.value
    if claim.kept:
        watched["load"], replaced[claim.kept] = claim.kept, "scene.model.eval()"  # As from_pretrained leaves it.
    return watched, replaced


def _losses(claim: LoopDeparts, backward: Effect) -> dict[Value, str]:
    if backward.subject is None:
        raise CannotSlice("the loss is not in sight")
    passes = [each for each in claim.timeline.of("backward") if each.subject]
    same = [each for each in passes if each.subject and identity(each.subject) == identity(backward.subject)]
    if claim.aspect not in _FOLLOWS_THE_LOSS:  # In another branch, another pass takes this one's place.
        same += [each for each in passes if each.excludes(backward) and each not in same]
    replaced = {each.value.inputs[0]: "scene.backward" for each in same if each.through and not each.is_scaled}
    replaced |= {
        each.value: "scene.keep({})"
        for each in passes
        if each not in claim.effects and (each in same or claim.aspect in _FOLLOWS_THE_LOSS)
    }
    sources = _forward_passes(backward, backward.subject, claim.kept) if claim.aspect in _FOLLOWS_THE_LOSS else []
    if claim.aspect in _FOLLOWS_THE_LOSS and not sources:
        raise CannotSlice("the forward pass is not in sight")
    return replaced | dict.fromkeys(sources or filter(None, (each.subject for each in same)), "scene.forward()")


def _forward_passes(backward: Effect, loss: Value, block: Value | None) -> list[Value]:
    """The calls that the loss comes from: those under the block, else the model's, else the nearest."""
    calls: list[Value] = [
        each
        for each in ingredients(loss, limit=150)
        if isinstance(each, Call) and not operation_at(each) and not api(each.function)
    ]
    # What is called before the loop builds the model.
    calls = [each for each in calls if any(region.head in backward.loops for region in each.regions())] or calls
    inside = [each for each in calls if any(resolve(region.head) is block for region in each.regions())]
    models = [each for each in inside or calls if names.MODEL.search(spelling(each)) or spelling(each) == "self"]
    unfollowed = [each for each in inside or calls if not returned(each)]
    return models or (unfollowed or inside or calls)[:1]


def _kept(claim: LoopDeparts, replaced: dict[Value, str]) -> dict[str, Value]:
    if claim.aspect == "underflow" and isinstance(claim.kept, Call):
        replaced[claim.kept] = f"scene.autocast({autocast_dtype(claim.kept)!r})"
        return {"autocast block": claim.kept}
    if claim.aspect == "graph" and claim.kept:
        return {"store": claim.kept.inputs[1]}
    return {}


def _doubts_about_the_store(claim: LoopDeparts, backward: Effect | None) -> dict[str, str]:
    """What the backward pass goes through keeps the graph. Another function that is not run need not."""
    if claim.aspect != "graph" or not (claim.kept and backward and backward.subject):
        return {}
    trained = set(map(identity, ingredients(backward.subject, limit=150)))
    calls = (each for each in ingredients(claim.kept.inputs[1]) if is_foreign(each) and identity(each) not in trained)
    unseen = next((each for each in calls if not (returned(each) or classes_built(each))), None)
    return {"confirmed": f"`{source_of(unseen)}` is not run, and may detach the loss"} if unseen else {}


def _store_from_elsewhere(claim: LoopDeparts) -> Value | None:
    store = receiver_of(claim.kept, "append") if isinstance(claim.kept, Call) else None
    made = present(store) if store else []
    return None if any(isinstance(each, Items) or called(each) == "collections.deque" for each in made) else store


def _is_the_same_field(one: Value, other: Value | None) -> bool:
    """Even where it is not known what the field holds."""
    if not (isinstance(one, Attribute) and isinstance(other, Attribute)):
        return False
    return one.name == other.name and same_object(one.base, other.base)


def _objects(claim: LoopDeparts, step: Effect | None) -> Callable[[Value], str | None]:
    subjects = {"scene.optimizer": step.subject if step else None}
    if claim.aspect == "modes":
        switches = (each for each in claim.effects if each.kind == "eval")
        subjects = {"scene.model": next(switches, claim.effects[0]).subject}
    elif claim.aspect == "rate":
        subjects["scene.scheduler"] = claim.effects[0].subject
    elif store := _store_from_elsewhere(claim):
        subjects["scene.history"] = store

    def stand_in(value: Value) -> str | None:
        if not (isinstance(value, Name | Attribute) or operation(value, "getitem")) or api(value):
            return None
        for code, subject in subjects.items():
            if same_object(value, subject) or _is_the_same_field(value, subject):
                return code
        if claim.aspect == "modes":
            return None
        if any(each.is_scaled and same_object(value, each.through) for each in claim.timeline.effects):
            return "scene.scaler"
        if not isinstance(value, Attribute) or value.name not in _MODEL_METHODS or role(value.base):
            return None
        is_own = (call := call_of(value)) is not None and is_own_method(call)
        return None if is_own or is_a_rivals(value.base, claim.timeline, step) else f"scene.model.{value.name}"

    return stand_in
