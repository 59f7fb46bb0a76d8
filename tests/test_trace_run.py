"""The traced command stays as it was, and ends cleanly."""

import json
import os
import signal
import subprocess
import sys

import pytest
from conftest import TRAINLINT
from trace_scripts import PYTHON, comment_at, install, trace


def untraced():
    return subprocess.run(PYTHON, capture_output=True, text=True, check=True).stdout


def assert_all_gone(project):
    for pid in project.read("pids").split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_losses_and_random_streams_are_bit_identical(project):
    traced = trace(project, "exact", options=["--twice"])
    assert traced.out == 2 * untraced()
    assert [each["kind"] for each in traced.events] == ["sees-future"]  # Its attention has no mask.


def test_compiled_code_stays_compiled_and_the_report_says_what_was_not_seen(project):
    traced = trace(project, "compiled")
    assert traced.out == untraced()
    assert "Not seen: operations inside torch.compile" in traced.err
    [event] = traced.events
    assert (comment_at(event), event["step"]) == ("first read", 3)
    assert "comes from compiled code" in event["message"]


def test_stopping_saves_nothing_and_leaves_no_process(project):
    project.write("checkpoint", "good")
    script = f"'{sys.executable}' train.py; echo overwritten > checkpoint"
    trace(project, "saves_on_exit", options=("--steps", 2), command=("sh", "-c", script))
    assert project.read("checkpoint") == "good"
    assert project.read("log") == "step 1\nstep 2\n"
    assert_all_gone(project)


def test_ctrl_c_reaches_the_command_once_and_still_gives_a_report(project):
    install(project, "saves_on_exit")
    command = [TRAINLINT, "trace", "--", *PYTHON]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert process.stdout.readline() == "training\n"
        os.killpg(process.pid, signal.SIGINT)
        report = process.stdout.read()
    assert process.returncode == 130
    assert "non-finite: div gives inf" in report
    assert "interrupted" in report
    assert project.read("checkpoint") == " saved saved"
    assert_all_gone(project)


def test_output_status_and_the_environments_own_startup_pass_through(project):
    project.write("site/sitecustomize.py", "print('customised')")
    project.write("train.py", "import sys\nprint(input())\nprint('warning', file=sys.stderr)\nsys.exit(7)")
    done = project.spawn(
        "trace", "--", "sh", "-c", f"PYTHONPATH=$PYTHONPATH:site '{sys.executable}' train.py", input="x"
    )
    assert (done.status, done.err) == (7, "warning\n")
    assert done.out.startswith("customised\nx\n")


def test_json_on_stdout_is_alone_there_and_seeing_nothing_is_no_success(project):
    done = project.spawn("trace", "--output-format", "json", "--", "echo", "hello")
    report = json.loads(done.out)
    assert (report["findings"], report["events"]) == ([], [])
    assert {(each["status"], each["reason"]) for each in report["checks"]} == {
        ("not checked", "no training was watched")
    }
    assert done.err.startswith("hello\n")
    assert "Nothing was seen" in done.err
    assert done.status == 2


def test_memory_does_not_grow_with_steps_and_trainlint_is_not_imported(project):
    install(project, "memory")
    project.write(
        "train.py", project.read("train.py") + "assert not {'trainlint', 'rich', 'libcst'} & set(sys.modules)"
    )
    traced = trace(project, None)
    assert traced.status == 0
    assert int(traced.out) < 500


def test_steps_add_up_over_optimizers_that_follow_each_other_and_not_over_those_that_take_turns(project):
    source = """
        import torch

        weight = torch.ones(1, requires_grad=True)
        for fold in range(9):
            pair = torch.optim.SGD([weight]), torch.optim.SGD([weight])
            for batch in range(2):
                print(fold, batch)
                for optimizer in pair:
                    weight.sum().backward()
                    optimizer.step()
    """
    project.write("train.py", source)
    assert trace(project, None, options=("--steps", 3)).out == "0 0\n0 1\n1 0\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["--steps", "0", "--", "true"], "--steps must be at least 1"),
        (["--", "./missing"], "cannot run ./missing"),
        (["-o", "train.py", "--", "true"], "would overwrite source code"),
        (["-o", "pyproject.toml/report", "--", "true"], "pyproject.toml/report: "),
    ],
)
def test_usage_errors(project, arguments, message):
    done = project.spawn("trace", *arguments)
    assert done.status == 2
    assert message in done.err
