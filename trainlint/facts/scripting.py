"""Code that TorchScript may compile or `torch.fx` may trace. Both know only a part of Python and of torch."""

from __future__ import annotations

from trainlint.graph.definitions import Module
from trainlint.graph.values import Value
from trainlint.library.packages import FX_TRACERS, SCRIPTING_CALLS, SIGNS_OF_SCRIPTING

_SPELLINGS = ("jit.script", "jit import", "jit as ", "to_torchscript", *FX_TRACERS)
"""Only to skip the files that cannot hold such a call."""


def may_be_scripted(value: Value) -> bool:
    """A module that any file scripts may hold any other, so a call of `script` counts for the whole project."""
    module, function = value.scope.module, value.scope.function
    words = module.survey.words
    if words & SIGNS_OF_SCRIPTING or {"jit", "script"} <= words:
        return True
    paths = {path for spelling in _SPELLINGS for path in module.project.paths_mentioning(spelling, module)}
    own_name = (function.owner or function).name if function else None
    return any(_scripts(other, own_name) for other in map(module.project.module, sorted(paths)) if other)


def _scripts(module: Module, name: str | None) -> bool:
    if module.outline.words.isdisjoint([*SCRIPTING_CALLS, name]):
        return False
    names = module.survey
    is_decorated_user = name in names.words and names.words & {"script", *SIGNS_OF_SCRIPTING}
    return not names.is_complete or bool(is_decorated_user) or not SCRIPTING_CALLS.isdisjoint(names.callees)
