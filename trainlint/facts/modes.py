"""Train and eval mode: which forward passes need which, and what dropout makes of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from trainlint.facts.effects import Effect, Timeline
from trainlint.facts.gradients import records_gradients
from trainlint.facts.guards import ingredients
from trainlint.facts.objects import optimized_models, same_object
from trainlint.graph.project import query
from trainlint.graph.values import Choice, Value, spelling
from trainlint.program.origin import called, instance, lineage, objects, origin

_MODE_DEPENDENT = re.compile(r"[dD]rop|BatchNorm|batch_norm|Transformer|models\.|pretrained")
_PLAIN_LAYERS = re.compile(
    r"torch\.nn\.(?:Linear|Conv\w+|ReLU|Tanh|Sigmoid|GELU|Flatten|Embedding|\w*Pool\w+|Sequential)"
)


def forwards(timeline: Timeline, model: Value | None, with_gradients: bool) -> Iterator[Effect]:
    for effect in timeline.of("call"):
        if same_object(effect.subject, model) and records_gradients(effect.value) == with_gradients:
            yield effect


def between(timeline: Timeline, first: Effect, second: Effect, loop: Value) -> list[Effect]:
    """What runs from one effect to the next turn of the other, around the loop if need be."""
    inside = [each for each in timeline.effects if loop in each.loops]
    if first.index < second.index:
        return [each for each in inside if first.index < each.index < second.index]
    return [each for each in inside if not second.index <= each.index <= first.index]


def mode_matters(model: Value) -> bool:
    """False where the model is seen to have neither dropout nor batch normalisation."""
    if owner := instance(model):
        classes = lineage(owner.of)
        return any(
            _MODE_DEPENDENT.search(cls.module.document.text) or "__init__(self, model" in cls.piece.text
            for cls in classes
        )
    layers = [
        part
        for built in objects(model)
        for part in (built, *map(origin, built.inputs[1:]))
        if part is built or called(part)
    ]
    return not all(_PLAIN_LAYERS.fullmatch(called(layer) or "") for layer in layers)


def depends_on_mode(value: Value) -> bool:
    """Whether a test of `training` picks the value, or lies around it."""
    parts = list(ingredients(value))
    heads = [region.head for region in value.regions() if region.kind != "loop"]
    heads += [region.head for part in parts if isinstance(part, Choice) for _, region in part.options if region]
    tested = (each for head in heads for each in ingredients(head, limit=20))
    return any(re.search(r"train|deterministic", spelling(part)) for part in (*parts, *tested))


def is_trained(timeline: Timeline, model: Value) -> bool:
    optimized = (each for step in timeline.of("step") if step.subject for each in optimized_models(step.subject))
    return any(same_object(model, each.subject) for each in timeline.of("train")) or any(
        same_object(model, each) for each in optimized
    )


def feeds(forward: Effect, backward: Effect) -> bool:
    return backward.subject is not None and forward.value in _behind(backward.subject)


@query(unknown=lambda _: frozenset())
def _behind(loss: Value) -> frozenset[Value]:
    return frozenset(ingredients(loss, limit=150))
