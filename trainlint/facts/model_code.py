"""Whether code is part of a model or a loss, rather than of data processing, sampling or an optimizer."""

from __future__ import annotations

from trainlint.facts.effects import BACKWARDS
from trainlint.graph.definitions import Class, Function, Import, Part, part_of
from trainlint.graph.memory import indexed
from trainlint.graph.values import Value
from trainlint.library import frameworks, names, packages
from trainlint.library import operations as known
from trainlint.program.classes import is_dataset_class, is_module_class, library_bases, lineage
from trainlint.program.operations import spellings
from trainlint.program.references import own_methods, parts_mentioning, users

MAX_DEPTH = 3
_TRAINING_HOOKS = ("forward", "training_step", "compute_loss")


def in_model_code(value: Value) -> bool:
    """In a helper that was followed, the outermost caller decides."""
    *_, site = value.call_chain()
    function = part_of(site.scope) or site.scope.function
    return function is None or _is_model_function(function, 0) is not False


@indexed
def _is_model_function(function: Function, depth: int) -> bool | None:
    """`None` where nothing speaks against it. What calls it counts for more than its name."""
    owner = function.owner
    if function.name in _TRAINING_HOOKS or function.piece.uses.calls_any(BACKWARDS):
        return True
    if function.module.is_test or function.name == "__init__" or (owner and _handles_data(owner)):
        return False
    callers = _callers(function) if depth < MAX_DEPTH else []
    verdicts = {_is_model_function(each, depth + 1) if isinstance(each, Function) else None for each in callers}
    if True in verdicts:
        return True
    return False if names.NOT_MODEL_FUNCTION.search(function.name) or (verdicts == {False} and not owner) else None


def _callers(function: Function) -> list[Part]:
    if function.outer:  # It is defined in a branch of its module's body.
        mentioning = parts_mentioning(function.module, frozenset([function.name]))
        return [each for each in mentioning if each.piece.uses.calls_any([function.name])]
    if function.owner is None:
        # A constructor that does not call it keeps it for later.
        name = [function.name]
        return [each for each in users(function) if each.piece.name != "__init__" or each.piece.uses.calls_any(name)]
    methods = (method for cls in lineage(function.owner) for method in cls.methods())
    return [each for each in methods if function in own_methods(each)]


@indexed
def _handles_data(cls: Class) -> bool:
    """A dataset, an optimizer, or a class that works with arrays or images and is neither a layer nor a trainer."""
    bases = library_bases(cls)
    if is_dataset_class(cls) or any(base.startswith(("torch.optim.", "torch.utils.data.")) for base in bases):
        return True
    parts = [part for each in lineage(cls) for part in each.parts]
    if is_module_class(cls) or not bases.isdisjoint(frameworks.TRAINERS) or any(map(_has_a_loss, parts)):
        return False
    heads = {(part.module, path.partition(".")[0]) for part in parts for path in part.piece.uses.paths}
    imported = (module.declared(head) for module, head in heads)
    return any(isinstance(each, Import) and each.dotted.partition(".")[0] in packages.HANDLE_DATA for each in imported)


def _has_a_loss(part: Part) -> bool:
    return part.piece.uses.calls_any(BACKWARDS | spellings(*known.LOSSES)) or bool(names.LOSS.search(part.piece.name))


def runs_only_at_set_up(value: Value) -> bool:
    """Whether only constructors call its function, before the model is cast."""
    function = part_of(value.scope)
    callers = _callers(function) if function and function.name != "forward" else []
    return bool(callers) and all("init" in each.piece.name for each in callers)
