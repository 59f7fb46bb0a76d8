"""When a trace watches and stops, what it rehearses, and how it names causes, ranks and cells."""

import json
import re
import sys

import pytest
from trace_scripts import FOLDER, comment_at, trace

TWO_RANKS = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "train.py")


def statuses(traced):
    return {each["kind"]: each["status"] for each in traced.checks}


def test_a_late_start_leaves_the_early_steps_alone_and_an_event_ends_the_run(project):
    traced = trace(project, "late", 1, options=("--from-step", 25, "--stop-on-event"))
    [event] = traced.events
    assert (comment_at(event), event["step"], traced.status) == ("divides", 30, 1)
    assert traced.out.splitlines() == [f"{step} {step >= 24}" for step in range(1, 30)]
    assert "trace: train.py:18:13: non-finite: div gives" in traced.err
    assert "Traced 30 steps on cpu: stopped by --stop-on-event" in traced.err


def test_a_run_that_ends_before_the_start_is_not_vouched_for(project):
    traced = trace(project, "late", 1, options=("--from-step", 50))
    assert traced.status == 2
    assert "Nothing was watched: the run ended before step 50." in traced.err


@pytest.mark.parametrize(("weight", "status", "peak"), [(1000, "passed", "16,000 (24.4%)"), (5000, "failed", "80,000")])
def test_half_precision_is_rehearsed(project, weight, status, peak):
    traced = trace(project, "late", weight, options=("--precision", "amp-fp16", "--steps", 2))
    assert statuses(traced)["half-overflow"] == status
    assert [comment_at(each) for each in traced.events] == ["overflows"] * (status == "failed")
    assert f"Closest to the limit of fp16: Sequential.1 at {peak}" in traced.err


def test_a_rehearsal_settles_a_finding_from_real_values(project):
    script = "import torch\ndef loss(x):\n    return x.sigmoid().log().sum()\n"
    project.write("train.py", script + "loss(torch.nn.Linear(1, 1)(torch.zeros(1)) - 20).backward()\n")
    [finding] = trace(project, None, options=("--precision", "fp16")).findings
    assert finding["probe"]["reason"] == "its real values lie past the limit in fp16"


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("pointer", "Fused.forward gives NaN"),
        ("ignored", "every target of the batch is ignored"),
        ("field", "holds NaN in its field ['x']"),
        ("penalty", "the backward pass of this line"),
        ("assertion", "div gives NaN"),
    ],
)
def test_a_nan_comes_with_its_cause(project, way, words):
    [event] = (each for each in trace(project, "causes", way).events if each["kind"] == "non-finite")
    assert comment_at(event) == way
    assert words in event["message"]


FLAGGED = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 16), nn.Dropout())
        self.layers = [nn.Linear(16, 1)]

    def forward(self, x):
        return self.layers[0](self.body(x))

torch.manual_seed(0)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(6, 2):
    model(x).sum().backward()
    optimizer.step()
    model.eval()
    with torch.no_grad():
        model(x)
"""


def test_a_loop_finding_gets_the_verdict_of_its_check(project):
    project.write("train.py", FLAGGED)
    assert {each["code"]: each["probe"]["reason"] for each in trace(project, None).findings} == {
        "TRN501": "the run shows it, as `stale-gradients` in step 2",
        "TRN504": "the run shows it, as `wrong-mode` in step 3",
        "TRN507": "the run shows it, as `not-optimized` in step 3",
    }


def test_a_finding_about_order_gets_its_verdict_from_what_the_loop_did(project):
    traced = trace(project, "order", "on")
    verdicts = {comment_at(each): each["probe"]["verdict"] for each in traced.findings if each["code"] > "TRN5"}
    assert verdicts == {mark: mark.split()[0] for mark in re.findall(r"  # (.*)", project.read("train.py"))}


@pytest.mark.parametrize(
    ("way", "kinds"),
    [
        ("around the wrapper", ["replica-drift"]),
        ("sharded alike", ["duplicate-batches"]),
        ("sharded", []),
        ("in step", []),
    ],
)
def test_ranks_are_compared(project, way, kinds):
    traced = trace(project, "apart", way, command=TWO_RANKS)
    assert [each["kind"] for each in traced.events] == kinds
    assert statuses(traced)["collective-mismatch"] == "passed"
    assert (statuses(traced)["replica-drift"] == "passed") == (way == "in step")


def test_a_hang_is_reported_with_each_ranks_line(project):
    traced = trace(project, "apart", "hang", command=TWO_RANKS, options=("--stop-on-event",))
    [event] = traced.events
    assert event["kind"] == "collective-mismatch"
    assert {comment_at(each) for each in (event, *event["related"])} == {"rank 0", "rank 1"}


def test_a_notebooks_event_points_at_its_cell(project):
    sources = ["import torch\nw = torch.zeros(2, requires_grad=True)", "\n%pwd\nloss = w.log().sum()\nloss.backward()"]
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# Title"}]
    cells += [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": each}
        for each in sources
    ]
    project.write("run.ipynb", json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))
    command = (sys.executable, "-c", "import nbclient.cli; nbclient.cli.main()", "run.ipynb")
    [event] = trace(project, None, command=command).events
    assert (event["filename"], event["cell"], event["location"]) == ("run.ipynb", 3, {"row": 3, "column": 8})


def test_every_kind_of_event_is_explained(project):
    project.write("train.py", (FOLDER / "late.py").read_text())
    for kind in statuses(trace(project, None, 1, options=("--steps", 1))):
        assert f"# `{kind}`\n" in project.run("explain", kind).out
