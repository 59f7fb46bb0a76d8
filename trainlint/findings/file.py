"""What a rule is given: the file being linted. The index picks the code that each question has to read."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain

from trainlint.facts.algebra import overflows_only_in_fp16
from trainlint.facts.contexts import NO_TOPIC, timeline_about
from trainlint.facts.dtypes import dtype
from trainlint.facts.guards import ingredients
from trainlint.facts.loops import anchors, timeline_from, timelines_of
from trainlint.facts.splits import DATA
from trainlint.facts.timelines import Timeline
from trainlint.findings.report import Report
from trainlint.graph.definitions import Class, Function, Import, Module, Part, scopes_of
from trainlint.graph.memory import indexed
from trainlint.graph.values import Attribute, AttributeStore, Call, Name, Operator, Parameter, Value, spelling
from trainlint.index.guarded import called_under
from trainlint.index.uses import DIVISION, LARGE_NUMBER, PARAMETER, RESULT_OF, Site
from trainlint.library import layers, names, packages
from trainlint.library import operations as known
from trainlint.library.layers import LAYERS
from trainlint.library.precision import Precision
from trainlint.program.callers import in_callers, with_less_context
from trainlint.program.classes import method_of
from trainlint.program.constants import reachable
from trainlint.program.flow import Use, carriers, downstream
from trainlint.program.imports import Variable, named
from trainlint.program.operations import Operation, operation_at, possible_operations, spellings
from trainlint.program.origins import origin
from trainlint.program.reach import Topic, reach_of
from trainlint.program.references import helpers, parts_mentioning, references
from trainlint.program.runs import Run, run_of
from trainlint.program.walks import Walk

Judge = Callable[[Operation], Report | None]
_MAX_STEPS_TO_A_HELPER = 8
_MAX_HELPER_DEPTH = 3


class File:
    def __init__(self, module: Module, precisions: Sequence[Precision]) -> None:
        self.module = module
        self.precisions = precisions
        """Those that the user has set, or else all. The linter compares a report's with those in use."""

    @property
    def run(self) -> Run | None:
        """What happens when the file is started, if it is a script or a notebook."""
        return run_of(self.module)

    def calls(
        self, *wanted: str, where: Callable[[Site], object] = lambda _: True, beside: Iterable[str] = ()
    ) -> Iterator[Call]:
        """The calls that may be of one of these last names or an alias, `beside` one of those words."""
        return self._calls(
            frozenset(wanted), lambda part, site: where(site) and (not beside or _is_near(part, frozenset(beside)))
        )

    def operations(self, *wanted: str, where: Callable[[Site], object] = lambda _: True) -> Iterator[Operation]:
        """Every call of one of torch's named operations, however it is spelled."""
        found = self._calls(spellings(*wanted), lambda part, site: where(site) and _may_be_torchs(part, site))
        return _named(found, wanted)

    def values_using(self, *wanted: Iterable[str]) -> Iterator[Value]:
        """Those of the code that has a word of the first group and, there or in its helpers, one of each other."""
        first, *others = map(frozenset, wanted)
        parts = (part for part in parts_mentioning(self.module, first) if all(_is_near(part, each) for each in others))
        return (value for scope in scopes_of(parts) for value in scope.values)

    def values_where(self, is_wanted: Callable[[Part], object]) -> Iterator[Value]:
        """Those of the code that passes a test of its index."""
        return (value for scope in scopes_of(filter(is_wanted, self.module.parts)) for value in scope.values)

    def operations_using(self, wanted: Collection[str], *groups: Iterable[str]) -> Iterator[Operation]:
        """For operators, which have no word of their own: the named operations among `values_using`."""
        return operations_among(self.values_using(*groups), wanted)

    def is_imported(self, site: Site) -> bool:
        return isinstance(named(self.module, site.path), Import)

    def mentions(self, wanted: Iterable[str]) -> bool:
        """Whether its code has one of the words anywhere. If not, a rule can spare itself a costlier question."""
        return not self.module.outline.words.isdisjoint(wanted)

    def is_near(self, word: str) -> bool:
        """Whether it has the word, or may import or be imported by a file that has."""
        return self.mentions([word]) or self.module.project.is_imported_with(self.module, word, levels=2)

    def calls_passing(self, keyword: str) -> Iterator[Call]:
        parts = [
            part for part in parts_mentioning(self.module, frozenset([keyword])) if part.piece.uses.passes(keyword)
        ]
        values = (value for scope in scopes_of(parts) for value in scope.values)
        return (value for value in values if isinstance(value, Call) and keyword in value.keywords)

    def imported_large_numbers(self) -> list[str]:
        """For `values_using`: the constants of that size that it imports from the project."""
        return [
            name
            for name, _ in self.module.outline.imports
            if name.isupper() and len(name) > 2 and _is_a_number(self.module, name)
        ]

    def words_like(self, pattern: re.Pattern[str]) -> list[str]:
        """For `values_using`: those of the file's names that are telling."""
        return list(filter(pattern.search, self.module.outline.words))

    def values_leading_to(self, *wanted: str) -> Iterator[Value]:
        """Those of the code that has one of the words, or calls a function of this file that does."""
        found = _with_their_callers(self.module, frozenset(wanted))
        return (
            value for scope in scopes_of(each for each in self.module.parts if each in found) for value in scope.values
        )

    def values_of_helpers(self, *wanted: str) -> Iterator[Value]:
        """Those of the code that has one of the words, and of the functions of this file that it calls."""
        own = parts_mentioning(self.module, frozenset(wanted))
        called_here = (self.module.declared(name) for part in own for name in part.piece.uses.calls)
        parts = [*own, *(each for each in called_here if isinstance(each, Function))]
        return (value for scope in scopes_of(parts) for value in scope.values)

    def stores(self, is_wanted: Callable[[str], object]) -> Iterator[AttributeStore]:
        """The assignments to attributes of such a name."""
        parts = (part for part in self.module.parts if any(map(is_wanted, part.piece.uses.stores)))
        values = (value for scope in scopes_of(parts) for value in scope.values)
        return (value for value in values if isinstance(value, AttributeStore) and is_wanted(value.name))

    def methods(self, name: str) -> Iterator[Function]:
        return (part for part in self.module.parts if isinstance(part, Function) and part.owner and part.name == name)

    def walks(self, topic: Topic) -> Iterator[Walk]:
        """Through the script or, in any other file, through each function that holds the topic."""
        if self.run:
            yield self.run.steps(topic)
        elif not self.module.is_test:
            yield from (
                Walk([scope], topic)
                for scope in dict.fromkeys(
                    part.scope for part in self.module.parts if topic.is_in(part) and part.piece.kind != "class"
                )
            )

    def walks_under(self, tested: Iterable[str], topic: Topic) -> Iterator[Walk]:
        """Through the code that may get to the topic under a test, or a decorator, with one of those words."""
        wanted = frozenset(tested)
        parts = [each for each in self.module.parts if not wanted.isdisjoint(each.piece.decorators)]
        for part in parts_mentioning(self.module, wanted) if not self.module.is_test else ():
            parts += [part] * _may_lead(part, called_under(part.piece, wanted), topic)
        return (Walk([scope], topic) for scope in scopes_of(parts))

    def data_walks(self) -> Iterator[Walk]:
        """Through each training loop or else the script, each function that names both kinds of data, and the hooks."""
        if self.module.is_test:
            return
        own = self._training_runs()
        yield from (each.widened(DATA) for each in own if each.reach.leading_to(DATA))
        if self.run:
            yield from [] if own else [self.run.steps(DATA)]
            return
        has_data = self.mentions(["eval_dataset"]) or any(self.words_like(names.LOADER)) or self.mentions(["train"])
        validation = frozenset(self.words_like(names.VALIDATION_DATA) if has_data else ())
        for part in parts_mentioning(self.module, validation):
            if any(map(names.TRAINING.search, part.piece.uses.words)) and any(map(DATA.is_in, helpers(part, depth=1))):
                yield Walk([part.scope], DATA)
        for hook in self.methods("val_dataloader"):
            if hook.owner and (other := method_of(hook.owner, "train_dataloader")):
                yield Walk([other.scope, hook.scope], DATA, reach=reach_of(hook.owner))

    def calls_in(self, is_wanted: Callable[[Part], object], *wanted: str) -> Iterator[Call]:
        """Like `calls`, in the code that passes a test of its index, or that only hands a result on."""
        return self._calls(frozenset(wanted), lambda part, _: _hands_on(part) or is_wanted(part))

    def formulas(self, wanted: Collection[str], judge: Judge, fed_by: Sequence[str]) -> Iterator[Report]:
        """Judges each named operation as it stands, and wherever the result of one `fed_by` reaches it."""
        own = list(self.operations(*wanted))
        yield from filter(None, map(judge, own))
        is_open = any(
            isinstance(origin(each), Parameter) for found in own for each in ingredients(found.input, limit=8)
        )
        ends = spellings(*wanted) | ({DIVISION} if "div" in wanted else set())
        sources = self._calls(
            spellings(*fed_by), lambda part, site: _may_be_torchs(part, site) and (is_open or _may_hand_on(part, ends))
        )
        for source in _named(sources, fed_by):
            for use in downstream(source.value, lambda use: _keeps_the_formula(use, wanted)):
                if use.operation.name in wanted and use.operation not in own:
                    yield from self._in_context(use.operation, judge)

    def losses(self, wanted: Collection[str], judge: Judge) -> Iterator[Report]:
        """Judges each named loss as it stands, and with each model and criterion that the project gives it."""
        own = list(self.operations(*wanted))
        yield from filter(None, map(judge, own))
        topic = Topic(spellings(*wanted))
        walks: list[Walk] = [each for each in timelines_of(self.module) if each.reach.leading_to(topic)]
        walks += [self.run.steps(topic)] if self.run else []
        written = list(self.calls(*spellings(*wanted)))
        built = (call for call in written if spelling(call) in LAYERS)
        handed_on = (
            user for call in built for holder in carriers(call) if holder.scope.caller for user in holder.users
        )
        twins = (twin for found in own for twin in in_callers(found.value))
        judged = set()
        chosen = (call for call in written if len(call.inputs) > 2 and not operation_at(call))
        calls = chain(
            chosen, twins, handed_on, (call for walk in walks for call in walk.calls() if len(call.inputs) > 2)
        )
        for found in (each for call in calls for each in possible_operations(call) if each.name in wanted):
            for report in self._in_context(found, judge) if found.value.spot not in judged else ():
                judged.add(found.value.spot)
                yield report

    def _in_context(self, found: Operation, judge: Judge) -> Iterator[Report]:
        """A fault belongs to the file of the innermost function that shows it by itself."""
        if (report := judge(found)) and reachable(found.value):
            views = (
                one
                for each in with_less_context(found.value)
                for one in possible_operations(each)
                if one.name == found.name
            )
            view, narrow = next(((each, one) for each in views if (one := judge(each))), (found, report))
            *_, site = view.value.call_chain()
            if site.scope.module is self.module:
                yield narrow

    def loops(self, judge: Callable[[Timeline], Iterable[Report]]) -> Iterator[Report]:
        """Judges each training loop that this file has a part in, as the project runs it."""
        timelines = timelines_of(self.module)
        found = [(timeline, report) for timeline in timelines for report in judge(timeline) if reachable(report.at)]
        for timeline, report in {report.at.spot: (timeline, report) for timeline, report in reversed(found)}.values():
            values = (report.at, *(each for each, _ in report.related if isinstance(each, Value)))
            sites = (site for at in values for site in at.call_chain())
            home = next((site for site in sites if anchors(site.scope.module)), None)
            if home and home.scope.module is self.module:
                narrow = (
                    _narrowest(report, timeline, judge)
                    if home is report.at
                    else replace(report, at=home, related=[*report.related, (report.at, "it happens here")])
                )
                runs = {step for each in timelines for step in each if step.spot == report.at.spot}
                yield narrow if runs <= {each.at for _, each in found} else replace(narrow, fix=None)

    def in_runs(
        self, topic: Callable[[Timeline], Topic], judge: Callable[[Timeline], Iterable[Report]]
    ) -> Iterator[Report]:
        """Judges each training loop with its set-up, as far as that leads to the topic. Its start gets the findings."""
        for timeline in self._training_runs():
            yield from judge(timeline.widened(topic(timeline)))

    def _training_runs(self) -> list[Timeline]:
        """Those that start in this file. A script may leave the whole loop to another."""
        own = [each for each in timelines_of(self.module) if each.scope.module is self.module]
        if not own and self.run and self.run.reach.calling("backward"):
            own = [timeline_about(self.module, None, NO_TOPIC)]
        return [each for each in own if each.of("backward")]

    def may_be(self, dtypes: Container[str], value: Value) -> list[Precision]:
        """The precisions in which the value is computed, and in one of those dtypes."""
        return [each for each in self.precisions if dtype(value, each) in dtypes and reachable(value, each)]

    def may_overflow(self, exp: Operation) -> list[Precision] | None:
        """The precisions in which the exponential can, or `None` for all."""
        return self.may_be(["float16"], exp.value) if overflows_only_in_fp16(exp) else None

    def _calls(self, wanted: frozenset[str], where: Callable[[Part, Site], object]) -> Iterator[Call]:
        outline = self.module.outline
        # A layer that is given no name may go to a constructor, and be called as whichever field holds its parameter.
        is_handed_on = any(word in LAYERS and not outline.is_assigned(word) for word in wanted & outline.words)
        spelled = outline.synonyms(wanted | {PARAMETER} if is_handed_on else wanted)
        parts = (
            [part for part in self.module.parts if _uses(part, wanted, spelled, where)]
            if spelled & outline.words
            else []
        )
        calls = (value for scope in scopes_of(parts) for value in scope.values if isinstance(value, Call))
        return (call for call in calls if _may_call(call, spelled))


def _uses(part: Part, wanted: frozenset[str], spelled: frozenset[str], where: Callable[[Part, Site], object]) -> bool:
    """Whether it calls one of the words or an alias, or reads one in order to call it under another name."""
    uses = part.piece.uses
    if not uses.mentions(spelled):
        return False
    for name in spelled & uses.calls.keys():
        is_alias = name not in wanted or any(
            name in part.module.outline.synonyms(frozenset([each]))
            for each in wanted & part.module.outline.words
            if each[0].isupper() and each != name
        )
        if is_alias or any(where(part, site) for site in uses.calls[name]):
            return True
    return any(word in spelled and name in uses.calls for name, word in uses.sources if word != PARAMETER)


def _may_hand_on(part: Part, ends: frozenset[str]) -> bool:
    """Whether it has one of the words, or calls a function or an object of the project's that may."""
    callers = parts_mentioning(part.module, frozenset([part.piece.name])) if not part.owner and part.piece.name else []
    if any(_has_torchs(each, ends) for each in (part, *callers)):
        return True
    fields = [
        name for name, sites in part.piece.uses.calls.items() if any(each.path == f"self.{name}" for each in sites)
    ]
    made = [
        word
        for each in (part.owner.parts if part.owner and fields else ())
        for name, word in each.piece.uses.sources
        if name[1:] in fields
    ]
    classes = (named(part.module, word) for word in made if word[0].isupper() and word not in layers.WITH_WEIGHTS)
    methods = (each for cls in classes if isinstance(cls, Class) for each in cls.methods())
    parameters = {
        name
        for each in (part.owner.parts if part.owner and made else ())
        for name, word in each.piece.uses.sources
        if word == PARAMETER
    }
    is_injected = any(word.removeprefix(RESULT_OF) in parameters for word in made) and _is_built_with(part, ends)
    return is_injected or any(_has_torchs(each, ends) for each in chain(helpers(part, depth=2), methods))


def _is_built_with(part: Part, ends: frozenset[str]) -> bool:
    """Whether the code of its own file that builds its class also names something that has one of the words."""
    builders = parts_mentioning(part.module, frozenset([part.owner.name])) if part.owner else []
    given = (each for builder in builders for cls in references(builder).classes for each in cls.methods())
    return any(_has_torchs(each, ends) for each in given)


def _has_torchs(part: Part, wanted: frozenset[str]) -> bool:
    uses = part.piece.uses
    return any(_may_be_torchs(part, site) for name in wanted & uses.calls.keys() for site in uses.calls[name]) or (
        DIVISION in wanted and DIVISION in uses.words
    )


def _is_a_number(module: Module, name: str) -> bool:
    found = named(module, name)
    assigned = found.module.assigning(found.name) if isinstance(found, Variable) else []
    return any(each.piece.uses.mentions([LARGE_NUMBER, "finfo"]) for each in assigned)


def _may_be_torchs(part: Part, site: Site) -> bool:
    """`self.log` and `math.log` are not."""
    head, _, rest = site.path.partition(".")
    imported = part.module.declared(head)
    if isinstance(imported, Import) and rest:
        return imported.dotted.partition(".")[0] not in packages.WITHOUT_TENSORS
    return not (head == "self" and "." not in rest)


def operations_among(values: Iterable[Value], wanted: Collection[str]) -> Iterator[Operation]:
    spelled = spellings(*wanted)
    likely = (
        each
        for each in values
        if type(each) is Operator or _may_call(each, each.scope.module.outline.synonyms(spelled))
    )
    return _named(likely, wanted)


def _may_call(value: Value, spelled: Container[str]) -> bool:
    """Looking up `self.name` costs a constructor."""
    if type(value) is not Call:
        return False
    callee = value.function
    return not isinstance(callee, Name | Attribute) or callee.target is not None or callee.name in spelled


def _may_lead(part: Part, calls: Set[str], topic: Topic) -> bool:
    """Whether those of its calls may get to the topic."""
    if not calls.isdisjoint((*topic.names, *topic.keywords)):
        return True
    reach = reach_of(part if isinstance(part, Function) else part.module) if calls - packages.RECORDING_CALLS else None
    return any(each.piece.name in calls for each in (reach.leading_to(topic) if reach else ()))


def _hands_on(part: Part) -> bool:
    return isinstance(part, Function) and not part.owner and len(part.piece.uses.calls) <= 2


def _is_near(part: Part, wanted: frozenset[str]) -> bool:
    """In the part, or in a function of its file that it leads to."""
    return part in _with_their_callers(part.module, wanted)


@indexed
def _with_their_callers(module: Module, wanted: frozenset[str]) -> set[Part]:
    found = set(level := parts_mentioning(module, wanted))
    for _ in range(_MAX_HELPER_DEPTH):
        called_names = {each.piece.name for each in level} - {"", "forward", "__init__"}
        level = (
            [each for each in module.parts if each not in found and each.piece.uses.calls_any(called_names)]
            if called_names
            else []
        )
        found.update(level)
    return found


def _named(values: Iterable[Value], wanted: Collection[str]) -> Iterator[Operation]:
    return (found for found in map(operation_at, values) if found and found.name in wanted)


def _keeps_the_formula(use: Use, ends: Collection[str]) -> bool:
    name = use.operation.name
    is_simple = name in known.SAME_ELEMENTS or name in known.ELEMENTWISE or name in ("sum", "mean", "dropout")
    return is_simple and name not in ends and len(use.path()) < _MAX_STEPS_TO_A_HELPER


def _narrowest(report: Report, timeline: Timeline, judge: Callable[[Timeline], Iterable[Report]]) -> Report:
    """The same finding from the innermost function that shows it, where a fix and the probe have the least to read."""
    for site in report.at.call_chain():
        if site.scope is not timeline.scope and site.scope.function:
            for narrow in judge(timeline_from(site.scope.function)):
                if narrow.at.spot == report.at.spot:
                    return narrow
    return report
