"""Makes an input, a size, a dtype or a setting of what a slice does not compute."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trainlint.api import (
    Call,
    Parameter,
    Precision,
    Value,
    called,
    constant,
    dtype_meant,
    given_name,
    is_named,
    kind,
    lowest_fill,
    named_dtype,
    names,
    source_of,
    spelling,
    targets,
)

from . import unknowns
from .program import literal
from .wants import Want

if TYPE_CHECKING:
    from .slicer import Slicer

LARGEST_SIZE = 16
"""A larger size is kept only where it is written out. Otherwise the worker finds one."""
_TRIED: dict[str, tuple[float, ...]] = {
    "factor": (1.0, 0.01, 100.0),
    "epsilon": (1e-3, 1e-12),
    "bound": (1e-3, 1e-12, 1.0, 1e4, -1e4),
}
"""For a number that is set out of sight."""


def unknown(slicer: Slicer, value: Value, source: Value, want: Want) -> str:
    if want == "size":
        exact = constant(source)
        return literal(exact) if type(exact) is int and exact <= LARGEST_SIZE else size(slicer, value)
    is_a_number = want in ("axis", "length") or (want not in ("tensor", "condition") and unknowns.is_a_number(source))
    is_a_number |= want == "limit" and isinstance(source, Parameter) and not kind(source)
    if want == "dtype":
        return _dtype(slicer, value, source)
    if is_a_number and want != "index":
        return _number(slicer, value, source, want)
    is_open = unknowns.is_open(slicer.way, source)
    is_flags = want == "condition" or unknowns.holds_flags(value) or unknowns.holds_flags(source)
    role: str = want if want in ("classes", "index") else "mask" if is_flags else "values"
    role = "additive" if role in ("mask", "values") and want != "condition" and lowest_fill(source) else role
    role = "additive" if want == "term" and is_flags else role
    facts = {"dtypes": unknowns.dtypes_of(source), **unknowns.range_of(source), "is_open": is_open}
    if role == "values":
        facts["is_dense"] = unknowns.is_dense(slicer.way, source)
        facts["may_be_bounded"] = unknowns.may_end_in_a_bound(slicer.way, source)
    facts["has_known_dtype"] = not unknowns.may_be_cast_unseen(source)
    if want == "index":
        facts["is_scalar"] = unknowns.is_one_position(value)
    name = slicer.program.input(spelling(value) or given_name(source), role, source_of(source), **facts)
    slicer.not_run[name] = source
    return name


def size(slicer: Slicer, value: Value) -> str:
    return slicer.program.input(spelling(value), "size", source_of(value))


def _dtype(slicer: Slicer, value: Value, source: Value) -> str:
    if isinstance(source, Parameter) and source.default and (name := named_dtype(source.default)):
        slicer.program.assume(f"`{source.name}` keeps its default of torch.{name}")
        return f"torch.{name}"
    is_open = (
        not isinstance(source, Call)
        or called(source) == "torch.get_default_dtype"
        or (not called(source) and not targets(source))
    )
    dtypes = {each.value: dtype_meant(source, each) or each.activations for each in Precision}
    return slicer.program.input("dtype", "dtype", source_of(value), dtypes=dtypes, has_known_dtype=is_open)


def _number(slicer: Slicer, value: Value, source: Value, want: Want) -> str:
    if settings := slicer.way.settings(source):
        picked = slicer.way.pick(source.spot, settings)
        if len(settings) > 1:
            slicer.program.assume(f"`{source_of(value)}` is {picked!r}")
        if isinstance(picked, int | float | str):
            return literal(picked)
    if want in ("axis", "length"):
        assumed = -1 if want == "axis" else 4096
        slicer.program.assume(f"`{source_of(value)}` is {assumed}")
        return literal(assumed)
    is_an_epsilon = is_named(value, names.EPSILON) or is_named(source, names.EPSILON)
    use = "epsilon" if is_an_epsilon else "bound" if want in ("bound", "limit") else "factor"
    if is_named(value, names.IGNORED_LABEL):
        return literal(-100)
    return slicer.program.input(spelling(value), "setting", source_of(value), use=use, tries=_TRIED[use])
