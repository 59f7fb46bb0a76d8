"""All the code that may run from a starting point, by the index. It spares LibCST whatever cannot matter."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from trainlint.graph.definitions import Class, Function, Module, Part, Statement, part_of
from trainlint.graph.memory import indexed
from trainlint.graph.scope import Scope
from trainlint.graph.values import Parameter, Receiver
from trainlint.index.uses import DEFINITION, Uses
from trainlint.library import frameworks
from trainlint.program.classes import is_module_class, lineage
from trainlint.program.imports import imports_of
from trainlint.program.references import references

MAX_MODULES = 80
_MAX_DIRECT_IMPORTS = 12


class Topic(NamedTuple):
    """What a question is about: code that calls or stores one of `names`, or has one of `words` anywhere."""

    names: frozenset[str]
    words: frozenset[str] = frozenset()
    suffixes: tuple[str, ...] = ()
    """Also code that calls a name with one of these endings."""
    keywords: tuple[str, ...] = ()
    """Also code that passes one of these."""
    parts: frozenset[Part] = frozenset()
    """Also this very code."""

    def joined(self, other: Topic) -> Topic:
        suffixes, keywords = self.suffixes + other.suffixes, self.keywords + other.keywords
        return Topic(self.names | other.names, self.words | other.words, suffixes, keywords, self.parts | other.parts)

    def is_in(self, part: Part) -> bool:
        uses, synonyms = part.piece.uses, part.module.outline.synonyms(self.names)
        if (self.keywords and any(map(uses.passes, self.keywords))) or (self.parts and part in self.parts):
            return True
        if not self.suffixes and uses.words.isdisjoint(synonyms) and uses.words.isdisjoint(self.words):
            return False
        if part.piece.kind == "class":
            return uses.mentions(synonyms)
        if self.suffixes and any(name.endswith(self.suffixes) for name in uses.calls):
            return True
        return uses.calls_any(synonyms) or not self.names.isdisjoint(uses.stores) or uses.mentions(self.words)


class Reach:
    """A method counts once its class is named and something uses the method's name, or Python or a framework would."""

    def __init__(self, start: Sequence[Part], classes: Sequence[Class] = ()) -> None:
        self.parts: dict[Part, list[Part]] = {}
        """Each with those that name it."""
        self.is_complete = True
        self._modules: set[Module] = set()
        self._class_users: dict[Class, list[Part]] = defaultdict(list)
        self._used: set[str] = set()
        self._waiting: dict[str, list[Function]] = defaultdict(list)
        self._leading: dict[Topic, set[Part]] = {}
        self._pending: deque[Part] = deque()
        for part in start:
            self._add(part)
        for cls in classes:
            self._add_class(cls, [])
        while self._pending:
            self._expand(self._pending.popleft())

    def _add(self, part: Part, *users: Part) -> None:
        if part not in self.parts:
            if len(self._modules) == MAX_MODULES and part.module not in self._modules:
                self.is_complete = False
                return
            self._modules.add(part.module)
            self.parts[part] = []
            self._pending.append(part)
        self.parts[part] += users

    def _add_class(self, named_class: Class, users: list[Part]) -> None:
        for cls in lineage(named_class):
            is_new = cls not in self._class_users
            self._class_users[cls] += users
            self._add(Statement(cls.piece, cls.module), *users)
            for part in cls.parts if is_new else ():
                if isinstance(part, Statement) or is_implicit(part) or part.name in self._used:
                    self._add(part)
                else:
                    self._waiting[part.name].append(part)

    def _expand(self, part: Part) -> None:
        named_parts, classes, _ = references(part)
        for each in named_parts:
            self._add(each, part)
        for cls in classes:
            self._add_class(cls, [part])
        attributes = part.piece.uses.attributes
        self._used |= attributes
        for word in sorted(self._waiting.keys() & attributes):
            for method in self._waiting.pop(word):
                self._add(method)

    @cached_property
    def calling_objects(self) -> set[Part]:
        """The code outside the layers that may come to call a variable or a field, such as a model or a criterion."""
        outside = (part for part in self.parts if not (part.owner and is_module_class(part.owner)))
        return self.above(part for part in outside if references(part).calls_an_object)

    def heirs(self, base: Class) -> list[Class]:
        return self._heirs.get(base, [])

    @cached_property
    def _heirs(self) -> dict[Class, list[Class]]:
        found = defaultdict(list)
        for cls in self._class_users:
            for base in lineage(cls)[1:]:
                found[base].append(cls)
        return found

    def calling(self, *names: str) -> list[Part]:
        """The parts that call something of one of these names, or an import of it under another."""
        wanted = frozenset(names)
        return [part for part in self.parts if part.piece.uses.calls_any(part.module.outline.imported_as(wanted))]

    def leading_to(self, topic: Topic) -> set[Part]:
        """The parts that hold the topic, or may run one that does."""
        if topic not in self._leading:
            self._leading[topic] = self.above(part for part in self.parts if topic.is_in(part))
        return self._leading[topic]

    @cached_property
    def _method_users(self) -> dict[str, list[Part]]:
        methods = {part.piece.name for part in self.parts if part.owner}
        found = defaultdict(list)
        for part in self.parts:
            for name in methods & part.piece.uses.attributes:
                found[name].append(part)
        return found

    def above(self, parts: Iterable[Part]) -> set[Part]:
        """These, and all that may run one of them."""
        pending, found = list(parts), set()
        while pending:
            if (part := pending.pop()) not in found and part in self.parts:
                found.add(part)
                pending += self._callers(part)
        return found

    def _callers(self, part: Part) -> list[Part]:
        if not (part.owner and isinstance(part, Function)):
            return self.parts[part]
        builders = (
            self._class_users.get(part.owner, []) if part.name in ("__init__", "__call__", *frameworks.HOOKS) else []
        )
        by_name = self._method_users.get(part.name, [])
        if part.name == "__init__":
            by_name = [each for each in by_name if each.owner and part.owner in lineage(each.owner)]
        return [*builders, *by_name]


def is_implicit(method: Function) -> bool:
    return method.name.startswith(("__", "on_")) or method.name in (*frameworks.HOOKS, *frameworks.OTHER_HOOKS)


@indexed
def reach_of(start: Function | Class | Module, receiver: Class | None = None) -> Reach:
    """From a function, from a class with all its methods, or from a module that is run as a script."""
    if isinstance(start, Module):
        return Reach([*start.statements, *run_on_import(start)])
    if isinstance(start, Class):
        return Reach([part for cls in lineage(start) for part in cls.parts], [start])
    return Reach([start], list(filter(None, [receiver or start.owner])))


def reach_around(scope: Scope) -> Reach:
    """From the outermost function or script that was followed to get to the scope."""
    while scope.caller:
        scope = scope.caller.scope
    function = part_of(scope)
    if function is None:
        return reach_of(scope.module)
    receivers = (each.argument for each in scope.values[:1] if isinstance(each, Parameter))
    return reach_of(function, next((each.of for each in receivers if isinstance(each, Receiver)), None))


@indexed
def run_on_import(script: Module) -> list[Statement]:
    """The calls and stores that the project's modules make as the script imports them, or what it imports does."""
    direct = imports_of(script)
    modules = dict.fromkeys(
        [*direct, *(each for module in direct[:_MAX_DIRECT_IMPORTS] for each in imports_of(module))]
    )
    statements = (each for module in modules if module is not script for each in module.statements)
    return [each for each in statements if each.piece.kind != "main" and _has_an_effect(each.piece.uses)]


def _has_an_effect(uses: Uses) -> bool:
    is_called = any(site.is_discarded for sites in uses.calls.values() for site in sites)
    return DEFINITION not in uses.words and (is_called or bool(uses.stores))
