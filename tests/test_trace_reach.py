"""Training is watched and counted wherever it runs. Where it is not, the trace says so and does not pass."""

import subprocess
import sys
from pathlib import Path

import pytest
from trace_scripts import comment_at, install, lines_of, trace
from trainlint.runtime_probe.trace.programs import whether_it_trains

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
EXECUTABLE = f"'{sys.executable}'"
SHOW = """
    import os, sys

    own_path = [each for each in sys.path if each.endswith("own")]
    print("trainlint_agent.arrival" in sys.modules, own_path, sys.argv, sys.path[0], sys.flags, __name__, flush=True)
"""
LAUNCHES = """
    import os, pickle, subprocess, sys

    show = [sys.executable, "show.py", "-x"]
    subprocess.run(show, env={})
    subprocess.run(show, env={"PYTHONPATH": "own"}, close_fds=False)
    subprocess.run(f"'{sys.executable}' show.py", env={"PYTHONPATH": "own"}, shell=True)
    subprocess.run(["env", "-i", "A=1", *show])
    subprocess.run(["env", "-u", "PYTHONPATH", *show])
    subprocess.run(["env", "PYTHONPATH=own", *show])
    subprocess.run([sys.executable, "-I", "show.py", "-x"])
    subprocess.run([sys.executable, "-uE", "-W", "ignore", "show.py"])
    subprocess.run([sys.executable, "-Em", "show", "-x"])
    subprocess.run([sys.executable, "-S", "-c", "import show", "-x"])
    os.environ["PYTHONPATH"] = "own"
    pickle.loads(pickle.dumps(os.system))(f"'{sys.executable}' show.py")
    del os.environ["PYTHONPATH"]
    subprocess.run(show)
    os.execve(sys.executable, show, {})
"""


def test_the_agent_follows_every_way_of_starting_python_and_changes_nothing_else(project):
    project.write("show.py", SHOW)
    project.write("train.py", LAUNCHES)
    command = "env", "-i", "PATH=/usr/bin:/bin", sys.executable, "-I", "train.py"
    alone = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(alone) == 13
    traced = trace(project, None, command=command)
    assert traced.out.splitlines() == [line.replace("False", "True", 1) for line in alone]


@linux
def test_steps_stop_a_script_that_a_shell_has_cut_off_from_the_agent(project):
    project.write("loops/__init__.py", "")
    install(project, "gated")
    project.write("loops/gated.py", project.read("train.py"))
    project.write("train.py", "from loops import gated")
    script = f"PYTHONPATH=. {EXECUTABLE} train.py; echo copied > checkpoint"
    traced = trace(project, None, options=("--steps", 3), command=("sh", "-c", script))
    assert "stopped, because --steps cannot count" in traced.err
    assert "train.py` trains, but it was started without trainlint's entries in PYTHONPATH" in traced.err
    assert traced.status == 2
    assert not lines_of("checkpoint")


@linux
def test_without_steps_it_goes_on_and_a_launchers_own_training_does_not_vouch_for_it(project):
    install(project, "gated")
    project.write("go", "")
    warm_up = "import torch; torch.ones(1, requires_grad=True).backward()"
    script = f"{EXECUTABLE} -c '{warm_up}'; env -i {EXECUTABLE} train.py"
    traced = trace(project, None, command=("sh", "-c", script))
    assert "Not watched: " in traced.err
    assert (project.read("checkpoint"), traced.status) == ("final", 2)


@linux
def test_neither_an_unwatched_helper_nor_a_loaders_gradients_stop_a_healthy_job(project):
    project.write("shared.py", "import torch\ndef tokenize(): torch.ones(1)\ndef fit(loss): loss.backward()")
    project.write("prepare.py", "import shared\nshared.tokenize()")
    source = """
        import torch

        def saliency(_):
            for _ in range(9):
                torch.ones(1, requires_grad=True).backward()
            return 1

        weight = torch.ones(1, requires_grad=True)
        for batch in torch.utils.data.DataLoader(range(9), collate_fn=saliency, num_workers=1):
            print("step")
            (weight * batch).backward()
    """
    project.write("train.py", source)
    script = f"env -i {EXECUTABLE} prepare.py; {EXECUTABLE} train.py"
    traced = trace(project, None, options=("--steps", 3), command=("sh", "-c", script))
    assert (traced.out, traced.status) == ("step\n" * 3, 0)


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("-c from own import fit as go; go()", "trains"),
        ("-c import registered", "trains"),
        ("-c import transformers; transformers.Trainer().train()", "trains"),
        ("-m own", "trains"),
        ("-c import own, torch; own.tokenize()", "does not train"),
        ("-c import tokenizers, plots; tokenizers.trainers.BpeTrainer()", "does not train"),
        ("-c import lab; lab.launch()", "may train"),
        ("-c import elsewhere; elsewhere.launch()", "may train"),
        ("-c import importlib; importlib.import_module(input())", "may train"),
        ("-m ipykernel_launcher", "may train"),
        ("-", "may train"),
    ],
)
def test_what_the_source_of_an_unwatched_program_tells(project, program, answer):
    project.write("own.py", "def tokenize(): ...\ndef fit(): loss.backward()\nif __name__ == '__main__': fit()")
    project.write("registered.py", "@register\ndef fit(): loss.backward()")
    project.write("site/lab/loop.py", "loss.backward()")
    project.write("site/plots.py", "")
    words = ["python", "-u", *program.split(" ", 1)]
    assert whether_it_trains(words, project.root, [], Path("site")) == answer


def test_updates_by_hand_are_steps_and_inner_gradients_are_not(project):
    traced = trace(project, "by_hand", options=("--steps", 3))
    assert "stopped by --steps" in traced.err
    whole_steps = {
        "in_place": 2,
        "through_data_with_a_penalty_and_an_attack": 2,
        "with_an_inner_loop": 2,
        "after_passes_that_prepare": 2,
        "inner_updates_under_an_optimizer": 2,
        # A copy shows itself as the new weight only in the next graph.
        "into_copies": 3,
        "with_torch_func": 3,
        "beside_an_idle_optimizer": 20,
    }
    assert {name: len(lines_of(name)) for name in whole_steps} == whole_steps
    assert traced.events == []
    assert "Watching ended" not in traced.err


@pytest.mark.parametrize("way", ["one for each step", "older than torch", "side by side"])
def test_training_in_other_threads_is_watched(project, way):
    traced = trace(project, "threads", way)
    [event] = traced.events
    assert (comment_at(event), event["operator"], traced.status) == ("here", "sqrt", 1)
    assert event["step"] == 3 or way == "side by side"
