"""Training scripts for `trainlint trace`, and the means to run one."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from conftest import TRAINLINT

FOLDER = Path(__file__).parent
PYTHON = (sys.executable, "train.py")


@dataclass
class Traced:
    status: int
    out: str
    err: str
    findings: list
    events: list
    checks: list


def install(project, name):
    project.write("train.py", (FOLDER / f"{name}.py").read_bytes())


def trace(project, name, *arguments, options=(), command=PYTHON, env=None):
    if name:
        install(project, name)
    words = ("trace", *options, "--output-format", "json", "-o", "report.json", "--", *command, *arguments)
    done = project.spawn(*words, timeout=300, env=env)
    assert "trainlint:" not in done.err, done.err
    return Traced(done.status, done.out, done.err, **json.loads(project.read("report.json")))


@contextmanager
def running(*words, launcher=(), **options):
    """`trainlint trace` in a process group of its own, which does not outlive the test."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = [*launcher, TRAINLINT, "trace", *map(str, words)]
    with subprocess.Popen(command, start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def lines_of(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def comment_at(place):
    """The comment that ends the line. The scripts mark in this way what a report should point at."""
    return line_at(place).partition("  # ")[2]


def line_at(place):
    return Path(place["filename"]).read_text().splitlines()[place["location"]["row"] - 1]
