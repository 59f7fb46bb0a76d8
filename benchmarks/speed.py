"""Times trainlint through its command line, beside `ast.parse` and its peers: `speed.py [SECTION...]`."""

import importlib.util
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from corpus import unpack

BIN = Path(sys.executable).parent
TRAINLINT = [BIN / "trainlint", "--isolated", "--exit-zero", "--output-format=json"]
SMALL = ("trl", "peft", "timm")
CORE_RULES = "TRN101,TRN201,TRN208,TRN301,TRN401,TRN402,TRN408"
PARSE = (
    "import ast, pathlib, sys\nfor top in sys.argv[1:]:\n for path in pathlib.Path(top).rglob('*.py'): "
    "ast.parse(path.read_bytes())"
)
PEERS = {
    "torchfix==0.7.0": ["torchfix", "--select=ALL", "-j1"],
    "torch-preflight==0.5.0": ["torch-preflight", "check", "-j1"],
}


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """Of the largest process."""
    output: bytes


def measure(command: list, cwd: Path, cores: int | None = None) -> Cost:
    pin = (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])) if cores else None
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=pin)
    output = process.stdout.read()
    _, _, usage = os.wait4(process.pid, 0)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def lines_in(*folders: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for folder in folders for path in folder.rglob("*.py"))


def against_parse(label: str, cwd: Path, paths: list, *options: str) -> float:
    """The least of three interleaved runs of each."""
    commands = [[*TRAINLINT, "--no-cache", *options, *paths], [sys.executable, "-c", PARSE, *paths]]
    ours, parse = map(min, zip(*([measure(each, cwd, 1).cpu for each in commands] for _ in range(3)), strict=True))
    print(f"{label}: {ours:.1f} CPU s, {ours / parse:.1f} x ast.parse")
    return ours


def cold(corpus: Path) -> None:
    against_parse("cold, trl + peft + timm, default rules", corpus, SMALL)
    against_parse(f"cold, the same with --select {CORE_RULES}", corpus, SMALL, "--select", CORE_RULES)
    torch = Path(importlib.util.find_spec("torch").origin).parent
    against_parse("cold, torch's nn, distributed and optim", torch, ["nn", "distributed", "optim"])


def peers(corpus: Path) -> None:
    """The slow peers get a seeded sample of the files, in environments of their own."""
    lines = lines_in(*(corpus / name for name in SMALL))
    ours = lines / measure([*TRAINLINT, "--no-cache", *SMALL], corpus, 1).cpu
    ruff = lines / measure([BIN / "ruff", "check", "--isolated", "--no-cache", *SMALL], corpus, 1).cpu
    print(f"trainlint: {ours:,.0f} lines/s\nruff: {ruff:,.0f} lines/s, {ruff / ours:.0f} x trainlint")
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "sample")
        sample.mkdir()
        for number, path in enumerate(
            random.Random(0).sample(sorted(each for name in SMALL for each in (corpus / name).rglob("*.py")), 40)
        ):
            shutil.copy(path, sample / f"file_{number}.py")
        for requirement, (program, *options) in PEERS.items():
            environment = Path(folder, program)
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            subprocess.run(
                [environment / "bin" / "pip", "install", "--quiet", requirement], check=True, capture_output=True
            )
            theirs = lines_in(sample) / measure([environment / "bin" / program, *options, "."], sample, 1).cpu
            print(f"{requirement}: {theirs:,.0f} lines/s; trainlint is {ours / theirs:.0f} x that")


def whole(corpus: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(corpus, Path(folder, "corpus"))
        one, two = measure([*TRAINLINT, "--no-cache"], copy, 1), measure(TRAINLINT, copy, 2)
        print(
            f"corpus, {lines_in(copy):,} lines: {one.wall:.0f} s on one core, {one.wall / two.wall:.2f} x faster on two"
        )
        print(f"largest process: {max(one.megabytes, two.megabytes):.0f} MB")
        cached = min(measure(TRAINLINT, copy).wall for _ in range(3))
        print(f"cached: {cached:.2f} s, 1/{two.wall / cached:.0f} of a cold run")
        with (copy / "trl/trainer/utils.py").open("a") as file:
            file.write("# edited\n")
        edited = measure(TRAINLINT, copy)
        print(f"one file edited: {edited.wall:.2f} s; findings equal to a cold run's: {edited.output == one.output}")


def hook(corpus: Path) -> None:
    files = random.Random(0).sample(sorted(each for name in SMALL for each in (corpus / name).rglob("*.py")), 40)
    times = sorted(measure([*TRAINLINT, "--no-cache", "--force-exclude", path], corpus).wall for path in files)
    floor = min(measure([sys.executable, "-c", "import libcst"], corpus).wall for _ in range(5))
    median = statistics.median(times)
    print(f"hook, 40 files: median {median:.2f} s ({median / floor:.1f} x importing LibCST), slowest {times[-1]:.2f} s")


def scaling(_: Path) -> None:
    step = "    if flags[{0}]:\n        x = x * {0} + torch.exp(y)\n    y = torch.log(torch.sigmoid(x))\n"

    def cpu(files: int, steps: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            for number in range(files):
                body = "".join(step.format(number * steps + each) for each in range(steps))
                Path(folder, f"m{number}.py").write_text(f"import torch\ndef f(x, y, flags):\n{body}")
            return measure([*TRAINLINT, "--no-cache"], Path(folder), 1).cpu

    print(f"ten times the files: {cpu(500, 5) / cpu(50, 5):.1f} x the time")
    print(f"a function ten times as long: {cpu(1, 1000) / cpu(1, 100):.1f} x the time")


def probe(corpus: Path) -> None:
    from trainlint.runtime_probe.prober import Prober

    from trainlint.library.precision import Precision
    from trainlint.linting.checker import Checker
    from trainlint.linting.config import Configuration

    probed = measure([TRAINLINT[0], "probe", *TRAINLINT[1:], "--no-cache", "--device=cpu", "transformers"], corpus)
    print(f"probe of transformers: {probed.wall:.0f} s, largest process {probed.megabytes:.0f} MB")
    times, checker = [], Checker(Configuration(isolated=True))
    with Prober(device="cpu") as prober:
        prober.judge([], checker)
        for name in {each["filename"] for each in json.loads(probed.output) if each["code"] < "TRN3"}:
            result = checker.lint(str(corpus / name))
            for finding in (each for each in result.findings if each.code < "TRN3"):
                start = time.perf_counter()
                prober.verdict(result.claims.get((finding.code, finding.span)), list(Precision), finding.fix)
                times.append(time.perf_counter() - start)
    print(f"after start-up, {len(times)} numerical findings: median {statistics.median(times):.2f} s")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (cold, peers, whole, hook, scaling, probe)}
    for name in sys.argv[1:] or sections:
        sections[name](unpack())
