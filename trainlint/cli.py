"""The command line. Each subcommand's module is imported only when it runs."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from trainlint import __version__
from trainlint.linting.config import split
from trainlint.reporters import FORMATS
from trainlint.reporters.text import printable
from trainlint.source.errors import UsageError

COMMANDS = ("check", "probe", "trace", "explain", "server")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in (*COMMANDS, "-h", "--help", "-V", "--version"):
        words.insert(0, "check")
    arguments = _parse(words)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status: int = importlib.import_module(f"trainlint.commands.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except UsageError as error:
        print(f"trainlint: {printable(str(error))}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails too.
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        import traceback

        print(f"trainlint: internal error\n{traceback.format_exc()}", file=sys.stderr)
        return 2
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("trainlint", description="A linter for PyTorch training code.")
    parser.add_argument("-V", "--version", action="version", version=f"trainlint {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="lint without importing or running the code (the default)")
    _add_lint_options(check)
    probe = commands.add_parser("probe", help="lint, then run each finding's code to confirm or dismiss it")
    _add_lint_options(probe)
    group = probe.add_argument_group("probe")
    group.add_argument(
        "--device", choices=("auto", "cuda", "cpu"), default="auto", help="default: CUDA if there is one"
    )
    group.add_argument(
        "--python", metavar="PATH", help="an interpreter that has torch, or `project`; default: this one"
    )
    group.add_argument("--repro", metavar="DIR", help="write a standalone script for each confirmed finding")
    group.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each finding; default: 60")
    _add_trace_options(commands.add_parser("trace", help="watch a real run"))
    explain = commands.add_parser("explain", help="show the page of a rule or of a trace's event, or list them")
    explain.add_argument("rule", nargs="?", help="a rule's code or name, or a kind of event")
    commands.add_parser("server", help="speak the Language Server Protocol over stdio")
    if linting := {"check": check, "probe": probe}.get(words[0]):
        # Options may stand between paths, which subparsers alone do not allow.
        return linting.parse_intermixed_args(words[1:], argparse.Namespace(command=words[0]))
    return parser.parse_args(words)


def _add_trace_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, metavar="N", help="stop after N optimizer steps; default: run to the end")
    parser.add_argument("--from-step", type=int, default=1, metavar="N", help="run at full speed until step N")
    parser.add_argument("--stop-on-event", action="store_true", help="end the run at the first event")
    precisions = ("fp32", "fp16", "bf16", "amp-fp16", "amp-bf16")
    parser.add_argument("--precision", choices=precisions, help="report what would overflow in this precision")
    parser.add_argument("--twice", action="store_true", help="run two times and report where the runs first differ")
    parser.add_argument("--output-format", choices=("full", "concise", "json"), default="full")
    parser.add_argument("-o", "--output-file", metavar="FILE")
    parser.add_argument("--config", metavar="FILE", help="use this configuration for every file")
    parser.add_argument("traced", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="such as `python train.py`")


def _add_lint_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files and folders, or - for stdin; default: .")

    def add_list(group: argparse._ArgumentGroup, flag: str, metavar: str, text: str) -> None:
        group.add_argument(flag, type=split, action="extend", metavar=metavar, help=text)

    group = parser.add_argument_group("rules")
    add_list(group, "--select", "RULES", "run only these: codes, prefixes, names or ALL")
    add_list(group, "--extend-select", "RULES", "run these as well")
    add_list(group, "--ignore", "RULES", "do not run these")
    add_list(group, "--precision", "LIST", "any of fp32, fp16, bf16, amp-fp16, amp-bf16, or all; default: those in use")

    group = parser.add_argument_group("changing files")
    exclusive = group.add_mutually_exclusive_group()
    exclusive.add_argument("--fix", action="store_true", help="apply the safe fixes")
    group.add_argument("--unsafe-fixes", action="store_true", default=None, help="include fixes that change the run")
    group.add_argument("--diff", action="store_true", help="show the fixes as a diff and write nothing")
    exclusive.add_argument(
        "--add-ignore",
        "--add-noqa",
        action="store_true",
        help="suppress the findings; under probe, the dismissed ones",
    )
    exclusive.add_argument("--write-baseline", metavar="FILE", help="record the findings as known")
    group.add_argument("--baseline", metavar="FILE", help="report only findings that this file does not know")

    group = parser.add_argument_group("output")
    group.add_argument("--output-format", choices=FORMATS, default="full")
    group.add_argument("-o", "--output-file", metavar="FILE")
    group.add_argument("--statistics", action="store_true", help="count the findings by rule")
    group.add_argument("-q", "--quiet", action="store_true", help="print the findings and nothing else")
    group.add_argument("-e", "--exit-zero", action="store_true", help="exit 0 even with findings")
    group.add_argument("--exit-non-zero-on-fix", action="store_true", help="exit 1 if a file was fixed")

    group = parser.add_argument_group("files and configuration")
    add_list(group, "--exclude", "GLOBS", "leave these out, instead of what the configuration leaves out")
    add_list(group, "--extend-exclude", "GLOBS", "leave these out as well")
    group.add_argument("--force-exclude", action="store_true", help="apply exclusions to named files too")
    group.add_argument("--stdin-filename", metavar="PATH", help="the file that stdin stands for")
    group.add_argument("--config", metavar="FILE", help="use this configuration for every file")
    group.add_argument("--isolated", action="store_true", help="use no configuration file")
    group.add_argument("-n", "--no-cache", action="store_true")
    group.add_argument("--cache-dir", metavar="DIR", default=os.environ.get("TRAINLINT_CACHE_DIR"))
