"""Trains for 6 steps and saves. After the first, it waits until there is a file called `go`."""

import time
from pathlib import Path

import torch

weight = torch.nn.Parameter(torch.ones(2))
for step in range(1, 7):
    with open("steps", "a") as file:
        print(step, file=file)
    weight.data -= 0.1 * torch.autograd.grad(weight.square().sum(), weight)[0]
    while not Path("go").exists():
        time.sleep(0.02)
Path("checkpoint").write_text("final")
