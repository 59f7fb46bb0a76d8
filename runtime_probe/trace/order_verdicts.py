"""Judges claims about the order of a loop's actions by the order in which the run took them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from trainlint.api import Effect, Span, claims, span_of

from .agent.messages import Action
from .evidence import Evidence, Judgement

MIN_STEPS = 2


def order(claim: claims.LoopDeparts, evidence: Evidence) -> Judgement | None:
    """None for a claim that the order cannot settle."""
    actions = _actions_at(claim.effects, evidence)
    match claim.aspect, [each.kind for each in claim.effects]:
        case "gradients", ["backward", "zero", "step"]:
            found = _loses_gradients(actions)
        case "gradients", ["zero", "backward"]:
            found = _never_steps(actions, evidence)
        case "gradients", ["clip", "backward", "step"]:
            found = _clips_idly(actions)
        case "gradients", ["backward", "clip", "step"]:
            found = _clips_early(actions)
        case "rate", ["schedule", "step"]:
            found = _schedules_first(actions)
        case "average", ["backward", "step"]:
            found = _sums_passes(actions)
        case _:
            return None
    return found or Judgement("inconclusive", "the first steps did not run these lines often enough to tell")


def drops_in_eval(span: Span, evidence: Evidence) -> Judgement:
    for action in _actions(evidence):
        if action["kind"] == "drop in eval" and evidence.is_at(action["stack"], [span]):
            return Judgement("confirmed", f"it dropped values in eval mode, before step {action['step']} ended")
    if not evidence.sites([span]):
        return evidence.unreached()
    return Judgement("inconclusive", "reached, and has not dropped values in eval mode yet")


def _loses_gradients(actions: list[Action]) -> Judgement | None:
    for one, following in pairwise(actions):
        if one["kind"] == "backward" and not following["has_gradients"]:
            return Judgement(
                "confirmed", f"in step {one['step']}, a pass's gradients were gone before a step used them"
            )
    return _dismissed(actions, "the gradients of every pass reached the step")


def _never_steps(actions: list[Action], evidence: Evidence) -> Judgement | None:
    if evidence.recording.steps or len(actions) <= MIN_STEPS:
        return None
    return Judgement("confirmed", f"{len(actions)} backward passes ran, and no optimizer stepped")


def _clips_idly(actions: list[Action]) -> Judgement | None:
    """A clip that meets no gradient runs no operator, and cannot be told from one that is switched off."""
    kinds = [each["kind"] for each in actions]
    if ("backward", "clip") in pairwise(kinds):
        return _dismissed(actions, "it clipped between the backward pass and the step")
    if "clip" in kinds and kinds.count("step") >= MIN_STEPS:
        return Judgement("confirmed", "it clipped only gradients that a step had already applied")
    return None


def _clips_early(actions: list[Action]) -> Judgement | None:
    for one, following in pairwise(actions):
        if (one["kind"], following["kind"]) == ("clip", "backward") and following["has_gradients"]:
            return Judgement("confirmed", f"in step {one['step']}, a backward pass added to clipped gradients")
    return _dismissed(actions, "no backward pass added to clipped gradients")


def _schedules_first(actions: list[Action]) -> Judgement | None:
    if not actions or actions[0]["step"] != 1:
        return None
    if actions[0]["kind"] == "schedule":
        return Judgement("confirmed", "the scheduler advanced before the optimizer's first step")
    return Judgement("dismissed", "the optimizer stepped before the scheduler advanced")


def _sums_passes(actions: list[Action]) -> Judgement | None:
    passes = 0
    for action in actions:
        if action["kind"] == "backward":
            passes = passes + 1 if action["has_gradients"] else 1
        elif passes > 1:
            return Judgement("confirmed", f"step {action['step']} applied the sum of {passes} backward passes")
        else:
            passes = 0
    return _dismissed(actions, "each step applied a single backward pass")


def _dismissed(actions: list[Action], reason: str) -> Judgement | None:
    kinds = [each["kind"] for each in actions]
    return Judgement("dismissed", reason) if min(kinds.count("backward"), kinds.count("step")) >= MIN_STEPS else None


def _actions_at(effects: Sequence[Effect], evidence: Evidence) -> list[Action]:
    """Those of other models and optimizers run at other lines."""
    places = [(each.kind, span_of(each.value)) for each in effects]
    return [
        action
        for action in _actions(evidence)
        if evidence.is_at(action["stack"], [span for kind, span in places if kind == action["kind"]])
    ]


def _actions(evidence: Evidence) -> list[Action]:
    """Ranks run the same loop, so the first one speaks for all."""
    return next((each["checks"]["order"]["actions"] for each in evidence.recording.trainers.values()), [])
