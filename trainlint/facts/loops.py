"""The training loops that a file has a part in, and the places from which the project runs them."""

from __future__ import annotations

import builtins

from trainlint.facts.effects import BACKWARDS, CLIPS
from trainlint.facts.timelines import Timeline
from trainlint.graph.definitions import Class, Function, Import, Module, Part, scopes_of
from trainlint.graph.memory import indexed, remembered
from trainlint.graph.scope import Scope
from trainlint.index.uses import DEFINITION, LOOP
from trainlint.library import frameworks, layers, names, packages
from trainlint.library import operations as known
from trainlint.program.classes import lineage
from trainlint.program.entry_points import Start, is_entry_point, starts_of
from trainlint.program.instances import candidates
from trainlint.program.reach import Reach, Topic
from trainlint.source.words import words

_TRAINING = Topic(BACKWARDS | words("DistributedSampler unscale_ clip_grad_norm_"))
_NAMED_EFFECTS = BACKWARDS | CLIPS | words("zero_grad unscale_")
_BACKWARD_IN_TEXT = ".backward("
MAX_TIMELINES = 8
_PLAIN_METHODS = (
    frozenset(name for kind in (str, list, dict, set) for name in dir(kind))
    | layers.HOUSEKEEPING
    | {*known.OPERATIONS, *known.SYNONYMS}
)


@indexed
def anchors(module: Module) -> list[Part]:
    """The code of a file at which a finding about a loop can lie. In a script, it can lie anywhere."""
    if module.is_test:
        return []
    own = [part for part in module.parts if _is_anchor(part)]
    own = own or (list(module.statements) if is_entry_point(module) and LOOP in module.outline.words else [])
    is_training = any(map(_trains, own))
    return own if is_training or (own and module.project.is_imported_with(module, _BACKWARD_IN_TEXT, levels=2)) else []


def _is_anchor(part: Part) -> bool:
    uses = part.piece.uses
    if not (uses.calls or part.piece.name == frameworks.PER_BATCH_HOOK):
        return False
    if uses.calls_any(_NAMED_EFFECTS) or part.piece.name == frameworks.PER_BATCH_HOOK:
        return True
    if "DistributedSampler" in part.module.outline.words and _TRAINING.is_in(part):
        return True
    steps = any(site.positional + len(site.keywords) <= 1 and site.is_discarded for site in uses.calls.get("step", ()))
    evaluates = any(site.path != "eval" for site in uses.calls.get("eval", ())) or (
        LOOP in uses.words
        and (uses.mentions(["no_grad", "inference_mode"]) or names.EVALUATION.search(part.piece.name))
        and any(map(_may_run_a_model, (part, *_helpers_in_its_file(part))))
    )
    return bool(steps or evaluates) and part.piece.name not in ("forward", "__init__")


def _helpers_in_its_file(part: Part) -> list[Function]:
    called = (body.declared(name) for name in part.piece.uses.calls for body in (part.module, part.owner) if body)
    return [each for each in called if isinstance(each, Function)]


def _may_run_a_model(part: Part) -> bool:
    """Whether it uses the result of calling an object, or a method that is neither a tensor's nor a container's."""
    for name, sites in part.piece.uses.calls.items():
        for site in (each for each in sites if not each.is_discarded and (each.positional or each.keywords)):
            head = site.path.partition(".")[0]
            is_own_method = site.path == f"self.{name}" and part.owner and part.owner.declared(name)
            meant = part.module.declared(head)
            package = meant.dotted.partition(".")[0] if isinstance(meant, Import) else None
            is_a_helper = package is not None and package not in packages.KNOWN_PACKAGES and site.path.islower()
            is_a_function = (meant and not is_a_helper) or hasattr(builtins, head)
            is_plain = "." in site.path and (name.removesuffix("_") in _PLAIN_METHODS)
            if not (is_own_method or is_a_function or is_plain):
                return True
    return False


@remembered
def timelines_of(module: Module) -> list[Timeline]:
    """One for each outermost place from which the project runs this file's part of a training loop."""
    own = anchors(module)
    starts = _that_train(starts_of(own).nearest_first, own) if own else []
    found: list[Timeline] = []
    scripts = [start for start in starts if isinstance(start.code, Module)][:MAX_TIMELINES]
    for start in (*scripts, *(each for each in reversed(starts) if isinstance(each.code, Function))):
        code = start.code
        if isinstance(code, Function) and (
            _was_entered(start, found) or (len(found) > 3 * MAX_TIMELINES and code not in own)
        ):
            continue
        if not start.reach.parts.keys().isdisjoint(own):
            found.append(Timeline(start.scope))
    found = [each for each in found if not _lies_within_another(each, found)]
    nested = (scope for scope in scopes_of(filter(_defines_a_step, own)) if scope.function and scope.outer)
    return found + [
        Timeline(each) for each in nested if each.function and not any(one.entered(each.function) for one in found)
    ]


def _was_entered(start: Start, timelines: list[Timeline]) -> bool:
    """Under another class of `self`, an inherited method is another program."""
    return any(
        scope.function is start.code
        and (start.receiver is None or any(start.receiver in lineage(cls) for cls in _classes_of(scope)))
        for timeline in timelines
        for scope in timeline.scopes
    )


def _classes_of(scope: Scope) -> list[Class]:
    receiver = scope.function.receiver if scope.function else None
    found = [each.of for each in candidates(scope.bindings[receiver][0][1])] if receiver else []
    return found or ([scope.function.owner] if scope.function and scope.function.owner else [])


def _lies_within_another(timeline: Timeline, others: list[Timeline]) -> bool:
    function = timeline.scope.function
    later = others[others.index(timeline) + 1 :]
    return function is not None and _was_entered(Start(function, next(iter(_classes_of(timeline.scope)), None)), later)


def _that_train(starts: list[Start], own: list[Part]) -> list[Start]:
    """One search from all of them together rules most of them out."""
    starts = [
        each
        for each in starts
        if isinstance(each.code, Module) or each.code in own or _may_train((each.receiver or each.code).module)
    ]
    if not any(_may_train(each.code.module) or isinstance(each.code, Module) for each in starts) and not any(
        map(_trains, own)
    ):
        return []
    reach = Reach(
        [part for start in starts for part in start.parts], [each.receiver for each in starts if each.receiver]
    )
    hooks = (part for part in reach.parts if part.piece.name == frameworks.PER_BATCH_HOOK)
    training, own_callers = reach.leading_to(_TRAINING) | set(hooks), reach.above(own)
    return [each for each in starts if not (training.isdisjoint(each.parts) or own_callers.isdisjoint(each.parts))]


def _trains(part: Part) -> bool:
    return _TRAINING.is_in(part) or part.piece.name == frameworks.PER_BATCH_HOOK


def _may_train(module: Module) -> bool:
    return not module.outline.words.isdisjoint(_TRAINING.names) or module.project.is_imported_with(
        module, _BACKWARD_IN_TEXT, levels=0
    )


def _defines_a_step(part: Part) -> bool:
    return DEFINITION in part.piece.uses.words and part.piece.uses.calls_any(BACKWARDS)


@remembered
def timeline_from(function: Function) -> Timeline:
    """As if nothing called it."""
    return Timeline(function.scope)
