"""A run that failed, or that checked nothing, never looks clean."""

import errno
import json
import os

import pytest
from conftest import LOG_SIGMOID
from test_saved_files import notebook

from trainlint.findings.rule import Rule
from trainlint.findings.suppressions import Suppressions
from trainlint.linting import registry
from trainlint.reporters import FORMATS


def break_rule(monkeypatch):
    monkeypatch.setitem(vars(registry.entries()["TRN101"]), "rule", Rule(lambda file: 1 / 0, "error", True))


def baseline_paths(project):
    return [row["path"] for row in json.loads(project.read("known.json"))["findings"]]


@pytest.mark.parametrize("output_format", FORMATS)
def test_every_format_shows_an_internal_error(project, monkeypatch, output_format):
    project.write("a.py", LOG_SIGMOID)
    break_rule(monkeypatch)
    result = project.run("--output-format", output_format, "--ignore", "TRN001", "--exit-zero")
    assert result.status == 2
    assert "internal error in TRN101, so the file is not fully checked" in result.out
    assert "No findings" not in result.out
    assert "ZeroDivisionError" in result.err


@pytest.mark.parametrize("option", ["--statistics", "--fix", "--add-ignore", "--diff", "--write-baseline=known.json"])
def test_every_mode_shows_an_internal_error(project, monkeypatch, option):
    project.write("a.py", LOG_SIGMOID)
    break_rule(monkeypatch)
    result = project.run(option)
    said = result.out + result.err
    assert (result.status, "TRN001" in said, "incomplete" in said) == (2, True, True)
    assert not any(words in said for words in ("No findings", "Would fix 0", "Recorded 0"))
    assert project.read("a.py") == LOG_SIGMOID


def test_sarif_says_whether_the_run_succeeded(project, monkeypatch):
    def invocation():
        return json.loads(project.run("--no-cache", "--output-format", "sarif").out)["runs"][0]["invocations"][0]

    project.write("a.py", LOG_SIGMOID)
    assert invocation() == {"executionSuccessful": True, "toolExecutionNotifications": []}
    break_rule(monkeypatch)
    assert invocation()["executionSuccessful"] is False
    assert "internal error in TRN101" in invocation()["toolExecutionNotifications"][0]["message"]["text"]


def test_a_fault_outside_the_rules_costs_one_file(project, monkeypatch):
    project.write("a.py", LOG_SIGMOID)
    project.write("b.py", LOG_SIGMOID)
    monkeypatch.setattr(Suppressions, "hide", lambda _, finding: finding.span.path.endswith("a.py") and 1 / 0)
    result = project.run("--output-format", "json")
    assert (result.status, [each["code"] for each in json.loads(result.out)]) == (2, ["TRN001", "TRN101"])


def test_the_baseline_keeps_the_entries_of_a_file_that_failed(project, monkeypatch):
    project.write("a.py", LOG_SIGMOID)
    project.run("--write-baseline", "known.json")
    break_rule(monkeypatch)
    assert project.run("--no-cache", "--write-baseline", "known.json").status == 2
    assert baseline_paths(project) == ["a.py"]


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--ignore", "TRN001"], 0)])
def test_the_baseline_keeps_the_entries_of_what_does_not_parse(project, options, status):
    project.write("a.py", LOG_SIGMOID)
    project.write("b.ipynb", json.dumps(notebook(LOG_SIGMOID)))
    project.run("--write-baseline", "known.json")
    project.write("a.py", LOG_SIGMOID + "(")
    project.write("b.ipynb", json.dumps(notebook(LOG_SIGMOID + "(", "import torch\nx.sigmoid().log()")))
    for _ in ("linted", "cached"):
        assert project.run("--write-baseline", "known.json", *options).status == status
        assert baseline_paths(project) == ["a.py", "b.ipynb", "b.ipynb"]


def test_a_file_that_does_not_parse_is_mentioned_wherever_it_is_not_a_finding(project):
    project.write("a.py", "(")
    shown = project.run("--diff")
    assert (shown.status, shown.out) == (1, "")
    assert shown.err.startswith("a.py:1:1: TRN001")
    assert "1 file could not be read in full" in project.run("--ignore", "TRN001").out


def test_a_folder_that_cannot_be_read_is_reported_and_keeps_its_baseline(project, monkeypatch):
    def denied(function):
        def call(path, *arguments, **options):
            if "locked" in str(path):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
            return function(path, *arguments, **options)

        return call

    project.write("private/locked/a.py", LOG_SIGMOID)
    project.run("--write-baseline", "known.json")
    # A mode would not stop root, which runs the tests in containers.
    for name in ("scandir", "stat"):
        monkeypatch.setattr(os, name, denied(getattr(os, name)))
    (finding,) = project.findings()
    assert (finding["filename"], finding["code"]) == ("private/locked", "TRN001")
    assert project.run("--write-baseline", "known.json").status == 1
    assert baseline_paths(project) == ["private/locked/a.py"]


@pytest.mark.parametrize(
    "options", [[], ["--quiet"], ["--diff"], ["--output-format=json"], ["--force-exclude", "a.py"]]
)
def test_a_run_that_finds_no_file_says_so(project, options):
    project.write("a.py", LOG_SIGMOID)
    result = project.run("--exclude", "a.py", *options)
    assert result.status == 0
    assert result.err.startswith("trainlint: warning: no files to check")
    assert "No findings" not in result.out
