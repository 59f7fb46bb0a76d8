"""Notes each signal that it gets, until there is a file called `end`. It needs no torch."""

import os
import signal
import time
from pathlib import Path


def note(number, _):
    with open("signals", "a") as file:
        print(number, file=file)


for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGCONT}:
    signal.signal(number, note)
assert signal.getsignal(signal.SIGTERM) is note
Path("pid").write_text(f"{os.getpid()}\n")
while not Path("end").exists():
    time.sleep(0.02)
print("saved")
