"""Whether the code around a formula could tell it from another that is equal on paper."""

from __future__ import annotations

from collections.abc import Callable

from trainlint.facts.consumers import Consumer, consumers, is_returned
from trainlint.facts.mutation import may_be_overwritten_later, result_may_be_overwritten, views
from trainlint.findings.rewrite import certainty
from trainlint.findings.rewrite.matching import Formula, Match
from trainlint.graph.values import Value, spelling
from trainlint.library import operations as known
from trainlint.library.packages import SIGNS_OF_OTHER_TENSORS
from trainlint.program.variables import reads_of
from trainlint.source.chunks import text_of
from trainlint.source.words import words


def is_equivalent(match: Match, formula: Formula) -> bool:
    tensors, site = match.all_of("x"), match.site
    if len({text_of(each.node) for each in tensors}) > 1 or any(map(certainty.may_hold_integers, tensors)):
        return False
    if site.scope.module.survey.words & SIGNS_OF_OTHER_TENSORS or _depends_on_strides(site):
        return False
    if not formula.takes_infinities and certainty.may_hold_infinities(tensors[0]):
        return False
    if not any(step.library for step in match.steps):  # Only methods, which other things have too.
        own_methods = site.scope.module.survey.definitions & {step.name for step in match.steps}
        if own_methods or any(map(certainty.may_not_be_a_tensor, tensors)):
            return False
    if not all(_is_private(read.name, source, match, formula.safe) for read, source in match.variables.items()):
        return False
    # Autograd refuses a tensor that has changed since an operation kept it for the backward pass.
    dotted, _, operands = formula.new.partition("(")
    function = dotted.rpartition(".")[2]
    if function in known.KEEP_THEIR_RESULT and result_may_be_overwritten(site):
        return False
    return not (
        function in known.KEEP_THEIR_INPUT and operands.startswith("x") and may_be_overwritten_later(tensors[0])
    )


def _depends_on_strides(result: Value) -> bool:
    """The stable functions give a contiguous tensor, so a `view` that worked after a transpose may now raise."""

    def is_one_of(names: frozenset[str]) -> Callable[[Consumer], bool]:
        return lambda each: (each.operation.name if each.operation else spelling(each.value)) in names

    transposes = known.TRANSPOSES | {"T", "mT"}
    keeps_strides = is_one_of(transposes | known.ELEMENTWISE | known.CASTS | words("clone detach getitem"))
    transposed = filter(is_one_of(transposes), consumers(result, keeps_strides) or ())
    later = (each for step in transposed for each in consumers(step.value, keeps_strides) or ())
    return any(map(is_one_of(words("view view_as")), later))


def _is_private(name: str, source: Value, match: Match, strictly: bool) -> bool:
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
