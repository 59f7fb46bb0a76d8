"""Answers one JSON line on stdout for each request on stdin."""

from __future__ import annotations

import importlib.util
import json
import os
import signal
import sys
import warnings
from typing import Any

from .memory import cap_memory


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    warnings.simplefilter("ignore")

    def send(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=replies, flush=True)

    setup = json.loads(sys.stdin.readline())
    if importlib.util.find_spec("torch") is None:
        send({"problem": "no torch"})
        return
    from .experiments import run_experiment
    from .machine import Machine, Unsuitable

    try:
        machine = Machine(setup["device"], setup["autocast"])
    except Unsuitable as error:
        send({"problem": str(error)})
        return
    cap_memory(machine.device)
    send({"device": machine.device, **({"notice": machine.notice} if machine.notice else {})})
    for line in sys.stdin:
        send(run_experiment(json.loads(line), machine) | {"is_spoiled": machine.is_spoiled})
