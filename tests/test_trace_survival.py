"""Whatever happens to trainlint or its agent, the job goes on, and `--steps` holds."""

import os
import sys

import pytest
from trace_scripts import FOLDER, PYTHON, install, lines_of, running, trace, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
TRAIN = f"'{sys.executable}' train.py"
AS_ON_A_GPU = "import torch\ntorch.Tensor.is_cpu = False\n"
"""So that measurements wait on the device, and are fetched in bulk."""


@pytest.fixture
def scratch(project, monkeypatch):
    (folder := project.root / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_the_job_outlives_trainlint_and_its_folder_is_removed(project, scratch):
    install(project, "gated")
    with running("--twice", "--", *PYTHON) as process:
        wait_until(lambda: lines_of("steps"))
        process.kill()
        wait_until(lambda: not os.listdir(scratch))
        project.write("go", "")
        assert process.stdout.read() == ""
    assert project.read("checkpoint") == "final"


def test_steps_hold_for_a_process_that_starts_after_trainlint_has_died(project, scratch, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:/usr/bin:/bin")
    install(project, "gated")
    script = "echo > started; until [ -e go ]; do sleep 0.1; done; PYTHONPATH=. python train.py; echo 1 > checkpoint"
    with running("--steps", 3, "--", "sh", "-c", script) as process:
        wait_until(lambda: lines_of("started"))
        process.kill()
        wait_until(lambda: not os.listdir(scratch))
        project.write("go", "")
        assert process.stdout.read() == ""  # It ends when the last process does.
    assert lines_of("steps") == ["1", "2", "3"]
    assert not lines_of("checkpoint")


def test_ranks_that_lose_the_disk_go_on_to_the_last_step(project, scratch, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    traced = trace(project, "troubled_rank", options=("--steps", 5, "--twice"))
    assert sorted(traced.out.splitlines()) == [f"rank {rank} step {step}" for rank in (0, 1) for step in range(1, 6)]
    assert "stopped by --steps" in traced.err
    assert "the job went on, because it could not write to the temporary folder: File too large" in traced.err
    assert traced.status == 2
    assert not lines_of("checkpoint")


def test_the_job_starts_on_a_disk_that_is_full_already(project):
    without_dill = "import sys\nsys.modules['dill'] = None\n"  # torch imports it, and it needs a temporary folder.
    project.write(
        "train.py",
        without_dill + "import torch\nwhile True:\n    print('step')\n    torch.nn.Linear(1, 1).bias.backward()",
    )
    with running("--steps", 2, "--", *PYTHON, launcher=["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"]) as process:
        report = process.communicate(timeout=120)[0]
    assert report.splitlines().count("step") == 2
    assert "no temporary folder could be made" in report
    assert process.returncode == 2


@pytest.mark.parametrize("redirection", [">&- 2>&-", "> /dev/full"])
def test_a_report_that_cannot_be_written_does_not_hide_the_commands_status(project, redirection):
    with running("--", "sh", "-c", "exit 7", launcher=["sh", "-c", f'exec "$@" {redirection}', "sh"]) as process:
        assert process.wait(120) == 7


def test_trainlint_waits_for_the_job_after_an_error_of_its_own(project, scratch):
    wait_for_the_error = "while ls -l /proc/$PPID/fd 2>&1 | grep -q inbox; do sleep 0.1; done"
    script = f"echo nonsense | tee $TMPDIR/trainlint-*/first/inbox; {wait_for_the_error}; echo saved"
    done = project.spawn("trace", "--", "sh", "-c", script, timeout=120)
    assert (done.out, done.status) == ("nonsense\nsaved\n", 2)
    assert "internal error" in done.err


def test_no_fault_in_the_agent_changes_the_job(project):
    traced = trace(project, "broken_agent", options=["--twice"])
    [tried] = traced.out.splitlines()
    assert int(tried.removeprefix("tried ")) > 80
    assert "Watching ended early, and the job went on, because the agent failed" in traced.err
    assert traced.status == 2


def test_a_torch_that_the_agent_does_not_know_runs_unwatched(project):
    project.write("torch.py", "")
    project.write("train.py", "import torch\nprint('trained')")
    traced = trace(project, None)
    assert (traced.out, traced.status) == ("trained\n", 2)
    assert "the agent cannot work with this Python or torch" in traced.err


def test_training_in_the_background_is_waited_for_and_other_processes_are_left(project):
    install(project, "gated")
    project.write("go", "")
    script = f"(until [ -e end ]; do sleep 1; done; echo uploaded) & {TRAIN} &"
    with running("-o", "report", "--", "sh", "-c", script) as process:
        assert process.wait(120) == 0
        project.write("end", "")
        assert process.stdout.read() == "uploaded\n"
    assert "Traced 6 steps" in project.read("report")


def test_a_helper_that_is_no_python_is_not_waited_for_although_nothing_has_trained(project):
    with running("-o", "report", "--", "sh", "-c", "sleep 25 &") as process:
        assert process.wait(120) == 2
    assert "Still running, and no longer watched: 1 of" in project.read("report")


@pytest.mark.parametrize("prelude", ["", AS_ON_A_GPU], ids=["at once", "in bulk"])
def test_dual_tensors_and_inference_mode_are_measured(project, prelude):
    script = """
import torch
from torch.autograd import forward_ad
weight = torch.ones(2, requires_grad=True)
with torch.inference_mode():
    weight * 2
with forward_ad.dual_level():
    forward_ad.make_dual(weight, torch.ones(2)).prod().backward()
(weight - 3).log().sum().backward()
"""
    project.write("train.py", prelude + script)
    [event] = trace(project, None).events
    assert (event["operator"], event["operands"]) == ("log", ["fp32[2] -2"])


def test_nothing_is_fetched_while_a_graph_is_captured_and_replays_are_steps(project):
    project.write("train.py", AS_ON_A_GPU + (FOLDER / "captures.py").read_text())
    traced = trace(project, None, options=("--steps", 3))
    assert traced.out.splitlines() == ["fetches before: True", "fetches during: False", "replay 1", "replay 2"]
    assert "Not seen: operations in CUDA graphs" in traced.err
