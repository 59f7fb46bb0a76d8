"""`--twice`."""

import pytest
from trace_scripts import comment_at, trace

TWICE = ("--twice", "--steps", 3)


def verdict(traced, code):
    return next(each["probe"]["verdict"] for each in traced.findings if each["code"] == code)


def test_an_unseeded_script_has_its_cause_named_and_is_identical_once_seeded(project):
    traced = trace(project, "unseeded", options=TWICE)
    [event] = traced.events
    assert (event["kind"], event["cause"], comment_at(event)) == ("divergence", "initial-weights", "the model")
    assert "call torch.manual_seed before the model is built" in event["message"]
    assert [each["message"] for each in event["related"]] == ["the data order differs too"]
    assert verdict(traced, "TRN401") == "confirmed"

    project.write("train.py", project.read("train.py").replace("    model =", "    torch.manual_seed(0)\n    model ="))
    traced = trace(project, None, options=TWICE)
    assert (traced.status, traced.events) == (0, [])
    assert "The two runs are identical" in traced.err


@pytest.mark.parametrize("cause", ["data-order", "data", "random-draw", "python-value", "kernel"])
def test_each_cause(project, cause):
    [event] = trace(project, "repeat", cause, options=TWICE).events
    assert (event["cause"], event["step"]) == (cause, 1)
    assert cause in comment_at(event).split(", ")


def test_a_run_that_trains_nothing_is_not_called_identical(project):
    project.write("train.py", "import torch")
    traced = trace(project, None, options=TWICE)
    assert "No backward pass was seen" in traced.err
    assert "No comparison" in traced.err
    assert traced.status == 2


@pytest.mark.gpu
def test_the_backward_pass_of_sdpa_is_named_in_a_seeded_bf16_run(project):
    [event] = trace(project, "sdpa_cuda", options=("--twice", "--steps", 10)).events
    assert (event["kind"], event["cause"], comment_at(event)) == ("divergence", "kernel", "attention")
    assert event["operator"].startswith("_scaled_dot_product")
    assert event["operator"].endswith("backward")
