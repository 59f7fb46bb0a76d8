"""Trains for ever, and saves in every way that a script can on its way out."""

import atexit
import os
import signal
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader


def save(*_):
    with open("checkpoint", "a") as file:
        file.write(" saved")


atexit.register(save)
signal.signal(signal.SIGTERM, save)
helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
batches = iter(DataLoader(torch.ones(1, 1).expand(10**8, 1), num_workers=1))
Path("pids").write_text(f"{os.getpid()} {helper.pid} {batches._workers[0].pid}")
weight = torch.ones(1, requires_grad=True)
with open("log", "w") as log:
    try:
        for step, batch in enumerate(batches, 1):
            print("step", step, file=log)
            if step == 3:
                print("training", flush=True)
            (weight / (batch - 1)).sum().backward()
    finally:
        save()
