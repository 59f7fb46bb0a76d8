"""Code that TorchScript may compile, which knows only a part of Python and of torch."""

from __future__ import annotations

from trainlint.analysis.definitions import Module
from trainlint.analysis.survey import survey
from trainlint.analysis.values import Value
from trainlint.knowledge.libraries import SCRIPTING_CALLS, SIGNS_OF_SCRIPTING


def may_be_scripted(value: Value) -> bool:
    """A module that any file scripts may hold any other, so a call of `script` counts for the whole project."""
    module, function = value.scope.module, value.scope.function
    words = survey(module).words
    if words & SIGNS_OF_SCRIPTING or {"jit", "script"} <= words:
        return True
    project = module.project
    scripting = {*project.paths_mentioning("jit", module)} & {*project.paths_mentioning("script", module)}
    paths = sorted(scripting.union(project.paths_mentioning("to_torchscript", module)))
    own_name = (function.owner or function).name if function else None
    return any(_scripts(other, own_name) for other in map(project.module, paths) if other)


def _scripts(module: Module, name: str | None) -> bool:
    names = survey(module)
    callees = (getattr(call.func, "attr", getattr(call.func, "id", "")) for call in names.calls)
    is_decorated_user = name in names.words and names.words & {"script", *SIGNS_OF_SCRIPTING}
    return not names.is_complete or bool(is_decorated_user) or not SCRIPTING_CALLS.isdisjoint(callees)
