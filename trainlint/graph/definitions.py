"""Modules, classes and functions. Each is parsed and lowered when something first looks inside."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst
from libcst.helpers import get_full_name_for_node

from trainlint.graph.memory import remembered
from trainlint.graph.scope import Scope
from trainlint.graph.values import Call, Defined, Place, Value
from trainlint.index.outline import Piece, outline, uses_of_statement
from trainlint.index.survey import Survey, survey_of
from trainlint.index.uses import Uses
from trainlint.source.chunks import Parsed
from trainlint.source.document import Document

if TYPE_CHECKING:
    from trainlint.graph.project import Project
    from trainlint.graph.statements import Lowering

SHORT_STATEMENT_ROWS = 12


def _lowering(scope: Scope) -> Lowering:
    from trainlint.graph.statements import Lowering  # Lowering a `def` or `class` leads back here.

    return Lowering(scope)


class Function:
    def __init__(self, piece: Piece, module: Module, owner: Class | None, outer: Scope | None) -> None:
        self.piece = piece
        self.name = piece.name
        self.module = module
        self.owner = owner
        self.outer = outer

    @classmethod
    def nested(cls, node: cst.FunctionDef | cst.Lambda, place: Place) -> Function:
        """The index knows it only as a part of what is around it."""
        name, around = node.name.value if isinstance(node, cst.FunctionDef) else "<lambda>", place.scope.function
        uses = around.piece.uses if around else place.scope.module.running
        piece = Piece("def", "", (place.parsed, [node]), uses, name)  # type: ignore[list-item]
        return cls(piece, place.scope.module, None, place.scope)

    @property
    @remembered
    def _syntax(self) -> tuple[Parsed, cst.FunctionDef | cst.Lambda]:
        parsed, (node,) = self.piece.statements()
        assert isinstance(node, cst.FunctionDef | cst.Lambda)
        return parsed, node

    @property
    def node(self) -> cst.FunctionDef | cst.Lambda:
        return self._syntax[1]

    @cached_property
    def parameters(self) -> list[str]:
        return list(self.piece.fields) or [parameter.name.value for parameter in all_parameters(self.node)]

    @cached_property
    def decorators(self) -> list[str]:
        if self.piece.text:
            return list(self.piece.decorators)
        decorators = self.node.decorators if isinstance(self.node, cst.FunctionDef) else ()
        return [(get_full_name_for_node(item.decorator) or "").rpartition(".")[2] for item in decorators]

    @property
    @remembered
    def decorator_calls(self) -> list[Call]:
        if not self.decorators:
            return []
        lowering = _lowering(Scope(self.module, outer=self.outer or Scope(self.module)))
        lowering.start(*self._syntax)
        decorators = self.node.decorators if isinstance(self.node, cst.FunctionDef) else ()
        return [value for each in decorators if isinstance(value := lowering.lower(each.decorator), Call)]

    @property
    def receiver(self) -> str | None:
        """The name of `self` or `cls`."""
        takes_one = self.owner and self.parameters and "staticmethod" not in self.decorators
        return self.parameters[0] if takes_one else None

    @property
    @remembered
    def scope(self) -> Scope:
        """The body with unknown arguments."""
        return self.scope_with({})

    def scope_with(self, arguments: Mapping[str, Value | None], caller: Call | None = None) -> Scope:
        scope = Scope(self.module, self, self.outer, caller)
        lowering = _lowering(scope)
        lowering.start(*self._syntax)
        lowering.function(self.node, arguments, self.piece.members)
        return scope

    def scope_storing(self, attribute: str) -> Scope:
        """Of a long function, only the statements that assign the attribute and the short ones that they depend on."""
        return self._lower_partly(attribute) if self.piece.members else self.scope

    @remembered
    def _lower_partly(self, attribute: str) -> Scope:
        needed: set[str] = set()
        kept = set()
        members = {piece: uses_of_statement(piece.text) for piece in self.piece.members}
        for piece, uses in reversed(members.items()):
            if attribute in uses.stores or (
                piece.text.count("\n") < SHORT_STATEMENT_ROWS and not needed.isdisjoint(uses.binds)
            ):
                kept.add(piece)
                needed |= {path.partition(".")[0] for path in uses.paths} - {"self", ""}
        scope = Scope(self.module, self, self.outer)
        scope.is_partial = True
        lowering = _lowering(scope)
        lowering.start(*self._syntax)
        body = [piece if piece in kept else sorted(needed.intersection(uses.binds)) for piece, uses in members.items()]
        lowering.function(self.node, {}, body)
        return scope


class Statement(NamedTuple):
    """Code that runs in the body of a module or a class, or the header of a class."""

    piece: Piece
    body: Namespace

    @property
    def module(self) -> Module:
        return self.body.module

    @property
    def owner(self) -> Class | None:
        return self.body if isinstance(self.body, Class) else None

    @property
    def scope(self) -> Scope:
        return self.body.scope


Part = Function | Statement
"""What the index knows the uses of."""


class Import(NamedTuple):
    dotted: str
    importer: Module


class Namespace:
    """The body of a module or a class."""

    def __init__(self, pieces: list[Piece], module: Module, outer: Scope | None) -> None:
        self.pieces = pieces
        self.module = module
        self.outer = outer
        self._definitions: dict[Piece, Function | Class] = {}

    def definition(self, piece: Piece) -> Function | Class:
        if piece not in self._definitions:
            owner = self if isinstance(self, Class) else None
            self._definitions[piece] = (
                Function(piece, self.module, owner, self.outer)
                if piece.kind == "def"
                else Class(piece, self.module, self.outer)
            )
        return self._definitions[piece]

    def release(self) -> None:
        """Like `Scope.release`, for the old text of an edited file."""
        for definition in self._definitions.values():
            if isinstance(definition, Class):
                definition.release()
        vars(self).clear()

    def definitions(self) -> Iterator[Function | Class]:
        return (self.definition(piece) for piece in self.pieces if piece.name)

    @cached_property
    def parts(self) -> list[Part]:
        """Those of its classes too."""
        found: list[Part] = []
        for piece in self.pieces:
            defined = self.definition(piece) if piece.name else None
            if piece.kind != "import":
                found.append(defined if isinstance(defined, Function) else Statement(piece, self))
            found += defined.parts if isinstance(defined, Class) else ()
        return found

    @property
    def statements(self) -> list[Statement]:
        return [Statement(piece, self) for piece in self.pieces if piece.runs]

    @cached_property
    def running(self) -> Uses:
        return Uses.of_all([statement.piece.uses for statement in self.statements])

    @property
    @remembered
    def scope(self) -> Scope:
        """The code that runs in the body. Its definitions and plain imports are found through `member`."""
        scope = Scope(self.module, outer=self.outer)
        lowering = _lowering(scope)
        for statement in self.statements:
            parsed, nodes = statement.piece.statements()
            lowering.start(parsed, nodes[0])
            lowering.block(nodes)
        return scope

    @cached_property
    def _binders(self) -> dict[str, list[Piece]]:
        found = defaultdict(list)
        for piece in self.pieces:
            for name in piece.binds:
                found[name].append(piece)
        return found

    def assigning(self, name: str) -> list[Statement]:
        return [Statement(piece, self) for piece in self._binders.get(name, ()) if piece.runs]

    def declared(self, name: str) -> Function | Class | Import | None:
        """The last definition or import of the name, which is what the body's own code starts from."""
        last = next((piece for piece in reversed(self._binders.get(name, ())) if not piece.runs), None)
        if last is None or last.name:
            return self.definition(last) if last else None
        return Import(max(dotted for alias, dotted in last.uses.imports if alias == name), self.module)

    def member(self, name: str) -> Value | Function | Class | Import | None:
        """What the name holds once the body has run."""
        return (self.scope.variables.get(name) if self.assigning(name) else None) or self.declared(name)


class Class(Namespace):
    def __init__(self, piece: Piece, module: Module, outer: Scope | None) -> None:
        super().__init__(piece.members, module, outer)
        self.piece = piece
        self.name = piece.name

    def methods(self) -> Iterator[Function]:
        return (definition for definition in self.definitions() if isinstance(definition, Function))


class Module(Namespace):
    def __init__(self, document: Document, project: Project) -> None:
        self.outline = outline(document.text)
        super().__init__(self.outline.pieces, self, None)
        self.document = document
        self.path = document.path
        self.project = project

    @property
    def is_test(self) -> bool:
        return is_test_file(self.path)

    @cached_property
    def survey(self) -> Survey:
        return survey_of(self.pieces, self.document.text)


def is_test_file(path: str) -> bool:
    """Tests wire training up in odd ways on purpose."""
    folder, name = os.path.split(path)
    return name.startswith("test_") or name == "conftest.py" or os.path.basename(folder) == "tests"


def scopes_within(scope: Scope) -> Iterator[Scope]:
    """The scope, and those of the functions and classes that are defined in it."""
    yield scope
    for value in scope.values:
        if type(value) is Defined:
            parts = [value.definition] if isinstance(value.definition, Function) else value.definition.parts
            for inner in dict.fromkeys(part.scope for part in parts):
                yield from scopes_within(inner)


def scopes_of(parts: Iterable[Part]) -> Iterator[Scope]:
    for scope in dict.fromkeys(part.scope for part in parts if part.piece.kind != "class"):
        yield from scopes_within(scope)


def part_of(scope: Scope) -> Function | None:
    """The function that the index knows, in which the scope lies."""
    while scope.outer:
        scope = scope.outer
    return scope.function


def all_parameters(node: cst.FunctionDef | cst.Lambda) -> list[cst.Param]:
    given = node.params
    every = (*given.posonly_params, *given.params, given.star_arg, *given.kwonly_params, given.star_kwarg)
    return [parameter for parameter in every if isinstance(parameter, cst.Param)]
