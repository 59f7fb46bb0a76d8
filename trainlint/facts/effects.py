"""The order of a training loop's effects: backward, clip, step, zero, train, eval, through helpers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise

from trainlint.facts.batches import loaders_behind
from trainlint.facts.consumers import is_foreign
from trainlint.facts.guards import conditions, excludes
from trainlint.facts.objects import role, same_object
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, AttributeStore, Call, Name, Operator, Region, Value, outermost, spelling
from trainlint.program.constants import constant
from trainlint.program.operations import operation_at
from trainlint.program.origin import api, called, follow, is_own_method, origin, resolve, target
from trainlint.program.run import Walk
from trainlint.program.triggers import Trigger

EFFECT_WORDS = re.compile(
    r"backward\(|\.step\(|zero_grad|\.(?:train|eval|update|unscale_|set_epoch)\(|clip_grad|no_grad|\.grad\b"
)
_BY_METHOD = {
    "zero_grad": "zero",
    "unscale_": "unscale",
    "unscale_gradients": "unscale",
    "eval": "eval",
    "set_epoch": "set_epoch",
}
_HARMLESS_METHODS = ("parameters", "named_parameters", "scale", "append", "format", "accumulate", "autocast", "no_grad")
_SHORT_HELPER_LINES = 30


@dataclass(eq=False)
class Effect:
    kind: str
    """backward, step, zero, clip, unscale, update, schedule, train, eval, set_epoch, or call for any other."""
    value: Value
    subject: Value | None
    """The loss, the optimizer, the model or the function that is called."""
    index: int
    through: Value | None = None
    """The scaler, the accelerator or the engine that does it."""

    @cached_property
    def loops(self) -> list[Value]:
        """By their heads, innermost first."""
        return [region.head for region in self.value.regions() if region.kind == "loop"]

    def excludes(self, other: Effect) -> bool:
        return excludes(self.value, other.value)

    def implied_by(self, other: Effect) -> bool:
        """Whether this one runs whenever the other does."""
        return conditions(self.value) <= conditions(other.value)

    @property
    def is_scaled(self) -> bool:
        return self.through is not None and role(self.through) == "scaler"

    def period(self) -> tuple[Region, Value] | None:
        """The branch and the `n`, where it runs under a test like `step % n == 0`."""
        for region in self.value.regions():
            if region.kind in ("if", "else") and (length := modulus(region.head)):
                return region, length
        return None


def modulus(condition: Value, depth: int = 0) -> Value | None:
    test = origin(condition)
    if not isinstance(test, Operator) or depth > 4:
        return None
    return (
        test.operands[1]
        if test.name == "mod"
        else next(filter(None, (modulus(each, depth + 1) for each in test.operands)), None)
    )


class Timeline(Walk):
    """The effects of one function or module body."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        super().__init__()

    def _start(self) -> Iterator[Value]:
        return self._walk(self.scope)

    def _started_by(self, call: Call) -> Iterator[Scope]:
        callee = call.function
        may_be_a_helper = (
            isinstance(callee, Name)
            or is_own_method(call)
            or (isinstance(callee, Attribute) and isinstance(callee.base, Name) and callee.base.name != "self")
        )
        found = target(call) if may_be_a_helper and call.scope.depth < 3 else None
        if found and found.function.name not in ("forward", "__init__"):
            text = found.function.piece.text
            is_short = text.count("\n") < _SHORT_HELPER_LINES and found.function.module is self.scope.module
            if (is_short or EFFECT_WORDS.search(text)) and self._admit(found.function) and (scope := follow(call)):
                self._followed.add(call)
                yield scope

    @cached_property
    def effects(self) -> list[Effect]:
        found = (_effect(step, index) for index, step in enumerate(self) if step not in self._followed)
        return list(filter(None, found))

    def of(self, *kinds: str, within: Value | None = None) -> list[Effect]:
        """The effects of those kinds; `within` the loop with that head."""
        return [each for each in self.effects if each.kind in kinds and (within is None or within in each.loops)]

    def reads_gradients(self, after: Effect | None = None, before: Effect | None = None) -> bool:
        """Whether a `.grad` is read between two effects, in a helper too."""
        first, last = (outermost(each.value, self.scope.depth).order if each else None for each in (after, before))
        stretch = islice(self, after.index if after else 0, before.index if before else None)
        helpers = (follow(call) for call in stretch if call in self._followed)
        values = chain(self.scope.values[first:last], *(scope.values for scope in helpers if scope))
        return any(isinstance(value, Attribute) and value.name == "grad" for value in values)

    def unseen_calls(self, after: Effect | None, before: Effect | None, within: Value | None = None) -> list[Effect]:
        """The calls between two effects that may do anything with the gradients. A subclass can override a method."""
        steps = islice(enumerate(self), after.index + 1 if after else 0, before.index if before else None)
        known = {each.value for each in self.effects if each.kind != "call"}
        calls = (
            Effect("call", step, None, index)
            for index, step in steps
            if isinstance(step, Call) and step not in known and (step not in self._followed or is_own_method(step))
        )
        return [
            each
            for each in calls
            if is_foreign(each.value)
            and spelling(each.value) not in _HARMLESS_METHODS
            and within in (None, *each.loops)
        ]

    def escapes(self, subject: Value | None, within: Value | None = None) -> bool:
        """Whether the object is handed to code that was not seen, which may do anything with it."""
        for effect in self.of("call", within=within):
            call = effect.value
            assert isinstance(call, Call)
            is_harmless = (api(call.function) or "").startswith(("builtins.", "torch.")) or "prepare" in spelling(call)
            passed = [part for argument in call.inputs[1:] for part in (argument, *_displayed(argument))]
            if not is_harmless and any(same_object(each, subject) for each in passed):
                found = target(call)
                if not found or EFFECT_WORDS.search(found.function.piece.text):
                    return True
        return False


def _displayed(value: Value) -> list[Value]:
    return list(getattr(resolve(value), "items", ())) if not isinstance(value, Attribute) else []


def _effect(step: Value, index: int) -> Effect | None:
    if isinstance(step, AttributeStore):
        return Effect("zero", step, None, index) if step.name == "grad" else None
    if not isinstance(step, Call):
        return None
    name = spelling(step) if isinstance(step.function, Name | Attribute) else ""
    receiver = step.function.base if isinstance(step.function, Attribute) else None
    if name in ("backward", "manual_backward") and receiver:
        return _backward(step, receiver, index)
    if name.startswith("clip_grad"):
        by_torch = (called(step) or "").startswith("torch.")
        return Effect("clip", step, None, index, None if by_torch else receiver or step.function)
    if name == "step" and receiver and (stepped := _step(step, receiver, index)):
        return stepped
    if name == "update" and receiver and role(receiver) == "scaler":
        return Effect("update", step, receiver, index)
    if name == "train" and receiver and len(step.inputs) <= 2:
        return Effect("eval" if constant(step.argument(0, "mode")) is False else "train", step, receiver, index)
    if name == "zero_" and receiver and "grad" in (spelling(receiver), spelling(getattr(receiver, "base", receiver))):
        return Effect("zero", step, None, index)
    if name in _BY_METHOD and receiver:
        return Effect(_BY_METHOD[name], step, receiver, index)
    return Effect("call", step, step.function, index)


def _backward(call: Call, receiver: Value, index: int) -> Effect:
    is_wrapper = call.arguments and not operation_at(origin(receiver)) and "loss" not in spelling(receiver).lower()
    if is_wrapper:
        return Effect("backward", call, call.arguments[0], index, receiver)
    scaled = resolve(receiver)
    if isinstance(scaled, Call) and isinstance(scaled.function, Attribute) and scaled.function.name == "scale":
        return Effect("backward", call, scaled.argument(0), index, scaled.function.base)
    return Effect("backward", call, receiver, index)


def _step(call: Call, receiver: Value, index: int) -> Effect | None:
    match role(receiver):
        case "scaler":
            return Effect("step", call, call.argument(0, "optimizer"), index, receiver)
        case "optimizer" if len(call.inputs) == 1:
            return Effect("step", call, receiver, index)
        case "scheduler" if len(call.inputs) == 1:
            return Effect("schedule", call, receiver, index)
    return None


TRAINING = Trigger(r"backward\((?<!def backward\()(?<!\wbackward\()|manual_backward\(", r"scaler\.step\(")
"""Where a timeline can hold a training step."""


def passes_over_loaders(timeline: Timeline) -> Iterator[tuple[Value, Call, Value]]:
    """Each loop over a DataLoader that lies in another loop: its head, the loader and the outer head."""
    for head, outer in dict.fromkeys(pair for effect in timeline.effects for pair in pairwise(effect.loops)):
        yield from ((head, loader, outer) for loader in loaders_behind(head))
