import json

from conftest import LOG_SIGMOID

VERSION_1 = """{"version": 1, "findings": [
    {"path": "a.py", "code": "TRN101", "definition": "loss", "source": "0c0f3051bb26d654"}
]}"""


def test_known_findings_stay_quiet_when_they_move(project):
    project.write("a.py", LOG_SIGMOID)
    assert project.run("--write-baseline", "known.json").status == 0
    project.write("a.py", "import os\n" + LOG_SIGMOID.replace("loss", "renamed").replace("log(", "log(  # why\n  "))
    assert project.run("--baseline", "known.json").status == 0
    assert project.run().status == 1


def test_a_second_copy_is_reported_and_only_it_is_fixed(project):
    project.write("a.py", LOG_SIGMOID)
    project.write("pyproject.toml", '[tool.trainlint]\nbaseline = "known.json"')
    project.run("--write-baseline", "known.json")
    project.write("a.py", LOG_SIGMOID.replace("loss", "copy") + LOG_SIGMOID)
    assert project.places() == [("a.py", 5, "TRN101")]
    assert project.run("--fix").status == 0
    assert project.read("a.py").endswith(LOG_SIGMOID)


def test_it_holds_from_any_folder(project, monkeypatch):
    project.write("src/a.py", LOG_SIGMOID)
    project.write("pyproject.toml", '[tool.trainlint]\nbaseline = "known.json"')
    project.run("--write-baseline", "known.json")
    monkeypatch.chdir("src")
    assert project.places("a.py") == []


def test_a_partial_run_keeps_the_other_entries(project):
    project.write("a.py", LOG_SIGMOID)
    project.write("b.py", LOG_SIGMOID)
    project.run("--write-baseline", "known.json")
    project.write("a.py", "")
    project.run("--write-baseline", "known.json", "a.py")
    project.run("--write-baseline", "known.json", "--select", "TRN2")
    assert [row["path"] for row in json.loads(project.read("known.json"))["findings"]] == ["b.py"]


def test_version_1_opens(project):
    project.write("a.py", LOG_SIGMOID)
    project.write("known.json", VERSION_1)
    assert project.places("--baseline", "known.json") == []


def test_a_wrong_baseline_is_named_and_never_overwritten(project):
    project.write("a.py", LOG_SIGMOID)
    project.write("future.json", '{"version": 2}')
    assert "needs a newer trainlint" in project.run("--baseline", "future.json").err
    assert "--write-baseline" in project.run("--baseline", "missing.json").err
    assert project.run("--write-baseline", "a.py").status == 2
    assert project.read("a.py") == LOG_SIGMOID
