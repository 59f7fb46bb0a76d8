"""One trace, from starting the command to the exit status."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from trainlint.api import UsageError
from trainlint.linting.checker import Checker
from trainlint.reporters.text import print_errors

from . import divergence, report, signals
from .checks import checks_of, events_of
from .evidence import Evidence
from .findings import judged_findings
from .gaps import gaps
from .launch import Command
from .live import Live
from .options import Options
from .spans import Spans
from .twice import Comparison, compared, obstacle


def trace(options: Options, checker: Checker) -> int:
    notebooks = [os.path.abspath(word) for word in options.words if word.endswith(".ipynb")]
    spans, twice = Spans(checker.workspace, notebooks), options.twice
    with _output(options.output_file) as stream, signals.held() as blocked, _scratch() as scratch:
        command = Command(options, Live(spans).has_events, blocked)
        runs = [first := command.run(scratch, "first")]
        if twice and not obstacle(first):
            runs.append(command.run(scratch, "second"))
        signals.allow_ending()
        comparison = compared(runs) if twice else Comparison("", is_made=False)
        events = events_of(first, spans)
        events += [divergence.event(comparison.divergence, spans)] if comparison.divergence else []
        checks = list(checks_of(first, events, comparison))
        evidence = Evidence(first, spans, comparison.is_made, comparison.divergence, events, checks, options.precision)
        errors: list[str] = []
        findings = list(judged_findings(options.words, evidence, checker, errors))
        missed = [gap for run in runs for gap in gaps(run, options.from_step)]
        closing = [*report.closing_lines(first, findings, events), *missed, *[comparison.text] * twice]
        as_json = options.output_format == "json"
        try:
            if as_json:
                report.write_json(findings, events, checks, stream)
            else:
                write = report.write_full if options.output_format == "full" else report.write_concise
                write(findings, events, checker.workspace, stream)
                closing += report.check_lines(checks)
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
