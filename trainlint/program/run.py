"""The calls and assignments that a script makes, in order, through its helpers and other files."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

from trainlint.graph.definitions import Function, Module
from trainlint.graph.project import query
from trainlint.graph.scope import Scope
from trainlint.graph.values import (
    Attribute,
    AttributeStore,
    Call,
    Defined,
    Imported,
    Name,
    Operator,
    Value,
    is_discarded,
    spelling,
)
from trainlint.library.libraries import HOOKS, INERT_PACKAGES
from trainlint.program.constants import reachable
from trainlint.program.origin import Target, api, callee_class, class_member, follow, resolve, target
from trainlint.program.relevance import leads_to

MAX_SCOPES = 400
MAX_VISITS = 6

_BORING = sys.stdlib_module_names | {""}
_MAIN_GUARD = re.compile(r"""if\W+(?:__name__\W+__main__|__main__\W+__name__)""")
_DRIVES_TRAINING = re.compile(r"\.(?:backward|fit|train)\(|\bfor\b.+\bin\b.*(?:loader|Loader|_dl\b|\bdl\b)")
_SETS_UP_A_RUN = re.compile(r"seed|determinis")


def is_entry_point(module: Module) -> bool:
    if module.document.is_notebook:
        return True
    if module.is_test:
        return False
    functions = {piece.names[0] for piece in module.pieces if piece.kind == "def" and piece.names}
    running = [piece for piece in module.pieces if piece.kind in ("code", "call", "assignment")]
    has_loader = any("DataLoader(" in piece.text for piece in running)
    return any(
        _MAIN_GUARD.match(piece.text)
        or (piece.kind == "call" and piece.text.partition("(")[0] in functions)
        or (has_loader and piece.text.startswith(("for ", "while ")))
        or (not re.search(r"^\s+(?:def|class) ", piece.text, re.MULTILINE) and _DRIVES_TRAINING.search(piece.text))
        for piece in running
    )


class Walk(ABC):
    """Iterating gives the steps. They are found lazily, so a rule that stops early saves the rest."""

    def __init__(self) -> None:
        self._visits: Counter[Function] = Counter()
        self._followed: set[Value] = set()
        self._steps: list[Value] = []
        self._remaining = self._start()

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

    @abstractmethod
    def _start(self) -> Iterator[Value]: ...

    @abstractmethod
    def _started_by(self, call: Call) -> Iterator[Scope]:
        """The bodies to walk through for a call."""

    def _walk(self, scope: Scope) -> Iterator[Value]:
        for value in scope.values:
            is_store = type(value) is AttributeStore or (type(value) is Operator and value.name == "setitem")
            if (is_store or type(value) is Call) and reachable(value):
                started = list(self._started_by(value)) if isinstance(value, Call) else []
                yield value
                for inner in started:
                    yield from self._walk(inner)

    def _admit(self, function: Function) -> bool:
        self._visits[function] += 1
        return self._visits[function] <= MAX_VISITS and len(self._visits) <= MAX_SCOPES


class Run:
    """A script from its start. Each question names its words, and only code that leads to them is read."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._walks: dict[re.Pattern[str], _ScriptWalk] = {}

    def steps(self, about: re.Pattern[str]) -> _ScriptWalk:
        if about not in self._walks:
            self._walks[about] = _ScriptWalk(self.module, about)
        return self._walks[about]

    def calls(self, about: re.Pattern[str]) -> Iterator[Call]:
        return self.steps(about).calls()

    def start_of_work(self) -> Value | None:
        """The script's first call beyond the standard library, where a statement before it would run once."""
        for call in self.module.scope.values:
            if isinstance(call, Call) and (target(call) or callee_class(call) or _package(call) not in _BORING):
                return call if runs_once(call) else None
        return None

    def may_hide(self, words: re.Pattern[str], whatever_the_name: bool = False) -> bool:
        """Whether a call that the analysis cannot see into might do what the words suggest.

        With `whatever_the_name`, so might any foreign function that is called for its effect alone.
        """
        walk = self.steps(words)
        return any(walk.may_hide(call, words, whatever_the_name) for call in walk.calls())


class _ScriptWalk(Walk):
    """With the hooks and callbacks that a framework would call."""

    def __init__(self, module: Module, about: re.Pattern[str]) -> None:
        self.module = module
        self._about = about
        super().__init__()

    def _admit(self, function: Function) -> bool:
        return leads_to(function, self._about) and super()._admit(function)

    def may_hide(self, call: Call, words: re.Pattern[str], whatever_the_name: bool) -> bool:
        if found := self._target(call):
            return call not in self._followed and words.search(found.function.piece.text) is not None
        callee = resolve(call.function)
        package = _package(call)
        if package in INERT_PACKAGES or package in sys.stdlib_module_names or callee_class(call):
            return False
        if isinstance(callee, Attribute) and isinstance(base := resolve(callee.base), Call):
            if _package(base) in INERT_PACKAGES:
                return False
        for_effect = isinstance(callee, Imported | Name) and is_discarded(call)
        return (for_effect and whatever_the_name) or any(map(words.search, [spelling(call), *call.keywords]))

    def _start(self) -> Iterator[Value]:
        for module in _imported_set_up(self.module) if self._about.search("manual_seed deterministic") else ():
            yield from self._walk(module.scope)
        yield from self._walk(self.module.scope)

    def _started_by(self, call: Call) -> Iterator[Scope]:
        if found := self._target(call):
            if self._admit(found.function) and (scope := follow(call)):
                self._followed.add(call)
                yield scope
        else:
            yield from self._callbacks(call)
        if spelling(call)[:1].isupper() and (cls := callee_class(call)):
            for hook in (class_member(cls, name) for name in HOOKS):
                if isinstance(hook, Function) and hook.receiver and not self._visits[hook] and self._admit(hook):
                    yield _called_later(call, hook, True)

    def _target(self, call: Call) -> Target | None:
        """Finding out what `a.b.c()` runs costs a constructor, and is worth it only for some names."""
        callee = call.function
        is_deep = isinstance(callee, Attribute) and not isinstance(callee.base, Name | Call)
        return (
            None if is_deep and not re.search(r"train|fit|run|setup|load|seed|main", spelling(call)) else target(call)
        )

    def _callbacks(self, call: Call) -> Iterator[Scope]:
        """`mp.spawn(worker)`, `fire.Fire(main)`. What a loader runs in its workers is not the run's own."""
        if "DataLoader" in spelling(call):
            return
        for argument in (each for each in call.inputs[1:] if each is not call.keywords.get("worker_init_fn")):
            passed = resolve(argument) if isinstance(argument, Name | Defined) else None
            if isinstance(passed, Defined) and isinstance(function := passed.definition, Function):
                if not self._visits[function] and self._admit(function):
                    yield _called_later(call, function, False)


@query(unknown=lambda call: call.scope)
def _called_later(call: Value, function: Function, is_method: bool) -> Scope:
    """One scope for all walks, so that their steps can be compared."""
    assert isinstance(call, Call)
    return function.scope_with({function.receiver or "": call} if is_method else {}, call)


def runs_once(step: Value) -> bool:
    """Whether no loop and no condition, other than the test of `__name__`, lies around it."""
    heads = (region.head for region in step.regions() if region.kind != "with")
    return all("__name__" in map(spelling, head.inputs) for head in heads)


def _package(call: Call) -> str:
    return (api(call.function) or "").partition(".")[0]


def _imported_set_up(script: Module) -> Iterator[Module]:
    """The project's modules that set something up as they are imported."""
    seen = {script}
    importers = [script]
    for _ in range(2):
        importers = [module for importer in importers for module in imports_of(importer) if module not in seen]
        for module in dict.fromkeys(importers):
            seen.add(module)
            running = [piece.text for piece in module.pieces if piece.kind in ("code", "call")]
            if any(_SETS_UP_A_RUN.search(text) and not _MAIN_GUARD.match(text) for text in running):
                yield module


def imports_of(module: Module) -> list[Module]:
    found = []
    for value in module.import_scope.values:
        if isinstance(value, Imported):
            package = value.dotted.rpartition(".")[0]
            names = (value.dotted, package if package.strip(".") else "")
            found += [next(filter(None, (module.project.imported(name, module) for name in names if name)), None)]
    return list(filter(None, dict.fromkeys(found)))
