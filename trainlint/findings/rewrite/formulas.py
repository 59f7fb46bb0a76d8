"""Puts one formula in the place of another, where the code is that formula and nothing more."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from trainlint.findings.finding import Fix
from trainlint.findings.rewrite.certainty import is_plain
from trainlint.findings.rewrite.edits import Rewrite
from trainlint.findings.rewrite.equivalence import is_equivalent
from trainlint.findings.rewrite.matching import Formula, Match, match_of
from trainlint.graph.values import Value, source_of
from trainlint.program.variables import reads_of

_TORCH_NAME = re.compile(r"torch(?:\.\w+)+")
_VARIABLE = re.compile(r"\b(x|dim|axis|axes|flag)\b(?!=)")


def substitute(site: Value, formulas: Iterable[Formula], message: str | None = None) -> Fix | None:
    """The fix for the first formula that the site is."""
    if site.scope.caller or not site.scope.module.survey.is_complete:
        return None
    for formula in formulas:
        if match := match_of(formula, site):
            return _fix(match, formula, message) if is_equivalent(match, formula) else None
    return None


def logarithm_formulas(operand: str, new: str) -> Iterator[Formula]:
    """`log(operand)`, and the same with an epsilon, which the new formula drops."""
    yield Formula(f"log({operand})", new)
    for guarded in (f"({operand}) + eps", f"clamp({operand}, eps)", f"clamp_min({operand}, eps)"):
        yield Formula(f"log({guarded})", new, safe=False)


def _fix(match: Match, formula: Formula, message: str | None) -> Fix | None:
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


def _with_settings(new: str, match: Match) -> str:
    return _VARIABLE.sub(lambda name: "x" if name[0] == "x" else source_of(match.all_of(name[0])[0]), new)


def _drop_unread(match: Match, rewrite: Rewrite) -> list[object]:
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
