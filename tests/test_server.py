"""Diagnostics and hover, through a real server."""

import json

import pytest
from conftest import LOG_SIGMOID
from lsp_client import PULL, Client, places, span

SCORES = "import torch\n\n\ndef chance(x):\n    return torch.sigmoid(x)\n"
USES_SCORES = "import torch\nfrom scores import chance\n\n\ndef loss(x):\n    return torch.log(chance(x))\n"
FOUND = [("TRN101", 4)]


@pytest.fixture(scope="module")
def server():
    with Client() as client:
        yield client


@pytest.fixture
def client(server):
    server.unread.clear()
    return server


def test_unsaved_text_is_linted_and_closing_clears_it(project, client):
    uri = client.open(project.write("a model é.py", "x = 1\n"), LOG_SIGMOID)
    [found] = client.pushed(uri)
    assert (found["code"], found["source"], found["severity"]) == ("TRN101", "trainlint", 2)
    assert found["range"] == span(4, 11, 4, 38)
    assert found["message"].endswith("write logsigmoid(x)")
    client.edit(uri, span(0, 0), "\n")
    assert places(client.pushed(uri)) == [("TRN101", 5)]
    client.close(uri)
    assert client.pushed(uri) == []


def test_a_guarded_finding_is_not_shown(project, client):
    uri = client.open(project.write("a.py", LOG_SIGMOID.replace("sigmoid(x)", "sigmoid(x.clamp(-4, 4))")))
    assert client.pushed(uri) == []


def test_a_new_file_is_linted_and_an_old_revision_is_not(project, client):
    path = project.write("a.py", "x = 1\n")
    uri, old = client.open(path), client.open(f"git:{path}?ref=HEAD", LOG_SIGMOID)
    assert client.pushed(uri) == []
    assert client.hover(old, 4, 15) is None
    assert places(client.pushed(client.open("untitled:Untitled-1", LOG_SIGMOID))) == FOUND


WIDE = LOG_SIGMOID.replace("return ", 'return "😀é", ')


def test_columns_count_utf16_units_by_default(project, client):
    uri = client.open(project.write("a.py", WIDE))
    assert client.pushed(uri)[0]["range"] == span(4, 18, 4, 45)
    client.edit(uri, span(4, 24, 4, 27), "exp")
    assert client.pushed(uri) == []


def test_columns_count_bytes_where_the_editor_prefers_that(project):
    with Client({"general": {"positionEncodings": ["utf-8", "utf-16"]}}) as client:
        assert client.pushed(client.open(project.write("a.py", WIDE)))[0]["range"] == span(4, 21, 4, 48)
        assert client.quit() == 0


def test_form_feeds_and_line_separators_do_not_end_a_line(project, client):
    uri = client.open(project.write("a.py", ("\f# a\u2028b\n" + LOG_SIGMOID).replace("\n", "\r\n").encode()))
    assert places(client.pushed(uri)) == [("TRN101", 5)]
    client.edit(uri, span(5, 11), "-")
    assert client.pushed(uri)[0]["range"] == span(5, 12, 5, 39)


def test_hover_explains_the_rule(project, client):
    uri = client.open(project.write("a.py", LOG_SIGMOID))
    assert client.hover(uri, 4, 20) == project.run("explain", "TRN101").out
    assert client.hover(uri, 4, 5) is None


def test_half_typed_code_keeps_the_findings_and_adds_none_until_it_is_saved(project, client):
    uri = client.open(project.write("a.py", LOG_SIGMOID))
    client.pushed(uri)
    client.edit(uri, span(1, 0), "\n")
    for column, key in enumerate("y = max(1, ['a"):
        client.edit(uri, span(1, column), key)
        assert places(client.pushed(uri)) == [("TRN101", 5)]
    client.save(uri)
    assert places(client.pushed(uri)) == [("TRN101", 5), ("TRN001", 1)]
    client.edit(uri, span(5, 11, 5, 38), "x")
    assert client.pushed(uri) == []
    assert client.pending("window/showMessage") == []


def test_a_file_follows_the_unsaved_text_of_one_that_it_uses(project, client):
    scores = project.write("scores.py", SCORES)
    uri = client.open(project.write("train.py", USES_SCORES))
    [found] = client.pushed(uri)
    assert found["relatedInformation"] == [
        {"location": {"uri": scores.as_uri(), "range": span(4, 11, 4, 27)}, "message": "the sigmoid"}
    ]
    helper = client.open(scores)
    client.edit(helper, span(4, 17, 4, 24), "exp")
    assert client.pushed(uri) == []
    client.close(helper)
    assert places(client.pushed(uri)) == [("TRN101", 5)]


def test_a_half_typed_helper_counts_as_it_last_parsed(project, client):
    helper = client.open(project.write("scores.py", ""), SCORES)
    client.pushed(helper)
    client.edit(helper, span(5, 0), "def other(")
    assert places(client.pushed(client.open(project.write("train.py", USES_SCORES)))) == [("TRN101", 5)]


def test_a_file_follows_the_disk(project, client):
    uri = client.open(project.write("train.py", USES_SCORES))
    assert client.pushed(uri) == []
    client.changed_on_disk(project.write("scores.py", SCORES))
    assert places(client.pushed(uri)) == [("TRN101", 5)]


def test_a_file_follows_the_root_of_its_project(project, client):
    (project.root / "pyproject.toml").unlink()
    project.write("scores.py", SCORES)
    uri = client.open(project.write("jobs/train.py", USES_SCORES))
    assert client.pushed(uri) == []
    client.changed_on_disk(project.write("setup.py", ""))
    assert places(client.pushed(uri)) == [("TRN101", 5)]


def test_a_package_called_dist_is_linted(project, client):
    project.write("trainlint.toml", "")
    uri = client.open(project.write("pkg/dist/a.py", LOG_SIGMOID))
    assert client.pushed(uri) == []
    client.changed_on_disk(project.write("pkg/dist/__init__.py", ""))
    assert places(client.pushed(uri)) == FOUND


@pytest.mark.parametrize("setting", ['ignore = ["TRN101"]', 'exclude = ["a.py"]'])
def test_the_configuration_is_reloaded(project, client, setting):
    uri = client.open(project.write("a.py", LOG_SIGMOID))
    assert places(client.pushed(uri)) == FOUND
    client.changed_on_disk(project.write("trainlint.toml", setting))
    assert client.pushed(uri) == []
    project.write("trainlint.toml", "")
    client.save(uri)
    assert places(client.pushed(uri)) == FOUND


def test_the_baseline_is_reloaded(project, client):
    path = project.write("a.py", LOG_SIGMOID)
    project.run("--write-baseline", "baseline.json")
    project.write("trainlint.toml", 'baseline = "baseline.json"')
    uri = client.open(path)
    assert client.pushed(uri) == []
    client.changed_on_disk(project.write("baseline.json", json.dumps({"version": 1, "findings": []})))
    assert places(client.pushed(uri)) == FOUND


def test_a_broken_configuration_is_one_message(project):
    config = project.write("trainlint.toml", 'selct = ["TRN1"]')
    with Client() as client:
        for name in ("a.py", "b.py"):
            uri = client.open(project.write(name, LOG_SIGMOID))
            client.pushed(uri)
            client.edit(uri, span(1, 0), "x = 1")
            assert client.pushed(uri) == []
        client.changed_on_disk(project.write(config.name, 'select = ["TRN1"]'))
        assert places(client.pushed(uri)) == FOUND
        assert client.pending("window/showMessage") == [
            {"type": 1, "message": f"trainlint: {config}: unknown key `selct`; did you mean `select`?"}
        ]


def test_code_that_is_nested_too_deeply_is_one_finding(project, client):
    uri = client.open(project.write("a.py", f"x = {'(' * 500}1{')' * 500}\n"))
    assert places(client.pushed(uri)) == [("TRN001", 0)]


@pytest.mark.parametrize("faulty", ["Checker.beyond_baseline", "File.operations"])
def test_a_crash_of_the_analysis_is_one_message_and_marks_the_file(project, faulty):
    script = f"""
        from trainlint.findings.file import File
        from trainlint.linting.checker import Checker
        from trainlint.cli import main
        {faulty} = lambda *_, **__: 1 / 0
        main(["server"])
    """
    project.write("trainlint.toml", 'select = ["TRN101"]')
    with Client(launcher=[project.write("faulty.py", script)]) as client:
        uri = client.open(project.write("a.py", LOG_SIGMOID))
        client.pushed(uri)
        for key in "xyz":
            client.edit(uri, span(1, 99), key)
            assert places(client.pushed(uri)) == [("TRN001", 0)]
        [message] = client.pending("window/showMessage")
        assert "internal error" in message["message"]
        assert "ZeroDivisionError" in client.received("window/logMessage")["message"]


def test_an_editor_that_pulls_gets_no_pushes_and_is_told_when_to_pull(project):
    watches = {"didChangeWatchedFiles": {"dynamicRegistration": True}}
    with Client(PULL | {"workspace": PULL["workspace"] | watches}) as client:
        assert client.capabilities["diagnosticProvider"]["interFileDependencies"] is True
        [registration] = client.received("client/registerCapability")["registrations"]
        assert {"globPattern": "**/*.toml"} in registration["registerOptions"]["watchers"]
        uri = client.open(project.write("a.py", LOG_SIGMOID))
        assert places(client.pull(uri)) == FOUND
        client.edit(uri, span(0, 0), "\n")
        assert places(client.pull(uri)) == [("TRN101", 5)]
        client.changed_on_disk(project.write("trainlint.toml", 'ignore = ["TRN101"]'))
        client.received("workspace/diagnostic/refresh")
        assert client.pull(uri) == []
        assert client.pending("textDocument/publishDiagnostics") == []
