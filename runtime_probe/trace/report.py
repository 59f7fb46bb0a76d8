"""Writes a trace's findings and events, for people or as JSON."""

from __future__ import annotations

import json
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from trainlint.api import FLOATS, Workspace
from trainlint.reporters import concise, full
from trainlint.reporters.json import finding_data, place_data, related_data
from trainlint.reporters.text import counted, location, printable

from .checks import Check
from .event import Event
from .findings import Judged
from .recording import Recording
from .signals import name_of
from .spans import UNKNOWN

UNSEEN = {
    "compiled": "operations inside torch.compile, only what leaves it; TORCH_COMPILE_DISABLE=1 shows them all",
    "subclass": "operations on tensor subclasses, such as DTensor",
    "captured": "operations in CUDA graphs, whether captured or replayed",
}
ENDINGS = {
    "finished": "the command finished",
    "stopped": "stopped by --steps",
    "event": "stopped by --stop-on-event",
    "cut off": "stopped, because --steps cannot count the steps of a process that is not watched",
    "failed": "the command failed with status {}",
    "interrupted": "interrupted",
}


def write_json(findings: Sequence[Judged], events: Sequence[Event], checks: Sequence[Check], stream: TextIO) -> None:
    data = {
        "findings": [finding_data(each.with_verdict(pictures=False)) for each in findings],
        "events": [_event_data(event) for event in events],
        "checks": [check._asdict() for check in checks],
    }
    print(json.dumps(data, indent=2), file=stream)


def _event_data(event: Event) -> dict[str, Any]:
    return {
        "kind": event.kind,
        "message": event.message,
        **place_data(event.span),
        "step": event.step,
        "rank": event.rank,
        "related": related_data(event.related),
        **event.details,
    }


def write_full(findings: Sequence[Judged], events: Sequence[Event], workspace: Workspace, stream: TextIO) -> None:
    print(file=stream)
    console = Console(file=stream, soft_wrap=True)
    for event in events:
        console.print(Text("\n").join(_event_lines(event, workspace)), end="\n\n")
    full.write([each.with_verdict(pictures=True) for each in findings], workspace, stream, judge="trace")


def write_concise(findings: Sequence[Judged], events: Sequence[Event], workspace: Workspace, stream: TextIO) -> None:
    for event in events:
        print(event_line(event), file=stream)
    concise.write([each.with_verdict(pictures=False) for each in findings], workspace, stream, judge="trace")


def event_line(event: Event) -> str:
    return printable(f"{location(event.span)}: {event.kind}: {event.message} (step {event.step}, rank {event.rank})")


def check_lines(checks: Sequence[Check]) -> Iterator[str]:
    """Checks with the same result share a line."""
    groups = defaultdict(list)
    for check in sorted(checks, key=lambda each: ("failed", "passed", "not checked").index(each.status)):
        groups[check.status, check.reason].append(check.kind)
    for (status, reason), kinds in groups.items():
        yield f"{status.capitalize()}: {', '.join(kinds)}" + f" ({reason})" * bool(reason) + "."


def _event_lines(event: Event, workspace: Workspace) -> Iterator[Text]:
    style = full.STYLES["error"]
    yield Text.assemble((event.kind, style), (f": {printable(event.message)}", "bold"))
    if event.span != UNKNOWN:
        yield from full.frame(event.span, workspace, "-->", style)
    for span, message in event.related:
        yield from full.frame(span, workspace, ":::", "cyan", message)
    details = event.details
    when = [f"step {event.step}", f"rank {event.rank}", details.get("pass"), details.get("module")]
    yield Text(printable("  " + ", ".join(filter(None, when))))
    for operand in details.get("operands", []):
        yield Text(f"  operand: {operand}")


def closing_lines(recording: Recording, findings: Sequence[Judged], events: Sequence[Event]) -> Iterator[str]:
    processes, ending = recording.processes, recording.ending
    ranks = len({each["rank"] for each in recording.trainers.values()})
    where = f" on {recording.device}" + f", {ranks} ranks" * (ranks > 1)
    signals = ", ".join(name_of(each) for each in dict.fromkeys(ending.signals) if each != signal.SIGINT)
    how = ENDINGS[ending.how].format(ending.status) + f", after {signals}" * bool(signals)
    yield f"Traced {counted(recording.steps, 'step')}{where}: {how}."
    verdicts = Counter(each.verdict.outcome for each in findings)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in sorted(verdicts.items()))
    yield f"{counted(len(events), 'event')}, {counted(len(findings), 'finding')}{f' ({tally})' * bool(tally)}."
    if ending.left_running:
        yield f"Still running, and no longer watched: {ending.left_running} of the command's processes."
    if forgiven := max((each["forgiven"] for each in processes), default=0):
        yield f"No alarm: scaled gradients overflowed {counted(forgiven, 'time')}, and a GradScaler skips such steps."
    peaks = {
        name: peak for each in processes for name, peak in each["checks"]["half-overflow"].get("peaks", ()) if peak
    }
    if closest := sorted(peaks, key=peaks.__getitem__, reverse=True)[:3]:
        shares = (
            f"{printable(name)} at {peaks[name]:,.0f} ({peaks[name] / FLOATS['float16'].max:.1%})" for name in closest
        )
        yield f"Closest to the limit of fp16: {', '.join(shares)}."
    for reason in sorted(recording.unseen):
        yield f"Not seen: {UNSEEN[reason]}."
