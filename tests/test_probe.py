import json
import shlex
import subprocess
import sys

import pytest
from conftest import LOG_SIGMOID, ROOT


def verdicts(finding):
    return {precision: trial["verdict"] for precision, trial in finding["probe"]["precisions"].items()}


def test_the_mildest_failing_input_in_each_precision(project):
    project.write("a.py", LOG_SIGMOID + "def wide(x):\n    return x.clamp(-30, 30).sigmoid().log()\n")
    free, clamped = project.findings("probe", "--device", "cpu")
    assert {precision: trial["witness"] for precision, trial in free["probe"]["precisions"].items()} == {
        "fp32": "x = -88.81: value -inf, expected -88.8",
        "fp16": "x = -11.1: gradient inf, expected 1",
        "bf16": "x = -89: value -inf, expected -89",
        "amp-fp16": "x = -11.1: gradient inf, expected 1",
        "amp-bf16": "x = -89: value -inf, expected -89",
    }
    assert free["probe"]["device"] == "cpu"
    assert [name for name, verdict in verdicts(clamped).items() if verdict == "confirmed"] == ["fp16", "amp-fp16"]
    assert verdicts(clamped)["bf16"] == "dismissed"


def test_a_dismissal_does_not_fail_the_run_and_can_be_recorded(project):
    source = "import torch\ndef f(x):\n    return torch.log(torch.sigmoid(x / (1 + x.abs())))\n"
    project.write("a.py", source)
    project.write("b.py", LOG_SIGMOID)
    assert project.run("a.py").status == 1
    assert project.run("probe", "--add-ignore", "--device", "cpu").status == 1
    assert "  # trainlint: ignore[TRN101] dismissed by the probe on cpu: value and" in project.read("a.py")
    assert project.read("b.py") == LOG_SIGMOID
    assert project.run("a.py").status == 0
    project.write("a.py", source)
    assert project.run("probe", "--fix", "a.py").status == 0
    assert project.read("a.py") == source


def test_nothing_with_an_effect_is_run(project):
    effect = f"os.system({shlex.join(['touch', str(project.root / 'ran')])!r})"
    project.write("torch.py", f"import os\n{effect}\n")
    project.write(
        "a.py",
        f"""
        import os, random, torch
        {effect}

        def margin(x):
            {effect}
            torch.save(x, {str(project.root / "ran")!r})
            return x * 2 + {effect}

        def loss(x):
            return torch.log(torch.sigmoid(margin(x)))

        if __name__ == "__main__":
            torch.manual_seed(random.randint(0, 9) + {effect})
        """,
    )
    project.write("b.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": "!touch ran\n" + LOG_SIGMOID}]}))
    found = project.spawn("probe", "--output-format", "json").findings
    assert [each["probe"]["verdict"] for each in found] == ["inconclusive", "confirmed", "confirmed"]
    assert not (project.root / "ran").exists()


def test_without_torch_it_says_what_to_install(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    result = project.run("probe", "--python", "bare/bin/python")
    assert result.status == 2
    assert "needs torch" in result.err
    assert "pip install '.[probe]'" in result.err
    assert project.run("probe", "--python", "nowhere").status == 2


@pytest.mark.parametrize(("fault", "reason"), [("os._exit(9)", "died"), ("time.sleep(600)", "no answer within 5 s")])
def test_a_lost_worker_costs_one_verdict(project, monkeypatch, fault, reason):
    project.write("site/sitecustomize.py", f"import os, time, torch\ntorch.atan = lambda x: {fault}\n")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "site"))
    project.write("a.py", "import torch\ntorch.log(torch.sigmoid(y * torch.atan(x)))\ntorch.log(torch.sigmoid(x))\n")
    lost, after = project.findings("probe", "--timeout", "5", "--precision", "fp16")
    assert lost["probe"]["verdict"] == "inconclusive"
    assert reason in lost["probe"]["reason"]
    assert after["probe"]["verdict"] == "confirmed"


@pytest.mark.parametrize(
    ("source", "dismissed", "confirmed"),
    [
        ("def f(x):\n    return torch.log(torch.sigmoid(x / (1 + x.abs()) * {}))", 4, 40),
        ("def f(x):\n    return torch.{}(x).sqrt()", "relu", "abs"),
        ("def f(x, n):\n    return torch.where(torch.ones(n, n).tril({}) > 0, x, -1e9).softmax(-1)", 0, -1),
        ("def f(x):\n    return torch.arange({}, dtype=x.dtype).sin()", 512, 4096),
        ("def f(mean, x):\n    return mean.half().lerp(x.half(), {})", 0.005, 0.0001),
        ("if __name__ == '__main__':\n    torch.manual_seed(torch.randint(7, {}, ()))", 8, 80),
    ],
    ids=["stable form", "singularity", "mask", "positions", "average", "starts"],
)
def test_one_edit_flips_the_verdict(project, source, dismissed, confirmed):
    for name, edit in (("a.py", dismissed), ("b.py", confirmed)):
        project.write(name, "import torch\n" + source.format(edit) + "\n")
    found = project.findings("probe", "--precision", "fp16", "--extend-select", "TRN108")
    assert [(each["filename"], each["probe"]["verdict"]) for each in found] == [
        ("a.py", "dismissed"),
        ("b.py", "confirmed"),
    ]


def test_the_shift_that_the_fix_adds_flips_the_alignment(project):
    (finding,) = project.findings("probe", ROOT / "examples/copying_lm.py")
    assert {(trial["verdict"], trial["fix_holds"]) for trial in finding["probe"]["precisions"].values()} == {
        ("confirmed", True)
    }


def test_the_examples_and_that_verdicts_repeat(project):
    first, second = (project.findings("probe", "--device", "cpu", ROOT / "examples") for _ in range(2))
    assert first == second
    assert [(each["code"], each["probe"]["verdict"]) for each in first] == [
        ("TRN301", "confirmed"),
        ("TRN201", "confirmed"),
        ("TRN402", "confirmed"),
        ("TRN401", "confirmed"),
        ("TRN408", "inconclusive"),
        ("TRN101", "confirmed"),
        ("TRN101", "dismissed"),
        ("TRN208", "inconclusive"),
    ]


@pytest.mark.gpu
def test_attention_does_not_repeat_on_cuda(project):
    (finding,) = project.findings("probe", ROOT / "examples/qwen_bf16.py")
    assert (finding["probe"]["device"], verdicts(finding)["bf16"]) == ("cuda", "confirmed")
