"""Gives the CPU build of torch a CUDA device, so that CUDA's code paths run where there is no GPU.

Autocast, `GradScaler`, autograd's device thread and the errors for mixed devices are torch's own. Device-side
assertions and graph capture are modelled. The arithmetic is the CPU's, so no result from here is a GPU result.
"""

import shutil
import subprocess
from pathlib import Path

import torch

FOLDER = Path(__file__).parent
COMPILER = shutil.which("c++")


def build(target):
    """With the target on PYTHONPATH, every Python that imports torch has the device."""
    root = Path(torch.__file__).parent
    shutil.copy(FOLDER / "sitecustomize.py", target)
    options = ["-std=c++20", "-shared", "-fPIC", "-w", f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib"]
    command = [COMPILER, FOLDER / "device.cpp", *options, "-lc10", "-ltorch_cpu", "-o", target / "device.so"]
    subprocess.run(command, check=True)
