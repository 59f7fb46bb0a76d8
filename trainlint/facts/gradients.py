"""Whether a gradient flows through a value."""

from __future__ import annotations

from trainlint.facts.dtypes import kind
from trainlint.facts.model_code import in_model_code
from trainlint.graph.definitions import Function
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Constant, Element, Items, Value, spelling
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.program.callers import calls_in, calls_of
from trainlint.program.constants import constant
from trainlint.program.flow import Use, carriers, downstream
from trainlint.program.instances import instance
from trainlint.program.naming import is_named
from trainlint.program.operations import operation, operation_at
from trainlint.program.origins import called, present, resolve

_NO_GRAD = ("no_grad", "inference_mode")


def records_gradients(value: Value) -> bool:
    """False under `no_grad` or `inference_mode`, and inside an `autograd.Function`."""
    if any(region.kind == "with" and _switches_off(resolve(region.head)) for region in value.regions()):
        return False
    *_, start = value.call_chain()
    functions = filter(None, (site.scope.function for site in value.call_chain()))
    return not any(map(_runs_without_autograd, functions)) and not (
        start.scope.values and _only_evaluates(start.scope.values[0])
    )


@query(unknown=lambda _: False)
def _only_evaluates(first: Value) -> bool:
    """Whether the function that starts with this value has callers in its file, and all are without gradients."""
    function = first.scope.function
    if function is None or function.owner or function.outer:
        return False
    here = calls_in(function.module, function)
    return bool(here) and not any(map(records_gradients, here)) and not any(map(records_gradients, calls_of(function)))


def _switches_off(manager: Value) -> bool:
    if not isinstance(manager, Call):
        return False
    name, mode = (called(manager) or spelling(manager)).rpartition(".")[2], manager.argument(0, "mode")
    return constant(mode) is False if name == "set_grad_enabled" else name in _NO_GRAD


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
        is_leaf = found.name == "parameter" or constant(found.get("requires_grad")) is True
        return is_leaf or (found.name not in known.WITHOUT_GRADIENT and any(map(may_require_grad, sources)))
    if isinstance(value, Attribute):
        return value.name not in ("data", "grad") and not (instance(value.base) or is_named(value.base, names.SETTINGS))
    return may_require_grad(value.whole) if isinstance(value, Element) else True


def is_differentiated(value: Value) -> bool:
    """Whether a backward pass may come through the value."""
    if not (records_gradients(value) and in_model_code(value) and may_require_grad(value)):
        return False
    later = list(downstream(value, lambda use: use.operation.name not in known.WITHOUT_GRADIENT))
    if any(use.operation.name == "numpy" for use in later):
        return False  # That raises for a tensor with a gradient.
    ends = [use for use in later if use.operation.name in known.WITHOUT_GRADIENT or not use.operation.value.users]
    return not (
        ends and all(use.operation.name in known.WITHOUT_GRADIENT for use in ends) and not _escapes(value, later)
    )


def _escapes(value: Value, later: list[Use]) -> bool:
    results = [value, *(use.operation.value for use in later if use.operation.name not in known.WITHOUT_GRADIENT)]
    return any(holder in holder.scope.returns for result in results for holder in carriers(result))
