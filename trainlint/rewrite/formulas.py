"""Puts one formula in the place of another, where the code is that formula and nothing more.

A formula is Python text over the canonical operations, such as `log(1 - sigmoid(x))`. Its variables stand for:

| `x` | A floating-point tensor |
| `dim` | Any variable or literal |
| `axis`, `axes`, `flag` | A literal integer; that or a tuple of them; `True` or `False` |
| `eps` | A small constant |
| `...` | The call's other arguments, which stay as they are |
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import NamedTuple

from trainlint.analysis.constants import constant, number
from trainlint.analysis.consumers import Consumer, consumers, is_returned
from trainlint.analysis.logarithms import LARGEST_EPSILON
from trainlint.analysis.mutation import may_be_overwritten_later, result_may_be_overwritten, views
from trainlint.analysis.operations import Operation
from trainlint.analysis.survey import survey
from trainlint.analysis.values import Items, Name, Value, source_of, spelling, text_of
from trainlint.analysis.variables import reads_of
from trainlint.findings import Fix
from trainlint.knowledge import operations as known
from trainlint.knowledge.libraries import SIGNS_OF_OTHER_TENSORS
from trainlint.rewrite import certainty
from trainlint.rewrite.certainty import is_literal, is_plain
from trainlint.rewrite.edits import Rewrite

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Div: "div", ast.USub: "neg"}
_TORCH_NAME = re.compile(r"torch(?:\.\w+)+")
_VARIABLE = re.compile(r"\b(x|dim|axis|axes|flag)\b(?!=)")


class Formula(NamedTuple):
    old: str
    new: str
    """With torch's functions by their full names."""
    safe: bool = True
    """Whether the two are the same function."""
    takes_infinities: bool = True
    """False where the new one is NaN for an `x` of `-inf`, as masked logits are."""


def substitute(site: Value, formulas: Iterable[Formula], message: str | None = None) -> Fix | None:
    """The fix for the first formula that the site is."""
    if site.scope.caller or not survey(site.scope.module).is_complete:
        return None
    for formula in formulas:
        match = _Match(site).of(ast.parse(formula.old, mode="eval").body, site)
        if match:
            return _fix(match, formula, message) if _is_equivalent(match, formula) else None
    return None


def logarithm_formulas(operand: str, new: str) -> Iterator[Formula]:
    """`log(operand)`, and the same with an epsilon, which the new formula drops."""
    yield Formula(f"log({operand})", new)
    for guarded in (f"({operand}) + eps", f"clamp({operand}, eps)", f"clamp_min({operand}, eps)"):
        yield Formula(f"log({guarded})", new, safe=False)


def _is_integer(value: Value) -> bool:
    return is_literal(value) and type(constant(value)) is int


def _is_epsilon(value: Value) -> bool:
    is_named = isinstance(value, Name) and len(survey(value.scope.module).bindings[value.name]) == 1
    return (is_literal(value) or is_named) and type(size := constant(value)) is float and 0 <= size <= LARGEST_EPSILON


_ACCEPTS: dict[str, Callable[[Value], bool]] = {
    "x": lambda _: True,
    "dim": is_plain,
    "axis": _is_integer,
    "axes": lambda value: {*map(_is_integer, value.items if isinstance(value, Items) else [value])} == {True},
    "flag": lambda value: is_literal(value) and type(constant(value)) is bool,
    "eps": _is_epsilon,
}


@dataclass(frozen=True)
class _Match:
    site: Value
    operands: tuple[tuple[str, Value], ...] = ()
    steps: tuple[Operation, ...] = ()
    variables: dict[Name, Value] = field(default_factory=dict)
    """Those that hold a part of the formula, each with that part."""

    def of(self, pattern: ast.expr, value: Value) -> _Match | None:
        if isinstance(pattern, ast.Name):
            return (
                replace(self, operands=(*self.operands, (pattern.id, value))) if _ACCEPTS[pattern.id](value) else None
            )
        if isinstance(pattern, ast.Constant):
            exact = constant(value) if isinstance(pattern.value, bool) else number(value)
            is_scalar = is_literal(value) and isinstance(exact, bool) == isinstance(pattern.value, bool)
            return self if is_scalar and exact == pattern.value else None
        if isinstance(value, Name):
            source = certainty.definition(value, self.site)
            return replace(self, variables={**self.variables, value: source}).of(pattern, source) if source else None
        return self._of_operation(pattern, value)

    def _of_operation(self, pattern: ast.expr, value: Value) -> _Match | None:
        name, parts, keeps_the_rest = _taken_apart(pattern)
        found = certainty.written_operation(value)
        if not found or found.name != name or found.in_place or found.rest or not found.complete:
            return None
        names = known.OPERANDS[name][: len(parts)]
        if not (set(names) <= found.operands.keys() if keeps_the_rest else set(names) == found.operands.keys()):
            return None
        for order in permutations(names) if name == "add" else [names]:
            match: _Match | None = replace(self, steps=(*self.steps, found))
            for part, operand in zip(parts, order, strict=True):
                match = match and match.of(part, found[operand])
            if match:
                return match
        return None

    def all_of(self, variable: str) -> list[Value]:
        return list(dict.fromkeys(value for name, value in self.operands if name == variable))


def _taken_apart(pattern: ast.expr) -> tuple[str, list[ast.expr], bool]:
    """The operation, its operands in order, and whether it ends in `...`."""
    if isinstance(pattern, ast.BinOp):
        return _OPERATORS[type(pattern.op)], [pattern.left, pattern.right], False
    if isinstance(pattern, ast.UnaryOp):
        return _OPERATORS[type(pattern.op)], [pattern.operand], False
    assert isinstance(pattern, ast.Call)
    parts = [part for part in pattern.args if ast.unparse(part) != "..."]
    return ast.unparse(pattern.func), parts, parts != pattern.args


def _is_equivalent(match: _Match, formula: Formula) -> bool:
    """Whether nothing around the formula can tell the new one from the old."""
    tensors, site = match.all_of("x"), match.site
    if len({text_of(each.node) for each in tensors}) > 1 or any(map(certainty.may_hold_integers, tensors)):
        return False
    if survey(site.scope.module).words & SIGNS_OF_OTHER_TENSORS or _depends_on_strides(site):
        return False
    if not formula.takes_infinities and certainty.may_hold_infinities(tensors[0]):
        return False
    if not any(step.library for step in match.steps):  # Only methods, which other things have too.
        own_methods = survey(site.scope.module).definitions & {step.name for step in match.steps}
        if own_methods or any(map(certainty.may_not_be_a_tensor, tensors)):
            return False
    if not all(_is_private(read.name, source, match, formula.safe) for read, source in match.variables.items()):
        return False
    # Autograd refuses a tensor that has changed since an operation kept it for the backward pass.
    function = formula.new.partition("(")[0].rpartition(".")[2]
    if function in known.KEEP_THEIR_RESULT and result_may_be_overwritten(site):
        return False
    return not (function in known.KEEP_THEIR_INPUT and may_be_overwritten_later(tensors[0]))


def _depends_on_strides(result: Value) -> bool:
    """The stable functions give a contiguous tensor, so a `view` that worked after a transpose may now raise."""

    def is_one_of(names: frozenset[str]) -> Callable[[Consumer], bool]:
        return lambda each: (each.operation.name if each.operation else spelling(each.value)) in names

    transposes = known.TRANSPOSES | {"T", "mT"}
    keeps_strides = is_one_of(transposes | known.ELEMENTWISE | known.CASTS | known.words("clone detach getitem"))
    transposed = filter(is_one_of(transposes), consumers(result, keeps_strides) or ())
    later = (each for step in transposed for each in consumers(step.value, keeps_strides) or ())
    return any(map(is_one_of(known.words("view view_as")), later))


def _is_private(name: str, source: Value, match: _Match, strictly: bool) -> bool:
    """The formula's gradient will no longer pass through the variable, so nothing may hook it or ask for that."""
    reads = reads_of(name, source)
    for read in (each for each in reads or () if each not in match.variables):
        others = consumers(read, views)
        if others is None or (strictly and (is_returned(read) or any(each.is_lost for each in others))):
            return False
        if any(
            not (each.operation or each.is_lost) and getattr(each.value, "name", "") not in known.DESCRIBE_A_TENSOR
            for each in others
        ):
            return False
    return reads is not None


def _fix(match: _Match, formula: Formula, message: str | None) -> Fix | None:
    site, new = match.site, formula.new
    rewrite = Rewrite(site)

    def spelled(text: str) -> str:
        return _TORCH_NAME.sub(lambda dotted: rewrite.name(dotted[0]), text)

    if new.endswith(", ...)"):
        callee, _, new = new.removesuffix(", ...)").partition("(")
        rewrite.rename(site, spelled(callee))
        site = match.steps[0].input
    x, *other_xs = match.all_of("x")
    texts = _VARIABLE.split(new)  # Every second one is a variable.
    stays_behind = x.place.statement not in (site.place.statement, *_drop_unread(match, rewrite))
    runs_once = not (other_xs or stays_behind or texts.count("x") > 1)
    rewrite.require((runs_once or is_plain(x)) and all(map(rewrite.can_repeat, other_xs)))
    kept = texts.index("x")
    written = [
        rewrite.text(match.all_of(text)[0], _is_operand(texts, index)) if index % 2 and index != kept else spelled(text)
        for index, text in enumerate(texts)
    ]
    rewrite.keep_only(site, x, "".join(written[:kept]), "".join(written[kept + 1 :]), _is_operand(texts, kept))
    fix = rewrite.fix(message or "use " + spelled(_with_settings(formula.new, match)))
    return fix and fix._replace(safe=formula.safe)


def _is_operand(texts: list[str], index: int) -> bool:
    """Whether an operator stands beside the variable, so that it may need parentheses."""
    return texts[index - 1][-1:] not in "(=" or texts[index + 1][:1] not in "),"


def _with_settings(new: str, match: _Match) -> str:
    return _VARIABLE.sub(lambda name: "x" if name[0] == "x" else source_of(match.all_of(name[0])[0]), new)


def _drop_unread(match: _Match, rewrite: Rewrite) -> list[object]:
    """Removes the assignments that only the formula read, and returns them."""
    dropped: list[object] = []
    for read, source in sorted(match.variables.items(), key=lambda pair: -pair[1].order):
        gone = [match.site.place.statement, *dropped]
        reads = reads_of(read.name, source) or ()
        if source.place.statement not in gone and all(
            each in match.variables and each.place.statement in gone for each in reads
        ):
            dropped += [source.place.statement] * rewrite.drop_assignment(read.name, source)
    return dropped
