"""`trainlint check`, and the part of `trainlint probe` that is the same."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from trainlint import reporters
from trainlint.commands import editing
from trainlint.commands.inputs import Inputs
from trainlint.findings.finding import UNREADABLE, Finding
from trainlint.findings.fixes import Change
from trainlint.linting.cache import FOLDER_NAME, Cache
from trainlint.linting.checker import Checker
from trainlint.linting.config import KEYS, Configuration
from trainlint.linting.runner import lint_files
from trainlint.reporters.summary import closing_lines, dormant_lines, write_statistics
from trainlint.reporters.text import counted, print_errors, printable
from trainlint.source.errors import UsageError

Judge = Callable[[list[Finding], Checker], list[Finding]]
"""Decides which findings stand, and may give them verdicts."""
NO_FILES = "no files to check: the paths hold no .py or .ipynb file that is not excluded or ignored"


def run(arguments: Namespace) -> int:
    return Check(arguments, lambda findings, _: [finding for finding in findings if not finding.guarded]).run()


class Check:
    def __init__(self, arguments: Namespace, judge: Judge) -> None:
        if arguments.diff and (arguments.add_ignore or arguments.write_baseline):
            raise UsageError("--diff shows fixes; it does not go with --add-ignore or --write-baseline")
        flags = {key: value for key in KEYS if (value := getattr(arguments, key.replace("-", "_"), None)) is not None}
        configuration = Configuration(flags, arguments.config, arguments.isolated)
        self.arguments = arguments
        self.judge = judge
        self.inputs = Inputs(arguments, configuration)
        self.checker = Checker(configuration, self.inputs.workspace(), use_baseline=not arguments.write_baseline)
        self.errors: list[str] = []
        self.incomplete: set[str] = set()
        self.dormant = 0

    def run(self) -> int:
        if not self.inputs.paths:
            print(f"trainlint: warning: {NO_FILES}", file=sys.stderr)
        status = self._act(self._findings())
        print_errors(self.errors)
        return 2 if self.errors else 0 if self.arguments.exit_zero else status

    def _act(self, findings: list[Finding]) -> int:
        arguments = self.arguments
        if name := arguments.write_baseline:
            count = editing.write_baseline(name, self.inputs.paths, findings, self.incomplete, self.checker)
            return self._close_without_report(f"Recorded {counted(count, 'finding')} in {name}", count, findings)
        changes: list[Change] = []
        if arguments.add_ignore:
            changes = editing.ignores(findings, self.checker, self.errors)
        elif arguments.fix or arguments.diff:
            changes = editing.fixes(findings, self.checker, self.errors)
        if arguments.diff:
            with self._output() as stream:
                stream.writelines(editing.diff(changes, self.checker.workspace, escape=stream.isatty()))
            count = sum(change.applied for change in changes)
            status = self._close_without_report(f"Would fix {counted(count, 'finding')}", count, findings)
            return 1 if changes else status
        applied = sum(
            change.applied
            for change in changes
            if self.inputs.save(change.document, self.checker.workspace, self.errors)
        )
        if self.inputs.from_stdin and (arguments.fix or arguments.add_ignore):
            sys.stdout.buffer.write(self.inputs.stdin_content)
        if changes:
            self.checker.workspace = self.inputs.workspace()
            findings = self._findings()
        if arguments.add_ignore:
            self._tell(f"Suppressed {counted(applied, 'finding')}.")
        self._report(findings, fixed=applied * arguments.fix)
        return int(
            any(not finding.dismissed for finding in findings) or bool(applied and arguments.exit_non_zero_on_fix)
        )

    def _close_without_report(self, done: str, count: int, findings: list[Finding]) -> int:
        """What was not checked is named all the same, and fails the run."""
        unchecked = [finding for finding in findings if finding.code == UNREADABLE]
        reporters.write("concise", unchecked, self.checker.workspace, sys.stderr)
        is_incomplete = bool(unchecked or self.errors)
        if count or not is_incomplete:
            self._tell(f"{done}.")
        if is_incomplete:
            self._tell("The run is incomplete.")
        return int(bool(unchecked))

    def _findings(self) -> list[Finding]:
        checker = self.checker
        outcome = lint_files(self.inputs.paths, checker.configuration, checker.workspace, self._cache())
        self.errors += outcome.errors
        self.incomplete = outcome.incomplete
        new = [finding for path, found in outcome.findings.items() for finding in checker.beyond_baseline(path, found)]
        self.dormant = sum(finding.dormant and not finding.guarded for finding in new)
        return self.judge([finding for finding in new if not finding.dormant], checker)

    def _cache(self) -> Cache | None:
        if self.arguments.no_cache or self.inputs.from_stdin:
            return None
        root = self.checker.workspace.project_root(os.getcwd()) or os.getcwd()
        return Cache(self.arguments.cache_dir or os.path.join(root, FOLDER_NAME))

    def _report(self, findings: list[Finding], fixed: int) -> None:
        format_name = self.arguments.output_format
        with self._output() as stream:
            if self.arguments.statistics:
                write_statistics(findings, format_name == "json", stream)
            else:
                reporters.write(format_name, findings, self.checker.workspace, stream, self.errors)
            if format_name in reporters.FOR_PEOPLE and not self.arguments.quiet:
                lines = closing_lines(findings, len(self.inputs.paths), len(self.incomplete), fixed, bool(self.errors))
                print(*lines, *dormant_lines(self.dormant), sep="\n", file=stream)

    @contextmanager
    def _output(self) -> Iterator[TextIO]:
        arguments = self.arguments
        if not arguments.output_file:
            writes_code = self.inputs.from_stdin and (arguments.fix or arguments.add_ignore) and not arguments.diff
            yield sys.stderr if writes_code else sys.stdout
            return
        if os.path.abspath(arguments.output_file) in self.inputs.paths:
            raise UsageError(f"{arguments.output_file}: the report would overwrite a file that is being linted")
        try:
            os.makedirs(os.path.dirname(os.path.abspath(arguments.output_file)), exist_ok=True)
            with open(arguments.output_file, "w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
                yield stream
        except OSError as error:
            raise UsageError(f"{arguments.output_file}: {error.strerror}") from error

    def _tell(self, text: str) -> None:
        if not self.arguments.quiet:
            print(printable(text), file=sys.stderr)
