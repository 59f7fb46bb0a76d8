"""Label alignment, and ranks or workers that see the same batches."""

import socket
import sys

import pytest
import torch
from trace_scripts import comment_at, trace


def save_tokens(ahead):
    text = torch.randint(50, (16, 13), generator=torch.Generator().manual_seed(0))
    torch.save((text[:, :12], text[:, ahead : ahead + 12]), "data.pt")


@pytest.fixture
def two_ranks(monkeypatch):
    """The options that keep a launcher on loopback."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    with socket.create_server(("127.0.0.1", 0)) as server:
        return "127.0.0.1", server.getsockname()[1]


def torchrun(address, port):
    launcher = sys.executable, "-m", "torch.distributed.run"
    return *launcher, "--nproc-per-node=2", f"--master-addr={address}", f"--master-port={port}", "train.py"


@pytest.mark.parametrize(("ahead", "expected"), [(0, [("unshifted-labels", "the loss", 1)]), (1, [])])
def test_labels_from_a_file_under_lightning(project, ahead, expected):
    save_tokens(ahead)
    traced = trace(project, "labels_lightning", options=("--steps", 3))
    assert [(each["kind"], comment_at(each), each["step"]) for each in traced.events] == expected
    assert "Traced 3 steps" in traced.err
    assert not list(project.root.rglob("*.ckpt"))


def test_labels_shifted_again_by_the_transformers_trainer(project):
    save_tokens(ahead=1)
    traced = trace(project, "labels_trainer", options=("--steps", 2))
    assert [(each["kind"], comment_at(each)) for each in traced.events] == [("double-shift", "the loss")]
    assert not (project.root / "saved").exists()


def test_only_causal_models_with_wrong_targets_are_reported(project):
    traced = trace(project, "labels_models")
    events = traced.events
    assert [each["step"] for each in events] == [1, 2, 3]
    assert [each["kind"] for each in events] == [comment_at(each) for each in events]
    assert [each["probe"]["verdict"] for each in traced.findings if each["code"] == "TRN302"] == ["confirmed"]


def test_workers_that_repeat_each_other(project):
    [event] = trace(project, "workers").events
    assert (event["kind"], comment_at(event)) == ("duplicate-batches", "copies")


def test_ranks_that_see_the_same_batches(project, two_ranks):
    project.write("checkpoint", "good")
    traced = trace(project, "ranks", options=("--steps", 3), command=torchrun(*two_ranks))
    [event] = traced.events
    assert (event["kind"], comment_at(event)) == ("duplicate-batches", "the pass")
    assert event["message"].startswith("ranks 0 and 1 feed the same batches")
    assert project.read("checkpoint") == "good"


def test_a_non_finite_value_is_traced_to_the_rank_that_made_it(project, two_ranks):
    traced = trace(project, "ranks", "sharded", "nan", options=("--steps", 3), command=torchrun(*two_ranks))
    assert [(each["kind"], each["rank"], each["step"], each["operator"]) for each in traced.events] == [
        ("non-finite", 1, 2, "div")
    ]


def test_accelerate_shards_a_plain_loader(project, two_ranks):
    address, port = two_ranks
    launcher = sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"
    command = *launcher, f"--main_process_ip={address}", f"--main_process_port={port}", "train.py"
    traced = trace(project, "accelerated", options=("--steps", 3), command=command)
    assert "Traced 3 steps on cpu, 2 ranks" in traced.err
    assert traced.events == []
