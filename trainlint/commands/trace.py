"""`trainlint trace`."""

import importlib
import os
import sys
from argparse import Namespace

from trainlint.linting.checker import Checker
from trainlint.linting.config import Configuration
from trainlint.source.errors import UsageError


def run(arguments: Namespace) -> int:
    words = arguments.traced[1:] if arguments.traced[:1] == ["--"] else arguments.traced
    if not words:
        raise UsageError("name a command, as in `trainlint trace --steps 50 -- python train.py`")
    if arguments.steps is not None and arguments.steps < 1:
        raise UsageError("--steps must be at least 1")
    if not 1 <= arguments.from_step <= (arguments.steps or arguments.from_step):
        raise UsageError("--from-step must be at least 1, and at most --steps, which counts from the start")
    if os.name != "posix":
        raise UsageError("trace needs Linux or macOS, where it can end every process of a run")
    _fill_closed_streams()
    configuration = Configuration({"precision": [arguments.precision]} if arguments.precision else {}, arguments.config)
    configuration.for_folder(os.getcwd())  # A mistake in it should show before the run.
    # By name, as the engine does not depend on the probe.
    tracer = importlib.import_module("trainlint.runtime_probe.trace.tracer")
    asked = ("steps", "from_step", "twice", "stop_on_event", "precision", "output_format", "output_file")
    options = tracer.Options(words, **{name: getattr(arguments, name) for name in asked})
    status: int = tracer.trace(options, Checker(configuration))
    return status


def _fill_closed_streams() -> None:
    """Or the next file to be opened would take the place of one, and get the command's output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
