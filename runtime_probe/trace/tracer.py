"""One trace, from starting the command to the exit status."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from trainlint.checker import Checker
from trainlint.errors import UsageError
from trainlint.reporters.text import print_errors

from . import data, divergence, non_finite, report
from .comparison import compare
from .evidence import Evidence
from .findings import judged_findings
from .launch import Command
from .recording import Recording
from .spans import Spans


def trace(
    words: Sequence[str], steps: int | None, twice: bool, as_json: bool, output_file: str | None, checker: Checker
) -> int:
    command = Command(words, steps, journal=twice, keeps_off_stdout=as_json and not output_file)
    spans = Spans(checker.workspace)
    with _output(output_file) as stream, tempfile.TemporaryDirectory(prefix="trainlint-") as folder:
        runs = [_record(command, Path(folder, "first"))]
        first = runs[0]
        if twice and first.is_comparable:
            runs.append(_record(command, Path(folder, "second")))
        last = runs[-1]
        errors = [f"the agent gave up\n{each['fault']}" for run in runs for each in run.processes if each["fault"]]
        compared = len(runs) == 2 and last.is_comparable and not errors
        evidence = Evidence(first, spans, compared, compare(first, last) if compared else None)

        events = [*non_finite.events(first, spans), *data.events(first, spans)]
        events += [divergence.event(evidence.divergence, spans)] if evidence.divergence else []
        findings = list(judged_findings(words, evidence, checker, errors))
        if as_json:
            report.write_json(findings, events, stream)
        else:
            report.write_full(findings, events, checker.workspace, stream)
        closing = [*report.closing_lines(first, findings, events), *[_comparison(evidence, runs)] * twice]
        print(*closing, sep="\n", file=sys.stderr if as_json else stream)

    print_errors(errors)
    if last.ending.status:
        return last.ending.status
    if errors or not first.processes:
        return 2
    return int(bool(events) or any(each.verdict.outcome != "dismissed" for each in findings))


def _record(command: Command, folder: Path) -> Recording:
    return Recording.read(folder, command.run(folder))


def _comparison(evidence: Evidence, runs: list[Recording]) -> str:
    if not evidence.compared:
        which = "first" if len(runs) == 1 else "second"
        return f"No comparison: the {which} run was cut short, or its training was not seen."
    if evidence.divergence:
        return "The two runs differ."
    return "The two runs are identical in every loss, gradient and weight."


@contextmanager
def _output(path: str | None) -> Iterator[TextIO]:
    """Opened first, so that a bad path does not cost a whole run."""
    if not path:
        yield sys.stdout
        return
    if path.endswith((".py", ".ipynb")):
        raise UsageError(f"{path}: the report would overwrite source code")
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        stream = open(path, "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    with stream:
        yield stream
