"""Verdicts on static findings, and the line behind a non-finite value."""

import pytest
from trace_scripts import PYTHON, comment_at, install, line_at, trace


def test_findings_get_verdicts_from_real_tensors(project):
    traced = trace(project, "findings")
    probes = {comment_at(each): each["probe"] for each in traced.findings if each["code"] in ("TRN101", "TRN201")}
    assert {name: (probe["verdict"], probe["reason"]) for name, probe in probes.items()} == {
        "failing": ("confirmed", "a non-finite value from here reached the loss, a gradient or a weight in step 2"),
        "near": ("inconclusive", "reached, and has not failed yet in 2 steps"),
        "unreached": ("inconclusive", "never reached: no watched operation ran here"),
        "ruled out": ("dismissed", "in this run the constant stays in fp32, which holds it"),
    }
    assert probes["near"]["precisions"]["fp16"]["witness"] == "sigmoid of -8 to 3, limit -11.1, 3.09 away"
    assert traced.status == 1


def test_each_kind_of_claim(project):
    project.write("trainlint.toml", 'select = ["ALL"]\nprecision = "all"')
    findings = trace(project, "claims").findings
    verdicts = {(each["location"]["row"], f"{each['code']} {each['probe']['verdict']}") for each in findings}
    rows = enumerate(project.read("train.py").splitlines(), 1)
    assert {(row, line.partition("  # ")[2]) for row, line in rows if "  # TRN" in line} <= verdicts
    [division] = [each["probe"] for each in findings if each["code"] == "TRN111"]
    assert division["precisions"]["fp32"]["witness"] == "divisor 4, limit 0, 4 away"


def test_the_report_draws_the_range_against_the_limit(project):
    install(project, "findings")
    report = project.spawn("trace", "--", *PYTHON).out
    assert "[.|...##################.] sigmoid of -8 to 3" in report
    assert "non-finite: log gives -inf in fp16 from finite operands; it reaches the loss\n --> train.py:7:13" in report
    assert "  step 2, rank 0, forward\n  operand: fp16[2] 0\n" in report


def test_longt5_in_fp16_leads_to_the_mask_line(project):
    traced = trace(project, "longt5")
    [event] = traced.events
    assert event["filename"].endswith("modeling_longt5.py")
    assert line_at(event).strip() == "mask = torch.where(mask > 0, 0.0, -1e10)"
    assert event["module"].endswith("encoder.block.0.layer.0.LocalSelfAttention")
    assert line_at(event["related"][0]).strip() == "scores += position_bias"
    [finding] = [each for each in traced.findings if each["code"] == "TRN201"]
    assert (finding["location"], finding["probe"]["verdict"]) == (event["location"], "confirmed")


def test_an_overflow_that_no_rule_flags_is_traced_to_its_line(project):
    [event] = trace(project, "overflow").events
    assert (event["kind"], comment_at(event), event["step"], event["rank"]) == ("non-finite", "here", 3, 0)
    assert (event["operator"], event["pass"], event["module"]) == ("mul", "forward", "Net.blocks.0")
    assert [operand.split()[0] for operand in event["operands"]] == ["fp16[4,", "fp16[4,"]


@pytest.mark.parametrize(
    ("way", "step", "words"),
    [
        ("checkpointed", 1, "div in SqrtBackward0, the backward pass of this line, gives inf"),
        ("masked row", 1, "softmax gives NaN for an operand that holds -inf"),
        ("skipped", 2, "div gives inf in fp32"),
        ("batch", 2, "a batch from this loader holds NaN"),
        ("update", 1, "optimizer.step gives NaN in fp16"),
    ],
)
def test_each_way_to_a_non_finite_value(project, way, step, words):
    [event] = trace(project, "non_finite", way).events
    assert (comment_at(event), event["step"]) == (way, step)
    assert words in event["message"]


def test_a_constant_that_raises_is_confirmed_and_the_failure_passes_through(project):
    traced = trace(project, "non_finite", "raises")
    [finding] = [each for each in traced.findings if comment_at(each) == "raises" and each["code"] == "TRN201"]
    assert finding["probe"]["verdict"] == "confirmed"
    assert "without overflow" in finding["probe"]["reason"]
    assert "RuntimeError: value cannot be converted" in traced.err


def test_masks_and_a_calibrating_scaler_are_no_alarm(project):
    traced = trace(project, "scaler", options=("--steps", 12))
    scales = [float(line) for line in traced.out.split()]
    assert scales[0] == 2**23
    assert scales[-1] == scales[-2]
    assert len(scales) == 11
    assert traced.events == []


def test_a_scaler_does_not_excuse_a_division_by_zero(project):
    [event] = trace(project, "scaler", "sqrt", options=("--steps", 12)).events
    assert (comment_at(event), event["pass"]) == ("singular", "backward")
