"""Whether a gradient flows through a value, and whether it is part of a model at all."""

from __future__ import annotations

import os

from trainlint.facts.dtypes import kind
from trainlint.graph.definitions import Function
from trainlint.graph.project import query
from trainlint.graph.values import Attribute, Constant, Element, Items, Value, spelling
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.program.flow import Use, calls_of, carriers, downstream
from trainlint.program.operations import operation, operation_at
from trainlint.program.origin import present, resolve
from trainlint.source.words import words

_NO_GRAD = ("no_grad", "inference_mode")
_CUT = (
    known.BOOLEAN_RESULTS
    | known.CONSTRUCTORS
    | known.LIKE_CONSTRUCTORS
    | words(
        "detach item numpy tolist size numel arange tensor from_numpy buffer long int bool argmax argmin one_hot floor"
    )
)


def records_gradients(value: Value) -> bool:
    """False under `no_grad` or `inference_mode`, and inside an `autograd.Function`."""
    if any(region.kind == "with" and spelling(resolve(region.head)) in _NO_GRAD for region in value.regions()):
        return False
    return not any(map(_runs_without_autograd, filter(None, (site.scope.function for site in value.call_chain()))))


def _runs_without_autograd(function: Function) -> bool:
    is_custom_operator = function.name in ("forward", "backward") and function.parameters[:1] == ["ctx"]
    return is_custom_operator or any(name in _NO_GRAD for name in function.decorators)


@query(unknown=lambda _: False)
def may_require_grad(value: Value) -> bool:
    options = present(value)
    if options != [value]:
        return any(map(may_require_grad, options))
    if isinstance(value, Items) or operation(value, "comprehension"):
        return any(map(may_require_grad, value.inputs))
    if isinstance(value, Constant) or kind(value) in ("python", "numpy") or not records_gradients(value):
        return False
    if found := operation_at(value):
        sources = [found.input] if found.name in known.SAME_ELEMENTS else [*found.operands.values(), *found.rest]
        return found.name == "parameter" or (found.name not in _CUT and any(map(may_require_grad, sources)))
    if isinstance(value, Attribute):
        return value.name not in ("data", "grad") and spelling(value.base) not in ("self", "config", "args")
    return may_require_grad(value.whole) if isinstance(value, Element) else True


def is_differentiated(value: Value) -> bool:
    """Whether a backward pass may come through the value."""
    if not (records_gradients(value) and in_model_code(value) and may_require_grad(value)):
        return False
    later = list(downstream(value, lambda use: use.operation.name not in _CUT))
    if any(use.operation.name == "numpy" for use in later):
        return False  # That raises for a tensor with a gradient.
    ends = [use for use in later if use.operation.name in _CUT or not use.operation.value.users]
    return not (ends and all(use.operation.name in _CUT for use in ends) and not _escapes(value, later))


def _escapes(value: Value, later: list[Use]) -> bool:
    results = [value, *(use.operation.value for use in later if use.operation.name not in _CUT)]
    return any(holder in holder.scope.returns for result in results for holder in carriers(result))


def in_model_code(value: Value) -> bool:
    """False in data processing, sampling, optimizers and the like, and in helpers that only those call."""
    function = value.scope.function
    while function and function.outer and function.outer.function:
        function = function.outer.function
    if function is None:
        return True
    if not is_model_function(function):
        return False
    callers = [call.scope.function for call in calls_of(function)] if not function.owner else []
    return not callers or any(caller is None or is_model_function(caller) for caller in callers)


def is_model_function(function: Function) -> bool:
    owner = function.owner
    if owner and names.NOT_MODEL_CLASS.search(
        owner.piece.text.partition("class ")[2].partition(":")[0].replace("Mixin", "")
    ):
        return False
    if function.name == "forward":
        return True
    return not (
        names.NOT_MODEL_FUNCTION.search(function.name) or names.NOT_MODEL_FILE.search(_last_folder_and_name(function))
    )


def runs_only_at_set_up(value: Value) -> bool:
    """Before the model is cast, or in a tool that exports it."""
    function = value.scope.function
    if function is None or function.name == "forward":
        return False
    callers = [call.scope.function for call in calls_of(function)]
    in_tool = names.NOT_MODEL_FILE.search(_last_folder_and_name(function)) is not None
    return in_tool or (bool(callers) and all(caller and "init" in caller.name for caller in callers))


def _last_folder_and_name(function: Function) -> str:
    return " ".join(function.module.path.split(os.sep)[-2:])
