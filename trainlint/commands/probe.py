"""`trainlint probe`."""

import importlib
import re
from argparse import Namespace
from pathlib import Path

from trainlint.commands.check import Check
from trainlint.findings.finding import Finding
from trainlint.linting.checker import Checker
from trainlint.reporters.text import location, printable
from trainlint.source.errors import UsageError


def run(arguments: Namespace) -> int:
    # By name, as the engine does not depend on the probe.
    runtime_probe = importlib.import_module("trainlint.runtime_probe.prober")
    with runtime_probe.Prober(arguments.python, arguments.device, arguments.timeout) as prober:

        def judge(findings: list[Finding], checker: Checker) -> list[Finding]:
            judged: list[Finding] = prober.judge(findings, checker)
            for finding in judged if arguments.repro else ():
                _write_repro(finding, Path(arguments.repro))
            return judged

        return Check(arguments, judge).run()


def _write_repro(finding: Finding, folder: Path) -> None:
    verdict = finding.probe
    if not (verdict and verdict.outcome == "confirmed" and verdict.repro):
        return
    where = location(finding.span)
    notes = [
        f"{finding.code} {finding.name} at {where}",
        finding.message,
        *(f"Assumes {each}." for each in verdict.assumptions),
    ]
    name = re.sub(r"\W+", "_", f"{finding.code}_{where[-150:]}".lower(), flags=re.ASCII)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The first two lines are kept free of users' text, where it could pass for a coding line.
        header = "# Written by `trainlint probe`. It needs only torch, and ends in the failure.\n#\n"
        (folder / f"{name}.py").write_text(
            header + "".join(f"# {printable(note)}\n" for note in notes) + verdict.repro, "utf-8"
        )
    except OSError as error:
        raise UsageError(f"--repro {folder}: {error.strerror}") from error
