"""Scripts, and the places from which the project starts the code that a question is about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from trainlint.graph.definitions import Class, Function, Module, Part, Statement
from trainlint.graph.memory import indexed
from trainlint.graph.scope import Scope
from trainlint.graph.values import Receiver
from trainlint.index.uses import DEFINITION, LOOP
from trainlint.program.classes import lineage, method_of
from trainlint.program.imports import Variable, named
from trainlint.program.reach import Reach, reach_of
from trainlint.program.references import subclasses, users

MAX_STARTS = 48
_DRIVE_TRAINING = ("backward", "fit", "train")


@indexed
def is_entry_point(module: Module) -> bool:
    """A notebook, a file with a main guard, or one that starts its own functions or a training loop as it is run."""
    if module.document.is_notebook or module.is_test:
        return module.document.is_notebook
    for piece in (each.piece for each in module.statements):
        uses = piece.uses
        started = (
            site.path for sites in uses.calls.values() for site in sites if site.is_discarded or LOOP in uses.words
        )
        if piece.kind == "main" or (
            DEFINITION not in uses.words
            and (
                uses.calls_any(_DRIVE_TRAINING)
                or any(_is_its_own_function(module, path) for path in started if "." not in path)
                or (LOOP in uses.words and module.running.calls_any(["DataLoader"]))
            )
        ):
            return True
    return False


def _is_its_own_function(module: Module, name: str) -> bool:
    """Or an imported one of the project's, in a file that defines nothing."""
    found = module.declared(name) if any(piece.name for piece in module.pieces) else named(module, name)
    return isinstance(found, Function)


class Start(NamedTuple):
    """A script, or a function with the class of its `self`."""

    code: Function | Module
    receiver: Class | None = None

    @property
    def parts(self) -> Sequence[Part]:
        return self.code.statements if isinstance(self.code, Module) else [self.code]

    @property
    def reach(self) -> Reach:
        return reach_of(self.code) if isinstance(self.code, Module) else reach_of(self.code, self.receiver)

    @property
    def scope(self) -> Scope:
        if isinstance(self.code, Module) or self.receiver in (None, self.code.owner) or not self.code.receiver:
            return self.code.scope
        assert self.receiver
        own = self.code.scope.values[0]
        return self.code.scope_with({self.code.receiver: Receiver(own.node, own.place, self.receiver)})


class Starts(NamedTuple):
    nearest_first: list[Start]
    is_complete: bool

    @property
    def scripts(self) -> list[Module]:
        return [start.code for start in self.nearest_first if isinstance(start.code, Module)]


def starts_of(parts: Iterable[Part]) -> Starts:
    """The parts themselves, what names them, what names that, and so on up to the scripts."""
    climbed: list[tuple[Part, Class | None]] = [(part, part.owner) for part in parts]
    seen = set(climbed)
    for part, receiver in islice(climbed, MAX_STARTS):
        for each in _above(part, receiver):
            if each not in seen:
                seen.add(each)
                climbed.append(each)
    starts = (
        Start(part, receiver) if isinstance(part, Function) else Start(part.module)
        for part, receiver in climbed[:MAX_STARTS]
        if isinstance(part, Function) or (part.piece.runs and not part.owner and is_entry_point(part.module))
    )
    return Starts(list(dict.fromkeys(starts)), len(climbed) <= MAX_STARTS)


def _above(part: Part, receiver: Class | None) -> Iterator[tuple[Part, Class | None]]:
    """Whatever names a class may run any of its methods."""
    found: list[Part] = []
    if isinstance(part, Statement) and part.piece.kind == "class":
        defined = part.body.definition(part.piece)
        found = users(defined)
    elif receiver:
        methods = (method for cls in lineage(receiver) for method in cls.methods())
        name = part.piece.name
        yield from ((method, receiver) for method in methods if name in method.piece.uses.calls and name != "__init__")
        yield from ((part, heir) for heir in subclasses(receiver) if method_of(heir, name) is part)
        found = [each for each in users(receiver) if each.owner is not receiver]
    elif isinstance(part, Function):
        found = users(part)
    elif part.piece.kind != "main" and not is_entry_point(part.module):
        found = [each for name in sorted(part.piece.binds)[:4] for each in users(Variable(part.module, name))]
    yield from ((each, each.owner) for each in found)
