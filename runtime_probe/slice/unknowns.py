"""What a slice does not compute: an input that the project leaves open, a setting, or the result of unseen code."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import libcst as cst

from trainlint.api import (
    PYTHON_FLOAT,
    PYTHON_INT,
    Attribute,
    Call,
    Choice,
    Defined,
    Element,
    Function,
    Name,
    Opaque,
    Operation,
    Operator,
    Parameter,
    Precision,
    Value,
    api,
    autocasts,
    call_of,
    callables,
    called,
    calls_of,
    candidates,
    carriers,
    contents,
    dtype,
    in_callers,
    instance,
    interval,
    is_discarded,
    is_named,
    kind,
    known,
    layers,
    names,
    objects,
    operation,
    operation_at,
    option_values,
    origin,
    resolve,
    spelling,
    targets,
    telling_names,
    users,
    words,
)

from .ways import Way

_MASKED_VALUES = re.compile(r"^(?!.*mask$).*(?:masked|padded|logit|score)", re.IGNORECASE)
_POSITIONS = re.compile(r"(?:^|_)(?:ids?|idxs?|index|indices|tokens?|len(?:gth)?s?)$", re.IGNORECASE)
_DRAWS = {"rand": (0, 0.99999994), "rand_like": (0, 0.99999994), "randn": (-6, 6), "randn_like": (-6, 6)}
_LINEAR = re.compile(
    r"\.(?:\w*Tensor|array|spmm|mm|addmm|baddbmm|scatter_(?:sum|add|mean)|sum|list|tuple|grad|interpolate)$"
)
_HOLDS_SETTINGS = re.compile(r"^self$|(?:^|_)(?:configs?|cfg|args|opts?|hparams|params)$")
MAX_SOURCES = 80
UNIFORM = words("zeros ones full empty") | known.LIKE_CONSTRUCTORS
_NORMS = ("LayerNorm", "GroupNorm", "RMSNorm")


def is_learned(value: Value) -> bool:
    """Whether weights decide it: it is one, or comes out of a layer or a model whose code is not the project's."""
    if found := operation_at(value):
        return found.name in ("parameter", "linear", "conv1d", "conv2d", "conv3d") or (
            found.name == "layer_norm" and "weight" in found.operands
        )
    if isinstance(value, Opaque):  # What the earlier layers of a Sequential give.
        return isinstance(value.node, cst.Call) and not any(each.node is value.node for each in value.parts)
    if isinstance(value, Attribute):
        return value.name in ("weight", "bias")
    if not isinstance(value, Call):
        return False
    callee = resolve(value.function)
    if targets(value):
        return any((called(each) or "").removeprefix("torch.nn.") in layers.WITH_WEIGHTS for each in callables(callee))
    if name := api(callee):
        return name.endswith((".embedding", ".checkpoint", ".functional_call")) or ".conv" in name
    if isinstance(callee, Attribute):
        is_code = callee.name in known.OTHER_PURE or _is_a_method_here(callee)
        return bool(instance(callee.base)) or (is_named(callee.base, names.MODEL) and not is_code)
    return any(map(_has_weights, callables(callee)))


def _is_a_method_here(member: Attribute) -> bool:
    methods = (each for each in member.scope.module.parts if isinstance(each, Function) and each.owner)
    return member.name != "forward" and any(each.name == member.name for each in methods)


def is_dense(way: Way, value: Value) -> bool:
    """Whether weights decide it, or callers that were not followed, so that it is hardly a whole vector of zeros."""
    learned = _learned_parts(way, value)
    given = (
        each.scope.function for each in (way.source(value), *free_parts(way, value)) if isinstance(each, Parameter)
    )
    has_callers = any(each and not each.owner and users(each) and not calls_of(each) for each in given)
    return (bool(learned) or has_callers) and not any(map(_can_give_zeros, learned))


def may_end_in_a_bound(way: Way, value: Value) -> bool:
    """Whether it comes out of a model that may be more than one of torch's layers with weights."""
    models = (each for each in _learned_parts(way, value) if isinstance(each, Call) and not operation_at(each))
    built = ({called(layer) or "" for layer in callables(each.function)} or {""} for each in models)
    return any(name.removeprefix("torch.nn.") not in layers.WITH_WEIGHTS for each in built for name in each)


def _learned_parts(way: Way, value: Value) -> list[Value]:
    return list(filter(is_learned, (way.source(value), *free_parts(way, value))))


def _can_give_zeros(learned: Value) -> bool:
    if found := operation(learned, "parameter"):
        return operation(found.input, "zeros", "zeros_like") is not None
    if found := operation_at(learned):  # A filter without a bias gives 0 where its input is flat.
        return "bias" not in found.operands
    built = callables(learned.function) if isinstance(learned, Call) else ()
    return any(isinstance(each, Call) and "padding_idx" in each.keywords for each in built)


def _has_weights(layer: Value) -> bool:
    name = called(layer) or ""
    if name == "torch.nn.Sequential":
        return all(map(_has_weights, objects(last))) if (last := last_layer(layer)) else True
    return not (is_weightless(layer) or isinstance(layer, Defined) or api(layer) or candidates(layer))


def last_layer(sequence: Value) -> Value | None:
    return (
        sequence.arguments[-1] if isinstance(sequence, Call) and sequence.arguments and not sequence.unpacked else None
    )


def is_weightless(layer: Value) -> bool:
    package, _, name = (called(layer) or "").rpartition(".")
    return package == "torch.nn" and (name in layers.WITHOUT_WEIGHTS - {"Module"} or "Pool" in name)


def is_open(way: Way, value: Value) -> bool:
    """Whether the project leaves it to its data, its weights or its users. If not, unseen code may bound it."""
    return any(_is_a_start(way, each) for each in (way.source(value), *free_parts(way, value)))


def free_parts(way: Way, value: Value) -> list[Value]:
    found = [way.source(value, enters=False)]
    for source in found:
        if len(found) < MAX_SOURCES and not is_learned(source):
            parts = dict.fromkeys(way.source(each, enters=False) for each in _as_free_as(source))
            found += [each for each in parts if each not in found]
    return found[1:]


def _is_a_start(way: Way, source: Value) -> bool:
    if isinstance(source, Parameter):
        return not way.callers_giving(source) and not instance(source) and not is_a_number(source)
    if isinstance(source, Element) and source.index is None:
        return not list(contents(source.whole))
    is_data = called(source) in ("builtins.next", "torch.load") or isinstance(source, Name)
    return is_data or is_learned(source) or operation(source, *_DRAWS, "randint", "randperm") is not None


def _as_free_as(source: Value) -> Sequence[Value]:
    """The values of which one is enough to take this one anywhere: it is a part, a sum or a product of them."""
    if found := operation_at(source):
        if found.name in known.SAME_ELEMENTS | known.WRAPPERS | words("div sub sum mean neg dropout setitem numpy"):
            return [found.input]
        return [*found.operands.values(), *found.rest] if is_linear(source) else []
    if isinstance(source, Attribute):
        return [] if instance(source.base) else [source.base]
    if isinstance(source, Call):
        method = source.function
        if isinstance(method, Attribute) and method.name in ("get", "pop", "values", "detach"):
            return [method.base]
        return source.inputs[1:] if is_linear(source) else []
    if isinstance(source, Parameter):
        return in_callers(source)
    return [*contents(source)] or (source.inputs if isinstance(source, Choice | Element) else [])


def is_linear(value: Value) -> bool:
    found = operation_at(value)
    if found:
        return found.name in known.SAME_ELEMENTS | known.PRODUCTS | words("add mul sum mean cat stack comprehension")
    return bool(_LINEAR.search(called(value) or ""))


def may_be_cast_unseen(source: Value) -> bool:
    """Whether a function of another library gives it, so that even its dtype is a guess."""
    package = (called(source) or "torch").partition(".")[0]
    return package not in ("torch", "numpy", "einops", "builtins", "math") and not (
        is_learned(source) or is_linear(source)
    )


def is_a_number(source: Value) -> bool:
    """Whether it is a setting of the model's or of the run's, and no tensor."""
    if kind(source):
        return kind(source) == "python"
    if isinstance(source, Parameter):
        function = source.scope.function
        return bool(function and function.name == "__init__") or is_named(source, names.EPSILON)
    if isinstance(source, Attribute) or operation(source, "getitem"):
        holder = source.base if isinstance(source, Attribute) else source.inputs[0]
        is_held = is_named(holder, _HOLDS_SETTINGS) or option_values(source) is not None or is_a_number(origin(holder))
        return is_held and not is_learned(source) and not holds_flags(source)
    return False


def holds_flags(value: Value) -> bool:
    """Stricter than `is_mask`, which `masked_logits` and `pad_id` pass as well."""
    told = list(telling_names(value))
    is_other = any(_MASKED_VALUES.search(name) or _POSITIONS.search(name) for name in told[:1])
    return dtype(value, Precision.FP32) == "bool" or (any(map(names.MASK.search, told)) and not is_other)


def is_one_position(value: Value) -> bool:
    return kind(value) == "python" or bool(re.search(r"(?:^|_)(?:id|idx|index|token)$", spelling(value)))


def dtypes_of(value: Value) -> dict[str, str]:
    """In each precision."""
    built = callables(value.function) if isinstance(value, Call) and not operation_at(value) else []
    is_lifted = bool(built) and all((called(each) or "").endswith(_NORMS) for each in built)
    found = {each: "float32" if is_lifted and autocasts(value, each) else dtype(value, each) for each in Precision}
    return {
        each.value: name if name not in (PYTHON_FLOAT, PYTHON_INT) else each.activations for each, name in found.items()
    }


def range_of(value: Value) -> dict[str, Any]:
    drawn = operation(value, *_DRAWS)
    changes = operation(value, "parameter") or (operation(value, *UNIFORM) and may_be_filled_unseen(value))
    low, high = _DRAWS[drawn.name] if drawn else (-math.inf, math.inf) if changes else interval(value)
    return {"low": low, "high": high}


def may_be_filled_unseen(tensor: Value) -> bool:
    """Whether a view of it is changed in place, or it is handed to a call that is made for its effect."""
    for holder in carriers(tensor, leave_function=False):
        for user in holder.users:
            if (later := _operation_on(holder, user)) and later.name in known.CASTS | known.LAYOUT - {"getitem"}:
                if may_be_filled_unseen(later.value):
                    return True
            elif isinstance(user, Call) and is_discarded(user) and user.function is not holder:
                if spelling(user).endswith("_") and called(user):
                    return True
            elif isinstance(user, Operator) and user.name == "getitem" and any(map(_changes_its_input, user.users)):
                return True
    return False


def _operation_on(tensor: Value, user: Value) -> Operation | None:
    found = operation_at(call_of(user) or user)
    return found if found and found.operands.get("input") is tensor else None


def _changes_its_input(user: Value) -> bool:
    if isinstance(user, Operator):
        return user.name == "setitem" and isinstance(user.operands[0], Operator)
    return isinstance(user, Attribute) and user.name.endswith("_") and not user.name.endswith("__")
