"""Training is watched and counted wherever it runs. Where it is not, the trace says so and does not pass."""

import os
import subprocess
import sys

import pytest
from trace_scripts import comment_at, install, lines_of, trace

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
SHOW_MORE = "print(sys.executable, sys.prefix, os.environ.get('BASH_FUNC_exported%%'), flush=True); sys.exit(3)"
ANY_SHELL = """
    PYTHONPATH=own python show.py 'a b' ''
    PYTHONPATH=own python -c 'import os; os.system("PYTHONPATH=own python show.py")'
    python -c 'import subprocess; subprocess.run("PYTHONPATH=own python show.py", shell=True)'
    (unset PYTHONPATH; python3 show.py)
    export PYTHONPATH=own
    stage() { env A=1 python show.py; }; stage
    echo "$? $PYTHONPATH $(which python) $(command -v deepspeed)"
    python -c 'import os; print(os.getpid())' > pid & wait; [ $! = $(cat pid) ] && echo same process
"""
BASH_ONLY = """
    set -u; exported() { :; }; export -f exported
    . second/bin/activate
    PYTHONPATH=own python show.py
    export PYTHONPATH=own
    python show.py | cat; echo "${PIPESTATUS[@]} $from_users_startup"
    first/bin/python show.py
    PYTHON=first/bin/python; "$PYTHON" show.py
    echo last; echo "$_ $PYTHONPATH"
    deactivate
    exec 2>&1; set -x; python show.py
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
@pytest.mark.parametrize(("shell", "script", "pythons"), [("sh", ANY_SHELL, 5), ("bash", ANY_SHELL + BASH_ONLY, 10)])
def test_the_agent_follows_a_shell_script_that_replaces_pythonpath(project, monkeypatch, shell, script, pythons):
    for name in ("first", "second"):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", name], check=True)
    project.write("show.py", SHOW + "    " + SHOW_MORE)
    project.write("run.sh", script)
    project.write("startup", "from_users_startup=yes")
    monkeypatch.setenv("PATH", f"{project.root}/first/bin:/usr/bin:/bin")
    monkeypatch.setenv("BASH_ENV", "startup")
    alone = subprocess.run([shell, "run.sh"], capture_output=True, text=True)
    assert (alone.stdout.count("False ["), alone.stderr) == (pythons, "")
    traced = trace(project, None, command=(shell, "run.sh"))
    assert traced.out == alone.stdout.replace("False [", "True [")
    assert traced.status == (alone.returncode or 2)


@linux
def test_a_shim_that_searches_path_again_does_not_come_back_to_the_wrapper(project, monkeypatch):
    project.write("shims/python", '#!/bin/bash\nexec "$(PATH=${PATH//shims/gone} command -v python)" "$@"')
    os.chmod("shims/python", 0o755)
    monkeypatch.setenv("PATH", f"{project.root}/shims:{os.path.dirname(sys.executable)}:/usr/bin:/bin")
    project.write("show.py", SHOW)
    assert trace(project, None, command=("bash", "-c", "PYTHONPATH=own python show.py")).out.startswith("True [")


@linux
def test_steps_stop_a_script_that_a_shell_has_cut_off_from_the_agent(project):
    install(project, "gated")
    script = f"env -i {EXECUTABLE} train.py; echo copied > checkpoint"
    traced = trace(project, None, options=("--steps", 3), command=("sh", "-c", script))
    assert "stopped, because --steps cannot count" in traced.err
    assert "train.py` loaded torch, but it was started without trainlint's entries in PYTHONPATH" in traced.err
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
def test_neither_a_preparing_script_nor_a_loaders_gradients_stop_a_healthy_job(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:/usr/bin:/bin")
    project.write("prepare.py", "import torch\ntorch.ones(1)")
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
    script = "PYTHONPATH=. python prepare.py && PYTHONPATH=. python train.py"
    traced = trace(project, None, options=("--steps", 3), command=("sh", "-c", script))
    assert (traced.out, traced.status) == ("step\n" * 3, 0)


def test_updates_by_hand_are_steps_and_inner_gradients_are_not(project):
    traced = trace(project, "by_hand", options=("--steps", 3))
    assert "stopped by --steps" in traced.err
    whole_steps = {
        "in_place": 2,
        "through_data_with_a_penalty_and_an_attack": 2,
        "with_an_inner_loop": 2,
        "after_passes_that_prepare": 2,
        "inner_updates_under_an_optimizer": 2,
        "with_two_models_that_take_turns": 2,
        "through_numpy": 2,
        # These updates show only in the next gradient.
        "into_copies": 3,
        "into_projected_copies": 3,
        "by_way_of_a_list": 3,
        "with_experts_that_take_turns": 3,
        "with_torch_func": 3,
    }
    assert {name: len(lines_of(name)) for name in whole_steps} == whole_steps
    assert traced.events == []
    assert "Watching ended" not in traced.err


@pytest.mark.parametrize(
    ("loop", "steps", "uncounted"),
    [
        ("torch.optim.SGD([w])\nfor _ in range(9): w.sum().backward(); w.data -= w.grad", 0, 9),
        ("import torch.optim\nfor _ in range(9): w.sum().backward()", 9, 9),
        ("for _ in range(2): w = (w - torch.autograd.grad(w.sum(), w)[0]).detach().requires_grad_()", 2, 0),
    ],
)
def test_a_run_that_ends_before_its_limit_passes_only_if_its_gradients_were_counted(project, loop, steps, uncounted):
    project.write("train.py", f"import torch\nw = torch.ones(1, requires_grad=True)\n{loop}")
    traced = trace(project, None, options=("--steps", 3))
    assert f"Traced {steps} steps on cpu: the command finished" in traced.err
    assert (f"after {uncounted} gradients in which no step was seen" in traced.err) == bool(uncounted)
    assert (traced.status == 2) == bool(uncounted)


@pytest.mark.parametrize("way", ["one for each step", "older than torch", "side by side"])
def test_training_in_other_threads_is_watched(project, way):
    traced = trace(project, "threads", way)
    [event] = traced.events
    assert (comment_at(event), event["operator"], traced.status) == ("here", "sqrt", 1)
    assert event["step"] == 3 or way == "side by side"
