"""What a value is computed from, so that a slice does not take for free what another of its inputs decides."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Sequence

from trainlint.api import (
    UNKNOWN,
    Attribute,
    Call,
    Choice,
    Element,
    Items,
    Operation,
    Value,
    called,
    constant,
    identity,
    instance,
    is_mask,
    kind,
    known,
    operation,
    operation_at,
    origin,
    spelling,
    words,
)

from .patterns import is_named_for_positions, is_pairwise
from .reorderings import RANKINGS

MAX_SOURCES = 200
_SET_FREE = known.PRODUCTS | words("layer_norm isnan isfinite size dim numel finfo") | known.LIKE_CONSTRUCTORS
"""They have weights, or read next to nothing of their input."""
_SETS_FREE = re.compile(r"conv|linear|embedding|_norm$|^len$|^range$|^isinf$|^checkpoint$")
"""The same, among functions that the analysis does not know."""
_SELECTORS = words("mask condition index target")
_PARTS = words("values indices data T mT")


def sources(value: Value, ends: Collection[Hashable] = (), through_selectors: bool = True) -> list[Value]:
    """The value's origin, then those of which it is a fixed function. A learned layer's output can be anything."""
    found = [origin(value)]
    for current in found:
        if len(found) < MAX_SOURCES and identity(current) not in ends:
            parts = dict.fromkeys(map(origin, _parts(current, through_selectors)))
            found += [part for part in parts if part not in found and constant(part) is UNKNOWN]
    return found


def is_computed_from(value: Value, wanted: Collection[Hashable]) -> bool:
    """Masks and indices do not count: they say where values lie, and not how large those are."""
    shared = (each for each in sources(value) if identity(each) in wanted) if wanted else ()
    return any(not is_mask(each) and not is_named_for_positions(each) for each in shared)


def is_ranked(value: Value) -> bool:
    """Whether the value comes from the order of some elements, as the top k do."""
    return any(map(_ranks, sources(value)))


def _ranks(source: Value) -> bool:
    if extreme := operation(source, "max", "min", "amax", "amin"):
        return not is_pairwise(extreme) and not is_mask(extreme.input)
    return isinstance(source, Call) and spelling(source) in RANKINGS


def _parts(source: Value, through_selectors: bool) -> Sequence[Value]:
    if found := operation_at(source):
        return _operands(found, through_selectors)
    if isinstance(source, Choice | Element | Items) or (isinstance(source, Attribute) and source.name in _PARTS):
        return source.inputs
    if not isinstance(source, Call) or _SETS_FREE.search(spelling(source)):
        return ()
    if called(source):
        return source.inputs[1:]
    if isinstance(source.function, Attribute) and not instance(receiver := source.function.base):
        return [receiver, *source.inputs[1:]] if kind(receiver) == "tensor" else [receiver]
    return ()


def _operands(found: Operation, through_selectors: bool) -> Sequence[Value]:
    if found.name in _SET_FREE or (found.name in known.COMPARISONS and not through_selectors):
        return ()
    names = {"input"} if found.name in known.SAME_ELEMENTS else found.operands.keys()
    names = names | _SELECTORS if through_selectors else names - _SELECTORS
    return [each for name, each in found.operands.items() if name in names]
