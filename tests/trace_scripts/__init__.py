"""Training scripts for `trainlint trace`, and the means to run one."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
PYTHON = (sys.executable, "train.py")


@dataclass
class Traced:
    status: int
    out: str
    err: str
    findings: list
    events: list


def install(project, name):
    project.write("train.py", (FOLDER / f"{name}.py").read_bytes())


def trace(project, name, *arguments, options=(), command=PYTHON):
    if name:
        install(project, name)
    words = ("trace", *options, "--output-format", "json", "-o", "report.json", "--", *command, *arguments)
    done = project.spawn(*words, timeout=300)
    assert "trainlint:" not in done.err, done.err
    return Traced(done.status, done.out, done.err, **json.loads(project.read("report.json")))


def comment_at(place):
    """The comment that ends the line. The scripts mark in this way what a report should point at."""
    return line_at(place).partition("  # ")[2]


def line_at(place):
    return Path(place["filename"]).read_text().splitlines()[place["location"]["row"] - 1]
