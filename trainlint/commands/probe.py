"""`trainlint probe`."""

import importlib
from argparse import Namespace

from trainlint.commands.check import Check


def run(arguments: Namespace) -> int:
    # By name, as the engine does not depend on the probe.
    runtime_probe = importlib.import_module("trainlint.runtime_probe.prober")
    with runtime_probe.Prober(arguments.python, arguments.device, arguments.timeout) as prober:
        return Check(arguments, prober.judge).run()
