"""Draws the README's picture from the real output of `trainlint probe`. `make docs` runs it."""

import os
import subprocess
import sys

from rich.console import Console
from rich.text import Text

command = ["trainlint", "probe", "examples/reward_model.py", "--precision", "fp32,fp16,bf16", "--quiet"]
colours = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm-256color"}
output = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True, env=colours).stdout
with open(os.devnull, "w") as nowhere:
    console = Console(record=True, width=100, file=nowhere)
    console.print(Text.from_ansi(output.partition("\n\n")[0]))
    console.save_svg("docs/probe.svg", title=" ".join(command[:3]))
