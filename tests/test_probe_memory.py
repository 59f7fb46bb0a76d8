"""The probe builds nothing at a size that the source names, and its worker has a memory cap."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from conftest import TRAINLINT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the worker's peak memory as Linux gives it")

PREAMBLE = """\
import itertools, os, random, numpy, torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

ROWS = 20_000
"""
SEEDED_BY = """
if __name__ == "__main__":
    data = {}
    torch.manual_seed(random.randrange(10**6) + len(data))
"""
IN_A_LOOP = """
def train(model, optimizer, batches):
    history = {}
    for batch in batches:
        if len(history):
            model(batch).backward()
            optimizer.step()
"""
IN_A_SLICE = """
def loss(x, y):
    return torch.log(torch.sigmoid(x.sum(0) * {}))
"""
LAYERS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = [{}]
"""
# Each would take from 400 MB to many gigabytes.
LARGE = {
    "TRN402": [
        SEEDED_BY.format(data)
        for data in (
            "numpy.random.randn(ROWS, 3, 32, 32)",
            "numpy.random.uniform(0, 1, (ROWS, 4096))",
            "numpy.random.randint(0, 9, size=ROWS * ROWS)",
            "numpy.random.default_rng(0).normal(size=[ROWS, 4096])",
            "numpy.random.permutation(10**8)",
            "torch.randn(size=(ROWS, 8192))",
            "torch.randperm(int(1e8))",
            "torch.rand(8, 8).repeat(2000, 2000)",
            "random.choices([0, 1], k=10**8)",
            "os.urandom(2**29)",
        )
    ],
    "TRN501": [
        IN_A_LOOP.format(data)
        for data in (
            "[0] * 10**8",
            "ROWS * ROWS * (0.0,)",
            "[0]\n    history *= 10**8",
            "'x' * 2**29",
            "list(range(10**8))",
            "[*range(10**8)]",
            "[[[0.0] * 900 for _ in range(900)] for _ in range(900)]",
            "list(itertools.repeat(0, 10**8))",
            "dict(zip(range(10**8), itertools.count()))",
        )
    ],
    "TRN403": ['if __name__ == "__main__":\n    torch.manual_seed(0)\n    data = numpy.random.randn(60000, 3, 32, 32)'],
    "TRN404": [
        """
        if __name__ == "__main__":
            model = nn.Embedding(ROWS, embedding_dim=8192)
            torch.manual_seed(0)
            optimizer = torch.optim.SGD(model.parameters())
            model(batch).backward()
            optimizer.step()
        """
    ],
    "TRN507": [LAYERS.format(each) for each in ("nn.Linear(ROWS, ROWS)", "nn.Parameter(torch.Tensor(ROWS, ROWS))")],
    "TRN101": [
        IN_A_SLICE.format(factor)
        for factor in (
            "torch.ones(8000, 8000, 2).tril()",
            "y.repeat(2000, 4000)",
            "(torch.arange(8000)[:, None, None] + torch.arange(8000)[:, None] + torch.arange(2))",
            "torch.arange(2e8).view(-1, 4)",
            "F.pad(y, (6000, 6000, 6000, 6000))",
        )
    ],
    "TRN201": [
        """
        def attend(scores):
            hidden = torch.ones(8, 8192, 8192).triu(1).bool()
            return scores.masked_fill(hidden, -1e9).softmax(-1)
        """
    ],
}
SOURCES = {f"{code}_{number}.py": each for code, sources in LARGE.items() for number, each in enumerate(sources)}
RECORD_THE_PEAK = """
import os, resource, sys, threading, time

def record():
    while True:
        with open(os.path.join({folder!r}, "peaks"), "a") as file:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, file=file)
        time.sleep(0.05)

if sys.argv[0] == "-c":
    import torch, torch._dynamo
    threading.Thread(target=record, daemon=True).start()
"""


def test_no_size_that_the_source_names_is_built(tmp_path):
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(PREAMBLE + textwrap.dedent(source))
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(RECORD_THE_PEAK.format(folder=str(tmp_path)))
    command = [TRAINLINT, "probe", "--device=cpu", "--precision=fp16", "--output-format=json", *SOURCES]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment)
    found = {each["filename"]: each["probe"] for each in json.loads(done.stdout) if each["code"] in each["filename"]}
    assert {name: each["reason"] for name, each in found.items() if each["verdict"] != "confirmed"} == {}
    assert found.keys() == SOURCES.keys()
    at_first, *_, at_last = map(int, (tmp_path / "peaks").read_text().split())
    assert at_last - at_first < 200


@pytest.mark.parametrize("setup", ["", "resource.setrlimit = lambda *_: None"], ids=["refused", "watched"])
def test_a_breach_of_the_cap_costs_one_verdict(project, monkeypatch, setup):
    greedy = "torch.atan = lambda x: (torch.ones(300 * 2**20), time.sleep(30))"
    project.write("site/sitecustomize.py", f"import resource, time, torch\n{setup}\n{greedy}\n")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "site"))
    project.write("a.py", "import torch\ntorch.log(torch.sigmoid(y * torch.atan(x)))\ntorch.log(torch.sigmoid(x))\n")
    lost, after = (each["probe"] for each in project.findings("probe", "--device", "cpu", "--precision", "fp16"))
    assert (lost["verdict"], after["verdict"]) == ("inconclusive", "confirmed")
    assert "more memory than the probe allows" in lost["reason"]
