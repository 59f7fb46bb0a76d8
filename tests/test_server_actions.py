"""Fixes, suppressions and the probe, through a real server."""

import pytest
from conftest import LOG_SIGMOID
from lsp_client import Client, applied, places, span

AT_FINDING = span(4, 15)
FIX_ALL = "trainlint: apply all safe fixes"
PROBE = "TRN101: probe this finding"
THREE = """\
import torch
import torch.nn.functional as F

def loss(x, y):
    a = torch.log(torch.sigmoid(x))
    b = torch.log(torch.sigmoid(x) + 1e-8)
    return "😀", a, b, torch.log(torch.sigmoid(y))"""


@pytest.fixture(scope="module")
def client():
    with Client() as client:
        yield client


def result(action, uri, text):
    return applied(text, action["edit"]["changes"][uri])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_quick_fix_writes_what_the_command_line_writes(project, client, newline):
    text = LOG_SIGMOID.replace("\n", newline)
    path = project.write("a.py", text.encode())
    uri = client.open(path)
    [fix] = [action for action in client.actions(uri, AT_FINDING).values() if action.get("isPreferred")]
    project.run("--fix")
    assert "logsigmoid(x)" in result(fix, uri, text)
    assert result(fix, uri, text) == path.read_bytes().decode()


def test_ignore_here(project, client):
    uri = client.open(project.write("a.py", LOG_SIGMOID))
    ignore = client.actions(uri, AT_FINDING)["TRN101: ignore here"]
    assert result(ignore, uri, LOG_SIGMOID) == LOG_SIGMOID[:-1] + "  # trainlint: ignore[TRN101]\n"


def test_an_unsafe_fix_is_offered_by_itself_and_left_out_of_fix_all(project, client):
    uri = client.open(project.write("a.py", THREE))
    offered = client.actions(uri, span(5, 15), triggerKind=2)
    assert list(offered) == ["TRN101: use F.logsigmoid(x) (unsafe)", "TRN101: ignore here", PROBE]
    assert not any(action.get("isPreferred") for action in offered.values())
    [fix_all] = client.actions(uri, span(5, 15), only=["source.fixAll"]).values()
    assert fix_all["kind"] == "source.fixAll.trainlint"
    assert result(fix_all, uri, THREE).splitlines()[4:] == [
        "    a = F.logsigmoid(x)",
        "    b = torch.log(torch.sigmoid(x) + 1e-8)",
        '    return "😀", a, b, F.logsigmoid(y)',
    ]
    assert list(client.actions(uri, span(0, 0))) == [FIX_ALL]
    assert client.actions(uri, span(5, 15), only=["source.organizeImports"]) == {}


def test_half_typed_code_gets_no_actions(project, client):
    uri = client.open(project.write("a.py", LOG_SIGMOID))
    client.pushed(uri)
    client.edit(uri, span(5, 0), "def other(")
    assert places(client.pushed(uri)) == [("TRN101", 4)]
    assert client.actions(uri, AT_FINDING) == {}


def test_the_probe_runs_in_the_background_on_unsaved_text(project):
    with Client({"window": {"workDoneProgress": True}}, {"device": "cpu"}) as client:
        uri = client.open(project.write("a.py", ""), LOG_SIGMOID)
        assert "probe" not in client.pushed(uri)[0]["message"]
        client.execute(client.actions(uri, AT_FINDING)[PROBE]["command"])
        assert client.received("$/progress")["value"]["title"] == "Probing TRN101 at a.py:5:12"
        assert client.hover(uri, 4, 15).startswith("# TRN101")
        assert "TRN101 at a.py:5:12 is confirmed on cpu" in client.received("window/showMessage")["message"]
        assert client.received("$/progress")["value"]["kind"] == "end"
        assert "(probe: confirmed on cpu" in client.pushed(uri)[0]["message"]
        client.save(uri)
        assert "fp16: confirmed  x = " in client.hover(uri, 4, 15)
        client.edit(uri, span(4, 36), " / 2")
        assert "probe" not in client.pushed(uri)[0]["message"]


def test_a_missing_interpreter_and_a_stale_request_are_messages(project):
    with Client(options={"python": str(project.root / "absent")}) as client:
        uri = client.open(project.write("a.py", LOG_SIGMOID))
        command = client.actions(uri, AT_FINDING)[PROBE]["command"]
        client.execute(command)
        assert "absent: no such interpreter" in client.received("window/showMessage")["message"]
        client.edit(uri, span(4, 11, 4, 38), "x")
        client.execute(command)
        assert "TRN101 is no longer there" in client.received("window/showMessage")["message"]


def test_the_server_imports_neither_torch_nor_the_code(project):
    script = """
        import sys
        from trainlint.cli import main
        main(["server"])
        sys.exit(7 if {"torch", "a"}.isdisjoint(sys.modules) else 1)
    """
    with Client(options={"python": "absent"}, launcher=[project.write("watched.py", script)]) as client:
        uri = client.open(project.write("a.py", LOG_SIGMOID))
        client.execute(client.actions(uri, AT_FINDING)[PROBE]["command"])
        client.received("window/showMessage")
        assert client.quit() == 7
