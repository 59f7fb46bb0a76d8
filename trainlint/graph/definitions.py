"""Modules, classes and functions. Each is parsed and lowered when something first looks inside."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import libcst as cst
from libcst.helpers import get_full_name_for_node

from trainlint.graph.scope import Scope
from trainlint.graph.values import Call, Defined, Imported, Place, Value
from trainlint.index.outline import Piece, outline, variables_of
from trainlint.index.survey import Survey, survey_of
from trainlint.source.chunks import Parsed
from trainlint.source.document import Document

if TYPE_CHECKING:
    from trainlint.graph.project import Project
    from trainlint.graph.statements import Lowering

SHORT_STATEMENT_ROWS = 12
TextFilter = Callable[[str], object]
DefinitionFilter = Callable[["Function"], bool]


def _lowering(scope: Scope) -> Lowering:
    from trainlint.graph.statements import Lowering  # Lowering a `def` or `class` leads back here.

    return Lowering(scope)


class Function:
    def __init__(self, piece: Piece, module: Module, owner: Class | None, outer: Scope | None) -> None:
        self.piece = piece
        self.name = piece.names[0] if piece.names else "<lambda>"
        self.module = module
        self.owner = owner
        self.outer = outer
        self._partial_scopes: dict[re.Pattern[str], Scope] = {}

    @classmethod
    def nested(cls, node: cst.FunctionDef | cst.Lambda, place: Place) -> Function:
        names = (node.name.value,) if isinstance(node, cst.FunctionDef) else ()
        piece = Piece("def", place.parsed.text, (place.parsed, [node]), names)  # type: ignore[list-item]
        return cls(piece, place.scope.module, None, place.scope)

    @cached_property
    def _syntax(self) -> tuple[Parsed, cst.FunctionDef | cst.Lambda]:
        parsed, (node,) = self.piece.statements()
        assert isinstance(node, cst.FunctionDef | cst.Lambda)
        return parsed, node

    @property
    def node(self) -> cst.FunctionDef | cst.Lambda:
        return self._syntax[1]

    @cached_property
    def parameters(self) -> list[str]:
        return [parameter.name.value for parameter in all_parameters(self.node)]

    @cached_property
    def decorators(self) -> list[str]:
        decorators = self.node.decorators if isinstance(self.node, cst.FunctionDef) else ()
        return [(get_full_name_for_node(item.decorator) or "").rpartition(".")[2] for item in decorators]

    @cached_property
    def disables_autocast(self) -> bool:
        header = self.piece.text.partition("def ")[0] if self.decorators else ""
        return re.search(r"autocast\(.*enabled=False|cast_inputs=torch\.float(?:32)?\b", header) is not None

    @property
    def receiver(self) -> str | None:
        """The name of `self` or `cls`."""
        takes_one = self.owner and self.parameters and "staticmethod" not in self.decorators
        return self.parameters[0] if takes_one else None

    @cached_property
    def scope(self) -> Scope:
        """The body with unknown arguments."""
        return self.scope_with({})

    def scope_with(self, arguments: Mapping[str, Value | None], caller: Call | None = None) -> Scope:
        scope = Scope(self.module, self, self.outer, caller)
        lowering = _lowering(scope)
        lowering.start(*self._syntax)
        lowering.function(self.node, arguments, self.piece.members)
        return scope

    def scope_for(self, wanted: re.Pattern[str]) -> Scope:
        """Of a long function, only the wanted statements and the short ones that they depend on."""
        if self.piece.members and wanted not in self._partial_scopes:
            self._partial_scopes[wanted] = self._lower_partly(wanted.search)
        return self._partial_scopes.get(wanted) or self.scope

    def _lower_partly(self, wanted: TextFilter) -> Scope:
        needed: set[str] = set()
        kept = set()
        for piece in reversed(self.piece.members):
            if wanted(piece.text) or (piece.text.count("\n") < SHORT_STATEMENT_ROWS and _assigned_among(needed, piece)):
                kept.add(piece)
                needed |= variables_of(piece.text)[0]
        scope = Scope(self.module, self, self.outer)
        scope.is_partial = True
        lowering = _lowering(scope)
        lowering.start(*self._syntax)
        body = [piece if piece in kept else _assigned_among(needed, piece) for piece in self.piece.members]
        lowering.function(self.node, {}, body)
        return scope

    def scopes(self, wanted: TextFilter, only: DefinitionFilter | None = None) -> Iterator[Scope]:
        if wanted(self.piece.text) and (only is None or only(self)):
            yield self.scope
            yield from _scopes_defined_in(self.scope, wanted, only)


class Namespace:
    """The body of a module or a class."""

    def __init__(self, pieces: list[Piece], module: Module, outer: Scope | None) -> None:
        self.pieces = pieces
        self.module = module
        self.outer = outer
        self._definitions: dict[Piece, Function | Class] = {}
        self._members: dict[str, Value | Function | Class | None] = {}

    def _definition(self, piece: Piece) -> Function | Class:
        if piece not in self._definitions:
            owner = self if isinstance(self, Class) else None
            self._definitions[piece] = (
                Function(piece, self.module, owner, self.outer)
                if piece.kind == "def"
                else Class(piece, self.module, self.outer)
            )
        return self._definitions[piece]

    def definitions(self) -> Iterator[Function | Class]:
        return (self._definition(piece) for piece in self.pieces if piece.kind in ("def", "class"))

    @cached_property
    def scope(self) -> Scope:
        """The code that runs in the body. Its definitions and plain imports are found through `member`."""
        return self._lower([piece for piece in self.pieces if piece.kind not in ("def", "class", "import")])

    @cached_property
    def import_scope(self) -> Scope:
        return self._lower([piece for piece in self.pieces if piece.kind == "import"])

    def _lower(self, pieces: list[Piece]) -> Scope:
        scope = Scope(self.module, outer=self.outer)
        lowering = _lowering(scope)
        for piece in pieces:
            parsed, statements = piece.statements()
            lowering.start(parsed, statements[0])
            lowering.block(statements)
        return scope

    def declared(self, name: str) -> Value | Function | Class | None:
        """The last definition or import of the name, which is what the body's own code starts from."""
        if name not in self._members:
            pieces = [
                piece for piece in self.pieces if piece.kind in ("def", "class", "import") and piece.may_bind(name)
            ]
            if pieces and pieces[-1].kind != "import":
                self._members[name] = self._definition(pieces[-1])
            else:
                self._members[name] = self._lower(pieces).variables.get(name)
        return self._members[name]

    def member(self, name: str) -> Value | Function | Class | None:
        """What the name holds once the body has run."""
        running = (piece for piece in self.pieces if piece.kind in ("assignment", "code"))
        assigned = self.scope.variables.get(name) if any(piece.may_bind(name) for piece in running) else None
        return assigned or self.declared(name)

    def scopes(self, wanted: TextFilter, only: DefinitionFilter | None = None) -> Iterator[Scope]:
        """This scope and all those within, less the ones whose text is not wanted."""
        if any(piece.kind not in ("def", "class", "import") and wanted(piece.text) for piece in self.pieces):
            yield self.scope
            yield from _scopes_defined_in(self.scope, wanted, only)
        for piece in self.pieces:
            if piece.kind in ("def", "class") and wanted(piece.text):
                yield from self._definition(piece).scopes(wanted, only)


class Class(Namespace):
    def __init__(self, piece: Piece, module: Module, outer: Scope | None) -> None:
        super().__init__(piece.members, module, outer)
        self.piece = piece
        self.name = piece.names[0] if piece.names else ""

    @cached_property
    def bases(self) -> list[Value]:
        parsed, (node,) = self.piece.statements()
        lowering = _lowering(Scope(self.module, outer=self.outer or Scope(self.module)))
        lowering.start(parsed, node)
        return [lowering.lower(base.value) for base in cst.ensure_type(node, cst.ClassDef).bases]

    def methods(self) -> Iterator[Function]:
        return (definition for definition in self.definitions() if isinstance(definition, Function))


class Module(Namespace):
    def __init__(self, document: Document, project: Project) -> None:
        super().__init__(outline(document.text), self, None)
        self.document = document
        self.path = document.path
        self.project = project

    @property
    def is_test(self) -> bool:
        """Tests wire training up in odd ways on purpose."""
        return os.path.basename(self.path).startswith("test_")

    @cached_property
    def survey(self) -> Survey:
        return survey_of(self.pieces, self.document.text)

    @cached_property
    def rebound_globals(self) -> set[str]:
        """Module variables that a function assigns, so that their first value proves nothing."""
        declarations = re.findall(r"global ([\w, ]+)", self.document.text)
        return {name.strip() for names in declarations for name in names.split(",")}

    @cached_property
    def star_imports(self) -> list[Imported]:
        pieces = [piece for piece in self.pieces if piece.kind in ("import", "code") and "import *" in piece.text]
        return [value for _, value in self._lower(pieces).bindings.get("*", ()) if isinstance(value, Imported)]


def all_parameters(node: cst.FunctionDef | cst.Lambda) -> list[cst.Param]:
    given = node.params
    every = (*given.posonly_params, *given.params, given.star_arg, *given.kwonly_params, given.star_kwarg)
    return [parameter for parameter in every if isinstance(parameter, cst.Param)]


def _scopes_defined_in(scope: Scope, wanted: TextFilter, only: DefinitionFilter | None = None) -> Iterator[Scope]:
    for value in scope.values:
        if type(value) is Defined:
            yield from value.definition.scopes(wanted, only)


def _assigned_among(names: set[str], piece: Piece) -> list[str]:
    mentioned = {name for name in names - {"self"} if name in piece.text}
    return sorted(mentioned & variables_of(piece.text)[1]) if mentioned else []
