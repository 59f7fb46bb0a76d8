"""The order of a training loop's effects, through any depth of calls and files."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice

from trainlint.facts.consumers import is_foreign
from trainlint.facts.effects import BACKWARDS, EFFECTS, Effect, effect_of, is_per_batch_hook
from trainlint.facts.identities import holders, is_given, is_new_in, same_object
from trainlint.facts.libraries import built_by, receiver_of
from trainlint.facts.roles import role
from trainlint.graph.definitions import Function
from trainlint.graph.scope import Scope
from trainlint.graph.values import Attribute, Call, Name, Parameter, Value, outermost, spelling
from trainlint.library import names, packages
from trainlint.program.calls import is_own_method, target, targets
from trainlint.program.classes import library_bases
from trainlint.program.instances import candidates, classes_built, objects
from trainlint.program.naming import is_named
from trainlint.program.operations import operation_at
from trainlint.program.origins import called, item_of, present, resolve
from trainlint.program.reach import Topic
from trainlint.program.walks import Walk
from trainlint.source.words import words

_HARMLESS_METHODS = words("parameters named_parameters scale append format accumulate autocast no_grad")
_OPTIMIZER_METHODS = words("state_dict load_state_dict add_param_group")
_CLEARING = Topic(words("zero_grad grad"))


class Timeline(Walk):
    """The effects of one function or script."""

    def __init__(self, scope: Scope, also: Topic | None = None) -> None:
        """It also goes through the code that leads to that topic."""
        super().__init__([scope], EFFECTS.joined(also) if also else EFFECTS)
        self._has_trained = False
        self._widened: dict[Topic, Timeline] = {}
        self._selections: dict[tuple[tuple[str, ...], Value | None], list[Effect]] = {}

    def widened(self, topic: Topic) -> Timeline:
        """The same run, with the code that leads to the topic."""
        if topic not in self._widened:
            is_covered = self.reach.leading_to(topic) <= self._leading
            self._widened[topic] = self if is_covered else Timeline(self.scope, topic)
        return self._widened[topic]

    def _through(self, call: Call) -> Iterator[Value]:
        self._has_trained |= spelling(call) in BACKWARDS
        return super()._through(call)

    def _wants(self, call: Call, function: Function) -> bool:
        """An optimizer's own arithmetic is its business."""
        bases = library_bases(function.owner) if function.owner and function.name == "step" else ()
        if any(each.startswith("torch.optim.") and "lr_scheduler" not in each for each in bases):
            return function in self.reach.leading_to(_CLEARING)
        return super()._wants(call, function)

    def wants_objects(self, call: Call) -> bool:
        """Forward passes lie beside the backward pass, in a loop, or after training. Most code is set-up."""
        function = call.scope.function
        is_beside = function is not None and (function.piece.uses.calls_any(BACKWARDS) or is_per_batch_hook(self.scope))
        is_looped = any(region.kind == "loop" for region in call.regions())
        return self._has_trained or is_beside or is_looped or super().wants_objects(call)

    @cached_property
    def effects(self) -> list[Effect]:
        found: list[Effect] = []
        inside_optimizers: set[Value] = set()
        for index, step in enumerate(self):
            effect = effect_of(step, step in self.followed)
            # What an optimizer does within its own methods is its business, unless it clears the gradients.
            if effect and (effect.kind == "zero" or inside_optimizers.isdisjoint(step.call_chain())):
                effect.index = index
                found.append(effect)
                inside_optimizers.update([step] if effect.kind in ("step", "zero", "train", "eval") else ())
        if is_per_batch_hook(self.scope) and not any(each.kind == "backward" for each in found):
            losses = (item_of(each, each, "loss") or each for each in self.scope.returns)
            found += [Effect("backward", loss, loss, len(self._steps)) for loss in losses if present(loss)]
        _tell_roles_by_use(found)
        return found

    def of(self, *kinds: str, within: Value | None = None) -> list[Effect]:
        """The effects of those kinds; `within` the loop with that head."""
        if (kinds, within) not in self._selections:
            chosen = (each for each in self.effects if each.kind in kinds)
            self._selections[kinds, within] = [each for each in chosen if within is None or within in each.loops]
        return self._selections[kinds, within]

    @cached_property
    def training_loops(self) -> frozenset[Value]:
        """The heads of the loops around a backward pass."""
        return frozenset(loop for each in self.of("backward") for loop in each.loops)

    def between(self, first: Effect, second: Effect, loop: Value | None = None) -> list[Effect]:
        """What runs from one effect to the next turn of the other, around the loop if need be."""
        if first.index < second.index:
            return [each for each in self.effects if first.index < each.index < second.index]
        return [each for each in self.effects if loop in each.loops and not second.index <= each.index <= first.index]

    def training_loop(self, step: Effect) -> tuple[Value | None, list[Effect]]:
        """The innermost loop in which the same optimizer steps after backward passes, with those passes."""
        for loop in step.loops:
            passes = [each for each in self.of("backward", within=loop) if not each.excludes(step)]
            if passes and step.subject and not self.renews(step.subject, loop) and not step.leaves(loop):
                return loop, passes
        return None, []

    def accumulation(self, backward: Effect, step: Effect) -> Value | None:
        """The `n`, where the pass runs on each turn and nothing steps but on every nth."""
        period = step.period() if not backward.period() and self.step_after(backward) is step else None
        others = filter(None, (each.period() for each in self.of("step")))
        takes_turns = period and any(
            each[0].head is period[0].head and each[0].kind != period[0].kind for each in others
        )
        return period[1] if period and not takes_turns else None

    def micro_batches(self, backward: Effect, step: Effect) -> Value | None:
        """How many backward passes add up to one step, by a test of the turn or by a loop of their own."""
        if not backward.loops:
            return None
        if backward.loops[0] in step.loops:
            return self.accumulation(backward, step)
        # A loop that sums over the steps of an episode or the parts of a loss looks the same, so only a name can tell.
        head = backward.loops[0]
        count = head.argument(0) if isinstance(head, Call) and called(head) == "builtins.range" else None
        return count if count and is_named(count, names.ACCUMULATION) else None

    def renews(self, subject: Value, loop: Value) -> bool:
        """Whether each turn of the loop has another object, or gives the field that holds it another."""
        source = subject
        while isinstance(source, Name | Parameter) and (
            inner := getattr(source, "target", None) or getattr(source, "argument", None)
        ):
            source = inner
        if is_new_in(subject, loop) or not isinstance(source, Attribute):
            return is_new_in(subject, loop)
        storing = self.reach.above(
            part for part in self.reach.parts if source.name in part.piece.uses.stores and part.piece.name != "__init__"
        )
        names_storing = {part.piece.name for part in storing}
        calls = (each.value for each in self.of("call", within=loop) if spelling(each.value) in names_storing)
        return any(each.function in storing for call in calls for each in targets(call))

    def step_after(self, backward: Effect) -> Effect | None:
        """The first that can apply this pass's gradients."""
        return next(
            (each for each in self.of("step") if each.index > backward.index and not each.excludes(backward)), None
        )

    def reads_gradients(self, after: Effect | None = None, before: Effect | None = None) -> bool:
        """Whether a `.grad` is read between two effects, in a helper too."""
        first, last = (outermost(each.value, self.scope.depth).order if each else None for each in (after, before))
        stretch = islice(self, after.index if after else 0, before.index if before else None)
        inner = (scope.values for call in stretch for scope in self.followed.get(call, ()))
        values = chain(self.scope.values[first:last], *inner)
        return any(isinstance(value, Attribute) and value.name == "grad" for value in values)

    def unseen_calls(self, after: Effect | None, before: Effect | None, within: Value | None = None) -> list[Effect]:
        """The calls between two effects that may do anything with the gradients. A subclass can override a method."""
        first, last = after.index if after else -1, before.index if before else sys.maxsize
        calls = (each for each in self.of("call", within=within) if first < each.index < last)
        return [
            each
            for each in calls
            if isinstance(call := each.value, Call)
            and is_foreign(call)
            and spelling(call) not in _HARMLESS_METHODS
            and (is_own_method(call) or not (call in self.followed or _is_plain_helper(call)))
        ]

    def escapes(self, subject: Value | None, among: Iterable[Effect] | None = None) -> bool:
        """Whether the object, or what holds it, reaches code that can be neither read nor looked up in the tables."""
        if subject is None:
            return False
        owners = [each for each in holders(subject) if candidates(each)]
        for call in (each.value for each in (self.effects if among is None else among) if each.kind == "call"):
            assert isinstance(call, Call)
            receiver = call.function.base if isinstance(call.function, Attribute) else None
            is_handed = any(is_given(each, call) for each in (subject, *owners))
            is_asked = any(same_object(receiver, each) for each in owners) and _is_inherited(call)
            if role(subject) == "optimizer" and spelling(call) not in _OPTIMIZER_METHODS:
                is_asked |= same_object(receiver, subject)
            if (is_handed or is_asked) and (call in self.cut_short or is_unknown_call(call)):
                return True
        return False


def _tell_roles_by_use(effects: list[Effect]) -> None:
    """What scales a loss is a scaler. What steps after a backward pass is an optimizer, unless another surely is."""
    scalers = [each.through for each in effects if each.kind == "backward" and each.is_scaled]
    engines = [each.through for each in effects if each.kind == "backward" and not each.is_scaled]
    cleared = [each.subject for each in effects if each.kind == "zero"]
    has_gradients = False
    for effect in effects:
        call = effect.value
        receiver = receiver_of(call, "step", "update") if isinstance(call, Call) else None
        if effect.kind == "call" and isinstance(call, Call) and any(same_object(receiver, each) for each in scalers):
            effect.kind = spelling(call)
            effect.subject, effect.through = (call.argument(0), receiver) if effect.kind == "step" else (receiver, None)
            effect.is_scaled = effect.kind == "step"
        elif effect.kind == "step" and receiver and role(receiver) is None:
            is_cleared = any(same_object(receiver, each) for each in cleared)
            has_rival = any(
                each.kind == "step" and each.subject and role(each.subject) == "optimizer" for each in effects
            )
            if any(same_object(receiver, each) for each in engines) or not (
                is_cleared or (has_gradients and not has_rival)
            ):
                effect.kind, effect.subject = "call", call.inputs[0]
        has_gradients = effect.kind == "backward" or (has_gradients and effect.kind != "step")


def _is_plain_helper(call: Call) -> bool:
    """A function that the walk left out, as the index shows that it cannot touch the gradients."""
    found = target(call)
    return (
        found is not None and found.receiver is None and not found.function.piece.uses.calls.keys() - {"print", "len"}
    )


def _is_inherited(call: Call) -> bool:
    """Whether it is a method that the object's class has from a base that the tables do not know."""
    assert isinstance(call.function, Attribute)
    bases = (base for each in candidates(call.function.base) for base in library_bases(each.of))
    return resolve(call.function) is call.function and any(
        each.partition(".")[0] not in packages.KNOWN_PACKAGES for each in bases
    )


def is_unknown_call(call: Call) -> bool:
    """Whether what it runs can be neither read nor looked up in the tables."""
    if operation_at(call) or targets(call) or classes_built(call) or spelling(call) in packages.PREPARING_METHODS:
        return False
    makers = [built_by(each) for each in objects(call.function.base)] if isinstance(call.function, Attribute) else []
    found = {each.partition(".")[0] for each in ([called(call) or ""] if called(call) or not makers else makers)}
    return not all(each in packages.INERT_PACKAGES - {"timm"} or each in sys.stdlib_module_names for each in found)
