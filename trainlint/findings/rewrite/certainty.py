"""What a fix may rely on. A rule goes by what is likely; a fix needs what no caller, subclass or checkpoint changes."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from trainlint.facts.consumers import consumers
from trainlint.facts.dtypes import kind, may_be_integer
from trainlint.facts.guards import conditions, ingredients
from trainlint.facts.mutation import overwritten_by
from trainlint.facts.neighbours import any_file_near, twins
from trainlint.facts.roles import is_a_parameter
from trainlint.graph.values import (
    Attribute,
    AttributeStore,
    Call,
    Constant,
    Defined,
    Items,
    Name,
    Opaque,
    Operator,
    Parameter,
    Value,
    is_discarded,
    spelling,
)
from trainlint.library.packages import TENSOR_LOOKALIKES
from trainlint.program.callers import in_callers
from trainlint.program.instances import instance
from trainlint.program.operations import Operation, operation_at
from trainlint.program.origins import origin, present
from trainlint.program.variables import row_of

_COUNT = ("argsort", "bincount", "count_nonzero", "nonzero")
_MAKE_LITERALS = ("builtins.float", "builtins.int", "torch.finfo")


def library_name(value: Value) -> str | None:
    """The dotted name, where the value is an import or a builtin as it is written, not a variable that holds one."""
    if isinstance(value, Attribute):
        base = None if value.target else library_name(value.base)
        return base and f"{base}.{value.name}"
    if not isinstance(value, Name):
        return None
    names, row = value.scope.module.survey, row_of(value)
    return names.imported_as(value.name, row) if names.bindings_at(value.name, row) else f"builtins.{value.name}"


def is_literal(value: Value) -> bool:
    """`-1e9`, `(1, 2)`, `float("-inf")`, `torch.finfo(torch.float32).min`: the same in every run, without effects."""
    match value:
        case Constant():
            return True
        case Operator() | Items():
            return all(map(is_literal, value.inputs))
        case Call():
            return library_name(value.function) in _MAKE_LITERALS and all(map(is_literal, value.inputs[1:]))
        case Attribute(base=Call() as base):
            return is_literal(base)
    return (library_name(value) or "").partition(".")[0] in ("math", "numpy", "torch")


def is_plain(value: Value) -> bool:
    """Variables and arithmetic on them. An attribute or an item may be computed, and differently each time."""
    if isinstance(value, Operator | Items) and getattr(value, "name", "") not in ("getitem", "comprehension"):
        return all(map(is_plain, value.inputs))
    return isinstance(value, Name | Constant)


def written_operation(value: Value) -> Operation | None:
    """The operation, where it is an operator, a method or a function of torch, and not an object that applies one."""
    found = operation_at(value)
    if found is None or not isinstance(value, Call):
        return found
    if found.library is None:
        return found if isinstance(value.function, Attribute) and not value.function.target else None
    return found if (library_name(value.function) or "").startswith("torch.") else None


def definition(read: Name, site: Value) -> Value | None:
    """The right side of `name = ...`, where it would give the same, gradients included, if it ran at the site."""
    source = read.target
    statement = source.place.statement if source else None
    if not (source and isinstance(statement, cst.Assign | cst.AnnAssign) and statement.value is source.node):
        return None
    names, document = site.scope.module.survey, site.scope.module.document
    start, end = (each.place.parsed.extent(each.node)[0] for each in (source, site))
    first_row = source.place.parsed.extent(statement)[0].row
    own = [binding for binding in names.bindings_at(read.name, end.row) if first_row <= binding.row < end.row]
    around_source, around_site = set(source.regions()), set(site.regions())
    is_straight = (
        around_source <= around_site
        and all(region.kind in ("if", "else") for region in around_site - around_source)
        and all(end.row in binding.block for binding in own)
        and not isinstance(site.place.statement, cst.While)
        and document.span(start, start).cell == document.span(end, end).cell
    )
    has_one_name = isinstance(statement, cst.AnnAssign) or len(statement.targets) == 1
    between = site.scope.values[source.order + 1 : site.order]
    return source if is_straight and has_one_name and len(own) == 1 and not any(map(_has_effects, between)) else None


def _has_effects(step: Value) -> bool:
    if not isinstance(step, Call):
        return isinstance(step, AttributeStore | Opaque | Defined) or overwritten_by(step) is not None
    return is_discarded(step) or not written_operation(step) or overwritten_by(step) is not None


def in_every_call(value: Value) -> Iterator[Value]:
    """The value as it stands, then with the arguments of each call in the project."""
    yield value
    yield from twins(value)


def may_not_be_a_tensor(value: Value) -> bool:
    """Whether it is seen to be something else, in some call, or its file knows other things with a tensor's methods."""
    options = [option for context in in_every_call(value) for option in present(context)]
    if any(instance(option) or kind(option) in ("python", "numpy") for option in options if not _is_optional(option)):
        return True
    packages = {dotted.partition(".")[0] for dotted in value.scope.module.survey.imports}
    return not TENSOR_LOOKALIKES.isdisjoint(packages)


def _is_optional(value: Value) -> bool:
    return isinstance(value, Parameter) and isinstance(value.default, Constant) and value.default.value is None


def may_hold_integers(value: Value) -> bool:
    return any(may_be_integer(each) or spelling(origin(each)) in _COUNT for each in (value, *in_callers(value)))


def may_hold_infinities(value: Value) -> bool:
    """Masks put `-inf` into logits, as a constant or as the logarithm of 0."""
    parts = (part for context in in_every_call(value) for part in ingredients(origin(context)))
    return any(spelling(part) == "log" for part in parts) or any_file_near(value, lambda names: "-inf" in names.words)


def may_be_trained(tensor: Value) -> bool:
    """Whether it is seen to be a leaf whose gradient someone wants, in some call."""
    sources = [source for context in in_every_call(tensor) for source in (context, *present(context))]
    return any(
        is_a_parameter(source)
        or "requires_grad" in getattr(source, "keywords", ())
        or spelling(source) == "requires_grad_"
        for source in sources
    ) or any(spelling(each.value) in ("grad", "requires_grad") for each in consumers(tensor) or ())


def is_never_skipped(later: Value, earlier: Value) -> bool:
    """Whether each run of `earlier` leads on to `later`, in the same scope and block."""
    first, last = row_of(earlier), row_of(later)
    return (
        later.scope is earlier.scope
        and conditions(later) == conditions(earlier)
        and not any(first < row < last for row in later.scope.module.survey.jump_rows)
    )
