"""Every fixture, through `check`, `probe` and `--fix`."""

import ast
import json
import os
import re
import runpy
import subprocess

import pytest
from conftest import TRAINLINT
from snippets import SNIPPETS, without_marks

from trainlint.findings.finding import UNREADABLE, UNUSED_SUPPRESSION
from trainlint.linting import registry

OPT_IN = {entry.code: entry.name for entry in registry.entries().values() if not entry.rule.default}
each_snippet = pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: snippet.folder)


def lay_out(root, snippets=SNIPPETS):
    for snippet in snippets:
        snippet.write(root)
    return root


def run(root, *arguments, **environment):
    """The findings by snippet. An opt-in rule counts only in its own fixtures."""
    command = [TRAINLINT, *arguments, "--select=ALL", "--no-cache", "--output-format=json"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode in (0, 1), done.stderr
    found = {snippet.folder: [] for snippet in SNIPPETS}
    for finding in json.loads(done.stdout):
        folder, _, finding["filename"] = finding["filename"].partition("/")
        if finding["code"] not in OPT_IN or folder.startswith(finding["name"].replace("-", "_")):
            found[folder].append(finding)
    return found


def place(finding):
    return finding["filename"], finding["location"]["row"], finding["code"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("fixtures"))


@pytest.fixture(scope="module")
def checked(root):
    return run(root, "check")


@pytest.fixture(scope="module")
def probed(root):
    return run(root, "probe", "--device=cpu", f"--repro={root.parent / 'repro'}")


@pytest.fixture(scope="module")
def fixed_root(tmp_path_factory):
    root = lay_out(tmp_path_factory.mktemp("fixed"))
    run(root, "--fix", "--unsafe-fixes")
    return root


@each_snippet
def test_findings(snippet, checked):
    expected = [(name, row, code) for name, row, code, _, shown in snippet.marks() if shown]
    assert sorted(map(place, checked[snippet.folder])) == sorted(expected)


@each_snippet
def test_verdicts(snippet, probed):
    seen = {place(finding): finding["probe"] for finding in probed[snippet.folder]}
    assert sorted(seen) == sorted({mark[:3] for mark in snippet.marks()})
    for name, row, code, verdict, _ in snippet.marks():
        assert verdict in (None, seen[name, row, code]["verdict"]), seen[name, row, code]


@pytest.mark.parametrize("snippet", [each for each in SNIPPETS if each.fixed], ids=lambda snippet: snippet.folder)
def test_fix(snippet, fixed_root):
    assert without_marks((fixed_root / snippet.folder / "main.py").read_text()) == snippet.fixed


def test_each_confirmation_has_a_script_that_shows_it(root, probed):
    scripts = sorted((root.parent / "repro").glob("*.py"))
    confirmed = [each for found in probed.values() for each in found if each["probe"]["verdict"] == "confirmed"]
    assert len(scripts) >= len(confirmed)
    unexplained = []
    for script in scripts:
        assert "import trainlint" not in script.read_text()
        try:
            runpy.run_path(str(script))
            unexplained.append(f"{script.name} passes")
        except Exception as error:
            if not (isinstance(error, AssertionError) or re.search("overflow|already been called", str(error))):
                unexplained.append(f"{script.name}: {error!r}")
    assert not unexplained, "\n".join(unexplained)


def test_every_safe_fix_holds_where_the_original_failed(probed):
    safe = [
        each for found in probed.values() for each in found if each["fix"] and each["fix"]["applicability"] == "safe"
    ]
    trials = [(place(each), trial) for each in safe for trial in each["probe"]["precisions"].values()]
    assert [each for each in trials if each[1]["fix_holds"] is False] == []
    assert {where[2] for where, trial in trials if trial["fix_holds"]} == {each["code"] for each in safe}


def test_fixes_parse_and_converge(fixed_root):
    before = {path: path.read_bytes() for path in fixed_root.rglob("*.py")}
    for content in before.values():
        ast.parse(content)
    left = run(fixed_root, "--fix", "--unsafe-fixes")
    assert {path: path.read_bytes() for path in before} == before
    assert [finding for findings in left.values() for finding in findings if finding["fix"]] == []


def test_every_rule_has_fixtures():
    expected = {mark[2] for snippet in SNIPPETS for mark in snippet.marks()}
    assert expected == set(registry.entries()) - {UNREADABLE, UNUSED_SUPPRESSION}
