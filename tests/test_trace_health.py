"""The health checks, on runs with one fault each and on their harmless lookalikes."""

import re
import subprocess

import pytest
from conftest import Project
from trace_scripts import FOLDER, PYTHON, comment_at, install, trace

FAULTS = {
    "head_left_out": ("not-optimized", "Net.head.weight, Net.head.bias"),
    "head_replaced_late": ("not-optimized", "build it once the model is final"),
    "weights_assigned_late": ("not-optimized", "build it once the model is final"),
    "graph_cut": ("no-gradient", "Sequential.0.weight"),
    "zero_loss": ("no-gradient", "gradients of zero in 8 steps"),
    "small_steps_in_bf16": ("no-update", "keep the weights in fp32"),
    "rate_at_zero": ("learning-rate", "has been 0 for 8 steps"),
    "negative_rate": ("learning-rate", "a rate of -0.0004"),
    "idle_scheduler": ("learning-rate", "never advanced"),
    "never_cleared": ("stale-gradients", "call optimizer.zero_grad()"),
    "trains_in_eval": ("wrong-mode", "Net is trained in eval mode"),
    "evaluates_in_train": ("wrong-mode", "Net.body.1 in train mode"),
    "prefixed_keys": ("partial-load", "100% of the model's weights"),
    "optimizer_not_resumed": ("incomplete-resume", "call optimizer.load_state_dict,"),
    "scheduler_not_resumed": ("incomplete-resume", "call scheduler.load_state_dict,"),
    "crossed_loss": ("broadcast", "[8, 1] and [8]"),
    "crossed_by_hand": ("broadcast", "[8, 1] and [8]"),
    "mixed_by_an_rnn": ("sample-mixing", "in Recurrent.rnn"),
    "mixed_by_a_softmax": ("sample-mixing", "the axis of a softmax"),
    "mixed_in_the_first_layer": ("sample-mixing", "in LSTM"),
    "layers_in_a_list": ("not-optimized", "Linear.weight"),
    "crossed_target": ("broadcast", "all 8 targets"),
    "unshifted_under_flash_attention": ("unshifted-labels", "learns to copy"),
    "mixed_by_a_mean": ("sample-mixing", "in Sequential.1"),
    "no_mask": ("sees-future", "is_causal=True"),
    "mask_off_by_one": ("sees-future", "see the next token"),
    "eos": ("token-targets", "EOS is never a target"),
    "padding": ("token-targets", "6 padding tokens"),
    "bos": ("token-targets", "two BOS tokens"),
}
LOOKALIKES = re.findall(r"def (fine_\w+)", (FOLDER / "health.py").read_text())
RUNS = [*FAULTS, *LOOKALIKES]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("health"), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        traced = trace(project, "health", *RUNS)
        for event in traced.events:
            event["marks"] = comment_at(event).split()
        return traced, subprocess.run([*PYTHON, *RUNS], capture_output=True, text=True, check=True).stdout


def events_of(runs, name):
    """The runs pass for ranks, which all have the same data."""
    own = (each for each in runs[0].events if each["rank"] == RUNS.index(name) + 1)
    return [each for each in own if each["kind"] != "duplicate-batches"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_at_its_line(runs, name):
    kind, words = FAULTS[name]
    [event] = (each for each in events_of(runs, name) if each["kind"] == kind)
    assert name in event["marks"]
    assert words in event["message"]
    assert len(events_of(runs, name)) == 1


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_no_alarm(runs, name):
    assert events_of(runs, name) == []


def test_the_checks_change_no_result(runs):
    traced, alone = runs
    assert (traced.out, traced.status) == (alone, 1)
    assert "Watching ended" not in traced.err


def test_the_report_ends_with_every_check(project):
    install(project, "health")
    done = project.spawn("trace", "--output-format", "concise", "--", *PYTHON, "head_left_out")
    line = re.search(r"(?m)^train.py:\d+:\d+: not-optimized: .* \(step 3, rank 1\)$", done.out)[0]
    assert f"trace: {line}\n" in done.err
    assert "\nFailed: not-optimized.\nPassed: non-finite, no-gradient, no-update, learning-rate, " in done.out
    assert done.out.endswith("\nNot checked: divergence (it needs --twice).\n")
