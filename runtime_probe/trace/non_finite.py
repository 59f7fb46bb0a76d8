"""The event for the first non-finite value that did harm."""

from __future__ import annotations

import math
from collections.abc import Iterator

from trainlint.api import Related

from .agent.messages import BATCH, OUTSIDE, PART, Failure, Moment, Operand
from .event import Event
from .recording import Recording
from .spans import Spans
from .wording import dtype_text, operand_text, operator_text, range_text


def events(recording: Recording, spans: Spans) -> Iterator[Event]:
    failures = [(each["failure"], each["rank"]) for each in recording.processes if each["failure"]]
    if not failures:
        return
    # The other ranks only receive it.
    failure, rank = min(failures, key=lambda each: (each[0]["step"], _was_given(each[0]["source"])))
    source, turned_nan, too_large = failure["source"], failure["turned_nan"], failure["too_large"]
    blamed = _blamed(failure)
    notes = []
    if too_large:
        grown = range_text(too_large["result"]["low"], too_large["result"]["high"])
        notes.append((too_large, f"the operand grows to {grown} here"))
    notes.append((source, f"it becomes {_kind(source['result'])} here"))
    if turned_nan:
        notes.append((turned_nan, f"{operator_text(turned_nan)} turns it into NaN here"))
    span = spans.innermost(blamed["stack"])
    related = {spans.innermost(moment["stack"]): text for moment, text in notes if moment["stack"]}
    related.setdefault(spans.users_own(blamed["stack"]), "called from here")
    failing = source if blamed is too_large else blamed
    yield Event(
        "non-finite",
        span,
        failure["step"],
        rank,
        f"{_story(failure, blamed, recording)}; it reaches {failure['reached']}",
        tuple(Related(where, text) for where, text in related.items() if where != span),
        {
            "operator": failing["operator"],
            "pass": None if _was_given(failing) else "backward" if failing["node"] else "forward",
            "module": failing["module"],
            "operands": [operand_text(operand) for operand in failing["operands"]],
        },
    )


def _blamed(failure: Failure) -> Moment:
    """The line to change: a constant that does not fit, or the operator that could not take a mask's infinity."""
    if failure["from_constant"] and failure["too_large"]:
        return failure["too_large"]
    if failure["deliberate"] and failure["turned_nan"] and failure["source"]["operator"] != BATCH:
        return failure["turned_nan"]
    return failure["source"]


def _story(failure: Failure, blamed: Moment, recording: Recording) -> str:
    source = failure["source"]
    kind = _kind(source["result"])
    if blamed is failure["too_large"]:
        extremes = blamed["result"]["low"], blamed["result"]["high"]
        constant = max(blamed["numbers"] or extremes, key=abs)
        dtype = dtype_text(source["result"]["dtype"])
        return f"{range_text(constant, constant)} does not fit {dtype}, so {_operator(source)} gives {kind}"
    if blamed is not source:
        return f"{_operator(blamed)} gives NaN for an operand that holds {kind}"
    if source["operator"] == BATCH:
        return f"a batch from this loader holds {kind}" + (f" in its field {source['note']}" if source["note"] else "")
    if source["operator"].startswith("nll_loss") and kind == "NaN" and not source["node"]:
        return "every target of the batch is ignored, as -100 is, so the mean loss is 0 / 0"
    if _was_given(source):
        makers = ["compiled code"] * ("compiled" in recording.unseen) + ["another rank"] * (len(recording.trainers) > 1)
        maker = " or ".join([*makers, "outside torch"])
        return f"a tensor that comes from {maker} already holds {kind} when it is first read here"
    dtype = dtype_text(source["result"]["dtype"])
    return f"{_operator(source)} gives {kind} in {dtype}" + " from finite operands" * bool(source["operands"])


def _operator(moment: Moment) -> str:
    return operator_text(moment) + (", the backward pass of this line," if moment["node"] else "")


def _was_given(source: Moment) -> bool:
    return source["operator"] in (OUTSIDE, PART)


def _kind(result: Operand) -> str:
    return "NaN" if math.isnan(result["low"]) else "inf" if result["high"] == math.inf else "-inf"
