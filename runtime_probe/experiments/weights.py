"""Whose weights and gradients a loop's statements touch, as the scene has one model and one optimizer for them all."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.api import (
    Attribute,
    Effect,
    LoopDeparts,
    Timeline,
    Value,
    feeds,
    ingredients,
    optimized_models,
    same_object,
    source_of,
)

from ..slice.excerpt.transcription import function_given


def doubts_about_weights(claim: LoopDeparts, step: Effect | None) -> dict[str, str]:
    """The verdicts that could come from taking other weights for those of this step."""
    doubts: dict[str, str] = {}
    if claim.aspect in ("modes", "graph", "rate", "update") or not step or not step.subject:
        return doubts
    timeline, rivals = claim.timeline, _other_steps(claim.timeline, step)
    models = list(optimized_models(step.subject))
    if not models and not rivals:
        models = [each.subject for each in timeline.of("call") if each.subject]
    for owner in (each.base for each in _attributes(timeline, "parameters", "named_parameters")):
        is_settled = any(same_object(owner, each) for each in models) or is_a_rivals(owner, timeline, step)
        if (models or rivals) and not is_settled and not _is_only_clipped(owner, timeline):
            doubts["dismissed"] = f"`{source_of(owner)}` may not hold all the weights that this optimizer trains"
    backward = next((each for each in claim.effects if each.kind == "backward"), None)
    between = [each for each in timeline.between(backward, step) if not function_given(each.value)] if backward else []
    if any(timeline.escapes(each, between) for each in models):
        doubts["confirmed"] = "a function that is not run gets the model before the step, and may set its gradients"
    clip = claim.effects[0]
    if clip.kind == "clip" and step.is_scaled and any(not each.is_scaled for each in rivals):
        clipped = (each for given in clip.value.inputs[1:] for each in ingredients(given))
        if not any(same_object(each, model) for each in clipped for model in (*models, step.subject)):
            doubts["confirmed"] = "the clipped gradients may be those of another optimizer, which has no scaler"
    return doubts


def _is_only_clipped(owner: Value, timeline: Timeline) -> bool:
    return any(owner in ingredients(each.value) for each in timeline.of("clip"))


def _other_steps(timeline: Timeline, step: Effect) -> list[Effect]:
    return [each for each in timeline.of("step") if each.subject and not same_object(each.subject, step.subject)]


def is_a_rivals(model: Value, timeline: Timeline, step: Effect | None) -> bool:
    """Whether another optimizer is seen to train the model, and this one other models."""

    def trains(effect: Effect) -> list[bool]:
        return [same_object(each, model) for each in optimized_models(effect.subject)] if effect.subject else []

    if step is None or set(trains(step)) != {False}:
        return False
    return any(any(trains(each)) for each in _other_steps(timeline, step))


def _attributes(timeline: Timeline, *wanted: str) -> Iterator[Attribute]:
    for scope in dict.fromkeys(each.value.scope for each in timeline.effects):
        yield from (each for each in scope.values if isinstance(each, Attribute) and each.name in wanted)


def may_read_the_gradients(timeline: Timeline, step: Effect | None) -> bool:
    """Another optimizer, a logger, or a function that is handed the model."""
    if step is None:
        return False
    models = (each.subject for each in timeline.of("call") if any(feeds(each, one) for one in timeline.of("backward")))
    is_handed_on = any(
        timeline.escapes(each, timeline.of("call", within=next(iter(step.loops), None))) for each in models
    )
    return bool(is_handed_on or _other_steps(timeline, step) or any(_attributes(timeline, "grad")))
