"""The calls and assignments that code makes, in order, through any depth of helpers and files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from trainlint.graph.definitions import Function, Part
from trainlint.graph.memory import query
from trainlint.graph.scope import Scope
from trainlint.graph.values import (
    Attribute,
    AttributeStore,
    Call,
    Choice,
    Defined,
    Items,
    Name,
    Operator,
    Region,
    Value,
    spelling,
)
from trainlint.library import frameworks, packages
from trainlint.program.calls import MAX_CALL_DEPTH, MAX_TARGETS, Target, follow_into, targets
from trainlint.program.classes import method_of
from trainlint.program.constants import may_enter
from trainlint.program.instances import candidates, classes_built, wrapped
from trainlint.program.origins import resolve
from trainlint.program.reach import Reach, Topic, reach_around

MAX_FUNCTIONS = 400
MAX_VISITS = 8


class Walk:
    """Iterating gives the steps. They are found lazily, and only in code that can lead to the topic."""

    def __init__(
        self, scopes: Sequence[Scope], topic: Topic, with_hooks: bool = False, reach: Reach | None = None
    ) -> None:
        self.scope = scopes[-1]
        self.reach = reach or reach_around(self.scope)
        self._topic = topic
        self._leading = self.reach.leading_to(topic)
        self._reachable: dict[Region | None, bool] = {None: True}
        self._with_hooks = with_hooks
        self._visits: Counter[Hashable] = Counter(key_of(each.function) for each in scopes if each.function)
        self._modules = {each.module for each in scopes if not each.function}
        self.followed: dict[Value, list[Scope]] = {}
        self.cut_short: set[Value] = set()
        """The calls that lead to the topic and lie beyond the limits."""
        self._steps: list[Value] = []
        self._scopes: list[Scope] = []
        self._remaining = (step for scope in scopes for step in self._walk(scope))

    def __iter__(self) -> Iterator[Value]:
        index = 0
        while True:
            if index == len(self._steps):
                if (step := next(self._remaining, None)) is None:
                    return
                self._steps.append(step)
            yield self._steps[index]
            index += 1

    def calls(self) -> Iterator[Call]:
        return (step for step in self if type(step) is Call)

    def constructions(self) -> Iterator[Call]:
        """The calls that are spelled like a class. Finding out what any other runs may cost a constructor."""
        return (call for call in self.calls() if spelling(call)[:1].isupper())

    def entered(self, part: Part) -> bool:
        return (
            bool(self.scopes) and key_of(part) in self._visits
            if isinstance(part, Function)
            else part.module in self._modules
        )

    @property
    def scopes(self) -> list[Scope]:
        """All that it goes through."""
        self._steps.extend(self._remaining)
        return self._scopes

    def may_hide(self, *names: str) -> bool:
        """Whether code that may run calls one of them where the walk did not get to, as in a hook or a decorator."""
        distinctive = [name for name in names if "_" in name]
        is_passed = any(
            name in each.piece.uses.attributes and name not in each.piece.uses.calls
            for name in distinctive
            for each in self.reach.parts
        )
        return is_passed or not all(map(self.entered, self.reach.calling(*names)))

    def _walk(self, scope: Scope) -> Iterator[Value]:
        self._scopes.append(scope)
        for value in scope.values:
            if type(value) is Call:
                yield from self._through(value)
            elif type(value) is AttributeStore or (type(value) is Operator and value.name == "setitem"):
                if not self._is_dead(value):
                    yield value

    def _is_dead(self, step: Value) -> bool:
        """Deciding a branch may cost a constructor, so it is done only for the steps that are about the topic."""
        name = step.name if isinstance(step, AttributeStore) else spelling(step)
        return (name in self._topic.names or name in self._topic.words) and not self._can_enter(step.place.region)

    def _can_enter(self, region: Region | None) -> bool:
        if region and region not in self._reachable:
            self._reachable[region] = self._can_enter(region.outer) and may_enter(region, None)
        return self._reachable[region]

    def _through(self, call: Call) -> Iterator[Value]:
        found = targets(call) if self._may_lead(call) else []
        if self._is_dead(call) or (
            any(self._wants(call, each.function) for each in found) and not self._can_enter(call.place.region)
        ):
            return
        for scope in () if found else self._callbacks(call):
            yield from self._walk(scope)
        scopes = list(filter(None, (self._enter(call, each) for each in found[:MAX_TARGETS])))
        if scopes:
            self.followed[call] = scopes
        yield call
        for scope in chain(scopes, self._hooks(call)):
            yield from self._walk(scope)

    @cached_property
    def _leading_names(self) -> set[str]:
        return self._names_of(self._leading)

    @cached_property
    def _object_names(self) -> set[str]:
        return self._names_of(self.reach.calling_objects)

    def _names_of(self, parts: set[Part]) -> set[str]:
        owners = {part.owner for part in parts if part.owner}
        classes = (cls for owner in owners for cls in (owner, *self.reach.heirs(owner)))
        return {part.piece.name for part in parts} | {cls.name for cls in classes}

    def _may_lead(self, call: Call) -> bool:
        """Finding out what a call runs may cost a constructor or a factory, so the index is asked first."""
        callee = call.function
        if not isinstance(callee, Attribute):
            return not isinstance(resolve(callee), Call) or self._objects_may_lead
        if callee.name in self._leading_names or (callee.name in self._object_names and self.wants_objects(call)):
            return True
        return spelling(callee.base) == "self" and self._objects_may_lead

    @cached_property
    def _objects_may_lead(self) -> bool:
        return not self._leading_names.isdisjoint(("__call__", "forward"))

    def wants_objects(self, call: Call) -> bool:
        """Whether to enter code that only calls objects: where it is given one that has to do with the topic."""
        receiver = resolve(call.function.base) if isinstance(call.function, Attribute) else None
        given = [*call.inputs[1:], *(receiver.inputs[1:] if isinstance(receiver, Call) else ())]
        return any(self._is_about_the_topic(resolve(each)) for each in given if not isinstance(each, Attribute))

    def _is_about_the_topic(self, value: Value, seen: tuple[Value, ...] = ()) -> bool:
        if value in seen:  # An object that a loop changes in place leads back to itself.
            return False
        if isinstance(value, Defined):
            return value.definition.name in self._leading_names
        if isinstance(value, Choice):
            options = (each for each in map(resolve, value.inputs) if not isinstance(each, Choice))
            return any(self._is_about_the_topic(each, (*seen, value)) for each in options)
        if isinstance(value, Call) and (inner := wrapped(value)):
            return self._is_about_the_topic(resolve(inner), (*seen, value))
        return isinstance(value, Call) and (
            spelling(value) in self._topic.names or spelling(value) in self._leading_names
        )

    def _leads(self, function: Function) -> bool:
        return function.outer is not None or function in self._leading

    def _wants(self, call: Call, function: Function) -> bool:
        return self._leads(function) or (function in self.reach.calling_objects and self.wants_objects(call))

    def _admit(self, function: Function) -> bool:
        is_within = self._visits.get(key_of(function), 0) < MAX_VISITS and len(self._visits) < MAX_FUNCTIONS
        self._visits.update([key_of(function)] if is_within else ())
        return is_within

    def _enter(self, call: Call, found: Target) -> Scope | None:
        if not self._wants(call, found.function):
            return None
        scope = follow_into(call, found) if self._admit(found.function) else None
        self.cut_short.update(() if scope else [call])
        return scope

    def _hooks(self, call: Call) -> Iterator[Scope]:
        """What a framework would call on the object that is built here."""
        for owner in (
            candidates(call)[:MAX_TARGETS] if self._with_hooks and self._may_lead(call) and classes_built(call) else ()
        ):
            for hook in filter(None, (method_of(owner.of, name) for name in frameworks.HOOKS)):
                if hook.receiver and self._leads(hook) and key_of(hook) not in self._visits and self._admit(hook):
                    yield _called_later(call, hook, owner.value)

    def _callbacks(self, call: Call) -> Iterator[Scope]:
        """`mp.spawn(worker)`, `fire.Fire(main)`, a closure. What a loader runs in its workers is not the run's own."""
        if spelling(call).endswith("Loader"):
            return
        for argument in (each for each in call.inputs[1:] if each is not call.keywords.get("worker_init_fn")):
            passed = resolve(argument) if isinstance(argument, Name | Defined) else None
            if isinstance(passed, Defined) and isinstance(function := passed.definition, Function):
                if self._leads(function) and call.scope.depth < MAX_CALL_DEPTH and self._admit(function):
                    yield _called_later(call, function, None)


def key_of(function: Function) -> Hashable:
    """A nested function is made anew each time that the code around it is followed."""
    return function.node if function.outer else function


@query(unknown=lambda call: call.scope)
def _called_later(call: Value, function: Function, receiver: Value | None) -> Scope:
    """One scope for all walks, so that their steps can be compared."""
    assert isinstance(call, Call)
    listed = resolve(call.keywords["args"]) if "args" in call.keywords else None
    positional = [receiver] if receiver else listed.items if isinstance(listed, Items) else []
    is_given_its_rank = spelling(call) in packages.SPAWNERS
    return function.scope_with(dict(zip(function.parameters[is_given_its_rank:], positional, strict=False)), call)
