"""The probe and the tracer on a CUDA device: the GPU where there is one, and else the simulated device."""

import json
import subprocess
import sys

import gpu_report
import pytest
from conftest import LOG_SIGMOID
from test_trace_health import FAULTS
from trace_scripts import comment_at, trace

ON_THE_DEVICE = (
    sys.executable,
    "-c",
    "import runpy, sys, torch; torch.set_default_device('cuda'); del sys.argv[0]; "
    "runpy.run_path(sys.argv[0], run_name='__main__')",
    "train.py",
)
BCE = """
import torch
import torch.nn.functional as F

def loss(x, temperature, y):
    return F.binary_cross_entropy(torch.sigmoid(x / temperature), y)
"""


def verdicts(project, cuda, *options):
    found = project.spawn("probe", "--device=cuda", "--output-format=json", *options, env=cuda).findings
    assert {each["probe"]["device"] for each in found} == {"cuda"}
    return [each["probe"] for each in found]


def test_a_nan_into_bce_does_not_spoil_the_device(project, cuda):
    project.write("a.py", BCE)
    project.write("b.py", LOG_SIGMOID)
    bce, other = verdicts(project, cuda)
    assert {trial["verdict"] for trial in bce["precisions"].values()} == {"confirmed"}
    assert "unsafe to autocast" in bce["precisions"]["amp-fp16"]["witness"]
    assert other["verdict"] == "confirmed"


def test_a_device_side_assertion_costs_one_verdict(project, cuda):
    project.write("a.py", "import torch\ndef f(x):\n    return x.gather(1, x.abs().long()).sigmoid().log()\n")
    project.write("b.py", LOG_SIGMOID)
    spoiled, after = verdicts(project, cuda, "--precision=fp16")
    assert (spoiled["verdict"], after["verdict"]) == ("inconclusive", "confirmed")
    assert "device-side assert" in spoiled["reason"]


def test_shapes_are_fitted_under_autocast(project, cuda):
    """Without it, the product would ask for an fp32 `y`, and be computed in fp32."""
    project.write("a.py", "import torch\ndef f(x, y):\n    return ((x.float() * 2) @ y).sigmoid().log()\n")
    (probe,) = verdicts(project, cuda, "--precision=amp-fp16", "--repro=repro")
    assert probe["verdict"] == "confirmed"
    (script,) = (project.root / "repro").iterdir()
    assert "float32" not in script.read_text()


@pytest.mark.parametrize(
    ("way", "step", "words"),
    [
        ("checkpointed", 1, "div in SqrtBackward0, the backward pass of this line, gives inf"),
        ("masked row", 1, "softmax gives NaN for an operand that holds -inf"),
        ("skipped", 2, "div gives inf in fp32"),
        ("update", 1, "optimizer.step gives NaN in fp16"),
    ],
)
def test_the_tracer_finds_a_non_finite_value(project, cuda, way, step, words):
    [event] = trace(project, "non_finite", way, command=ON_THE_DEVICE, env=cuda).events
    assert (comment_at(event), event["step"]) == (way, step)
    assert words in event["message"]


def test_the_tracer_gives_the_verdicts_of_the_cpu(project, cuda):
    on_cpu, on_cuda = (
        trace(project, "findings", **options).findings for options in ({}, {"command": ON_THE_DEVICE, "env": cuda})
    )
    assert [each["probe"]["verdict"] for each in on_cuda] == [each["probe"]["verdict"] for each in on_cpu]
    assert all("cuda" in each["probe"]["device"] for each in on_cuda)


def test_a_calibrating_scaler_under_autocast_is_no_alarm_and_changes_nothing(project, cuda):
    traced = trace(project, "mixed_cuda", env=cuda)
    plain = subprocess.run([sys.executable, "train.py"], env=cuda, capture_output=True, text=True, check=True)
    assert (traced.status, traced.events) == (0, [])  # With a run that was not seen, the status is 2.
    assert traced.out == plain.stdout
    assert json.loads(traced.out)["scale"] < 2**24


def test_the_jobs_own_device_side_assertion_is_passed_on(project, cuda):
    traced = trace(project, "asserts_cuda", env=cuda)
    assert "device-side assert" in traced.err
    assert traced.status != 0


def test_a_nan_that_makes_a_loss_assert_is_blamed_on_its_source(project, cuda):
    [event] = trace(project, "causes", "assertion", command=ON_THE_DEVICE, env=cuda).events
    assert comment_at(event) == "assertion"


def test_the_checks_name_the_faults_that_they_do_on_a_cpu(project, cuda):
    """Less those with an RNN or a `torch.load`, which the simulated device cannot run."""
    left_out = ("mixed_by_an_rnn", "mixed_by_a_softmax", "mixed_in_the_first_layer")
    kinds = {name: kind for name, (kind, _) in FAULTS.items() if name not in left_out and kind != "incomplete-resume"}
    traced = trace(project, "health", *kinds, env=cuda | {"DEVICE": "cuda"})
    found = [(each["rank"], each["kind"]) for each in traced.events if each["kind"] != "duplicate-batches"]
    assert sorted(found) == list(enumerate(kinds.values(), 1)), traced.err


def test_every_fixture_gets_the_verdict_of_the_cpu(tmp_path, cuda):
    """Less TRN4: its loaders run on the CPU, and a simulated device says nothing of kernels that do not repeat."""
    rows = list(gpu_report.fixture_rows(tmp_path, "--ignore=TRN4", env=cuda))
    assert len(rows) > 150
    assert "| NO |" not in gpu_report.table(rows, "CUDA"), [row for row in rows if not row[-1]]
