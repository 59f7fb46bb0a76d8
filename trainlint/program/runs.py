"""A script from its start."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from trainlint.graph.definitions import Import, Module, Part
from trainlint.graph.memory import remembered
from trainlint.graph.scope import Scope
from trainlint.graph.values import Call, Value, spelling
from trainlint.index.uses import Site
from trainlint.library import packages
from trainlint.program.calls import target
from trainlint.program.entry_points import is_entry_point
from trainlint.program.imports import named
from trainlint.program.instances import callee_class
from trainlint.program.origins import api
from trainlint.program.reach import Reach, Topic, reach_of, run_on_import
from trainlint.program.walks import Walk

_KNOWN = sys.stdlib_module_names | packages.INERT_PACKAGES
_BORING = sys.stdlib_module_names | {""}


class Run:
    """Each question names its topic, and only code that leads there is read."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._walks: dict[Topic, Walk] = {}

    @property
    def reach(self) -> Reach:
        return reach_of(self.module)

    def steps(self, about: Topic) -> Walk:
        """With what its imports set up, and the hooks and callbacks that a framework would call."""
        if about not in self._walks:
            leading = self.reach.leading_to(about)
            imported = dict.fromkeys(each.scope for each in run_on_import(self.module) if each in leading)
            scopes = [*imported, self.module.scope] if leading else [Scope(self.module)]
            self._walks[about] = Walk(scopes, about, with_hooks=True)
        return self._walks[about]

    def calls(self, about: Topic) -> Iterator[Call]:
        return self.steps(about).calls()

    def start_of_work(self) -> Value | None:
        """The script's first call beyond the standard library, where a statement before it would run once."""
        for call in self.module.scope.values:
            if isinstance(call, Call) and (target(call) or callee_class(call) or _package(call) not in _BORING):
                return call if runs_once(call) else None
        return None

    def foreign_calls(self) -> Iterator[tuple[Part, Site, bool]]:
        """Those that can be neither read nor looked up in the tables, and whether the callee is an import."""
        defined = {part.piece.name for part in self.reach.parts}
        for part in self.reach.parts:
            for name, sites in part.piece.uses.calls.items():
                for site in sites:
                    meant = named(part.module, site.path)
                    if isinstance(meant, Import) and meant.dotted.partition(".")[0] not in _KNOWN:
                        yield part, site, True
                    elif meant is None and name not in defined and site.is_discarded and name != "add_argument":
                        yield part, site, False


@remembered
def run_of(module: Module) -> Run | None:
    """What happens when the file is started, if it is a script or a notebook."""
    return Run(module) if is_entry_point(module) else None


def runs_once(step: Value) -> bool:
    """Whether no loop and no condition, other than the test of `__name__`, lies around it."""
    heads = (region.head for region in step.regions() if region.kind != "with")
    return all("__name__" in map(spelling, head.inputs) for head in heads)


def _package(call: Call) -> str:
    return (api(call.function) or "").partition(".")[0]
