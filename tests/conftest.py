import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from trainlint.cli import main

ROOT = Path(__file__).parent.parent
TRAINLINT = str(Path(sys.executable).with_name("trainlint"))
LOG_SIGMOID = "import torch\n\n\ndef loss(x):\n    return torch.log(torch.sigmoid(x))\n"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def findings(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)


class Project:
    """A scratch project, which is the working folder."""

    def __init__(self, root, capsys):
        self.root = root
        self._capsys = capsys
        self.write("pyproject.toml", "")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def run(self, *arguments):
        """The command line, in this process."""
        self._capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *self._capsys.readouterr())

    def spawn(self, *arguments, **options):
        """The installed command, in a process of its own."""
        done = subprocess.run([TRAINLINT, *map(str, arguments)], capture_output=True, text=True, **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def findings(self, *arguments):
        return self.run(*arguments, "--output-format", "json").findings

    def places(self, *arguments):
        return [(each["filename"], each["location"]["row"], each["code"]) for each in self.findings(*arguments)]


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capsys)


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    """An environment in which torch has a CUDA device: the GPU, or else a simulated one."""
    import simulated_cuda
    import torch

    if torch.cuda.is_available():
        return dict(os.environ)
    if not simulated_cuda.COMPILER:
        pytest.skip("needs a GPU, or a C++ compiler to build the simulated CUDA device")
    simulated_cuda.build(folder := tmp_path_factory.mktemp("simulated_cuda"))
    return os.environ | {"PYTHONPATH": str(folder)}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
