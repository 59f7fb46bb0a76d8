"""One trace, from starting the command to the exit status."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from trainlint.api import UsageError
from trainlint.linting.checker import Checker
from trainlint.reporters.text import print_errors

from . import data, divergence, non_finite, report, signals
from .evidence import Evidence
from .findings import judged_findings
from .gaps import gaps
from .launch import Command
from .spans import Spans
from .twice import Comparison, compared, obstacle


def trace(
    words: Sequence[str], steps: int | None, twice: bool, as_json: bool, output_file: str | None, checker: Checker
) -> int:
    spans = Spans(checker.workspace)
    with _output(output_file) as stream, signals.held() as blocked, _scratch() as scratch:
        command = Command(words, steps, twice, keeps_off_stdout=as_json and not output_file, blocked_signals=blocked)
        runs = [first := command.run(scratch, "first")]
        if twice and not obstacle(first):
            runs.append(command.run(scratch, "second"))
        signals.allow_ending()
        comparison = compared(runs) if twice else Comparison("", is_made=False)
        evidence = Evidence(first, spans, comparison.is_made, comparison.divergence)

        events = [*non_finite.events(first, spans), *data.events(first, spans)]
        events += [divergence.event(evidence.divergence, spans)] if evidence.divergence else []
        errors: list[str] = []
        findings = list(judged_findings(words, evidence, checker, errors))
        missed = [gap for run in runs for gap in gaps(run)]
        closing = [*report.closing_lines(first, findings, events), *missed, *[comparison.text] * twice]
        try:
            if as_json:
                report.write_json(findings, events, stream)
            else:
                report.write_full(findings, events, checker.workspace, stream)
            print(*closing, sep="\n", file=sys.stderr if as_json else stream)
            stream.flush()
        except OSError as error:
            errors.append(f"cannot write the report\n{error.strerror}")
            _discard(stream)

    try:
        print_errors(errors)
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)
    if status := runs[-1].ending.status:
        return status
    if errors or missed or (twice and not comparison.is_made):
        return 2
    return int(bool(events) or any(each.verdict.outcome != "dismissed" for each in findings))


@contextmanager
def _scratch() -> Iterator[Path]:
    """On a full disk, a path that can hold nothing: the job starts all the same."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="trainlint-", ignore_cleanup_errors=True)
    except OSError:
        yield Path(os.devnull)
        return
    with folder:
        yield Path(folder.name)


def _discard(stream: TextIO) -> None:
    """Or what is left in its buffer would fail again, and hide the command's status."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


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
