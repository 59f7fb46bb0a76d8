"""The pinned libraries that speed and noise are measured on. `python benchmarks/corpus.py` unpacks them."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

RELEASES = {
    "transformers": "5.27.1",
    "diffusers": "0.44.0",
    "timm": "1.0.32",
    "peft": "0.22.0",
    "trl": "1.21.0",
    "torchtune": "0.6.1",
    "lightning": "2.6.6",
    "accelerate": "1.16.0",
}
FOLDER = Path(os.environ.get("TRAINLINT_CORPUS", Path.home() / ".cache" / "trainlint-corpus"))


def unpack() -> Path:
    """Only the Python files. Nothing is installed or run."""
    for name, version in RELEASES.items():
        if not (FOLDER / name).exists():
            with tempfile.TemporaryDirectory() as folder:
                pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
                subprocess.run([*pip, "--dest", folder, f"{name}=={version}"], check=True)
                with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                    wheel.extractall(FOLDER, [member for member in wheel.namelist() if member.endswith(".py")])
    return FOLDER


if __name__ == "__main__":
    print(unpack())
