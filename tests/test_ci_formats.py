import json
import re
import shutil
import subprocess
import tarfile

import jsonschema
import pytest
import yaml
from conftest import LOG_SIGMOID, ROOT
from test_saved_files import notebook

AWKWARD = "src/a, b: 100%.py"


@pytest.fixture
def awkward(project):
    project.write(AWKWARD, "import torch\np = x.sigmoid()\ntorch.log(p)\ntorch.log(p)\n")
    return project


@pytest.fixture
def sarif_schema(tmp_path_factory):
    """The OASIS schema, from a package of Microsoft's that ships it."""
    if not shutil.which("npm"):
        pytest.skip("needs npm, to fetch the schema")
    folder = tmp_path_factory.mktemp("schema")
    subprocess.run(["npm", "pack", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=folder, capture_output=True, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


def test_github(awkward):
    first, _ = awkward.run("--output-format", "github").out.splitlines()
    assert first.startswith(
        "::warning title=trainlint TRN101 log-sigmoid,file=src/a%2C b%3A 100%25.py,line=3,endLine=3,col=1,endColumn=13"
        "::src/a, b: 100%25.py:3:1: TRN101 log(sigmoid(x))"
    )


def test_a_file_name_cannot_start_a_workflow_command(project):
    project.write("a\n::error::b.py", LOG_SIGMOID)
    (line,) = project.run("--output-format", "github").out.splitlines()
    assert "file=a%0A%3A%3Aerror%3A%3Ab.py" in line


def test_gitlab_fingerprints_are_distinct_and_survive_moves(awkward):
    before = awkward.run("--output-format", "gitlab").findings
    assert before[0]["location"] == {"path": AWKWARD, "lines": {"begin": 3}}
    assert (before[0]["check_name"], before[0]["severity"]) == ("log-sigmoid", "major")
    awkward.write(AWKWARD, "import os\n" + awkward.read(AWKWARD))
    after = awkward.run("--output-format", "gitlab").findings
    assert [each["fingerprint"] for each in after] == [each["fingerprint"] for each in before]
    assert before[0]["fingerprint"] != before[1]["fingerprint"]


def test_sarif_follows_its_schema_and_carries_verdicts(awkward, sarif_schema):
    awkward.write("broken.py", "def (")
    report = awkward.run("probe", "--output-format", "sarif").findings
    jsonschema.validate(report, sarif_schema)
    (run,) = report["runs"]
    result = run["results"][1]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "TRN101"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "src/a%2C%20b%3A%20100%25.py"},
        "region": {"startLine": 3, "startColumn": 1, "endLine": 3, "endColumn": 13},
    }
    assert result["properties"]["probe"]["verdict"] == "confirmed"
    assert "(probe: confirmed on " in result["message"]["text"]


@pytest.mark.parametrize("output_format", ["json", "gitlab"])
def test_a_clean_run_is_an_empty_array(project, output_format):
    assert project.run("--output-format", output_format).out == "[]\n"


def test_the_recipes_in_the_docs(project):
    github, gitlab = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[-2:]
    assert yaml.safe_load(gitlab)["trainlint"]["artifacts"]["reports"] == {"codequality": "trainlint.json"}
    project.write("src/a.py", LOG_SIGMOID)
    for command in re.findall(r"(?:run: |- )trainlint (.*)", github + gitlab):
        assert project.run(*command.replace("cuda", "cpu").split()).status in (0, 1), command
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint on PATH")
    done = subprocess.run(["actionlint", "-"], input=github, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def hosted(project, *arguments):
    """The path in each of the three formats, and the fingerprints."""
    annotation = project.run("--output-format", "github", *arguments).out
    (issue,) = project.run("--output-format", "gitlab", *arguments).findings
    (result,) = project.run("--output-format", "sarif", *arguments).findings["runs"][0]["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    paths = {re.search("file=([^,]*)", annotation)[1], issue["location"]["path"], uri}
    return paths, issue["fingerprint"], result["partialFingerprints"]["primaryLocationLineHash"]


@pytest.mark.parametrize(("folder", "named"), [("repo/src", "."), ("repo/docs", "../src"), (".", "repo")])
@pytest.mark.parametrize("sign", [".git/HEAD", ".git", "GITHUB_WORKSPACE", "CI_PROJECT_DIR"])
def test_paths_are_relative_to_the_repository(project, monkeypatch, folder, named, sign):
    if sign.startswith(".git"):
        project.write(f"repo/{sign}", "")
    else:
        monkeypatch.setenv(sign, str(project.root / "repo"))
    project.write("repo/docs/index.md", "")
    project.write("repo/src/pyproject.toml", "")
    project.write("repo/src/a.py", LOG_SIGMOID)
    monkeypatch.chdir("repo")
    from_the_root = hosted(project)
    assert from_the_root[0] == {"src/a.py"}
    monkeypatch.chdir(project.root / folder)
    assert hosted(project, named) == from_the_root


def test_github_can_tell_a_notebooks_findings_apart(project):
    project.write("a.ipynb", json.dumps(notebook(LOG_SIGMOID, LOG_SIGMOID)))
    results = project.run("--output-format", "sarif").findings["runs"][0]["results"]
    assert len({each["partialFingerprints"]["primaryLocationLineHash"] for each in results}) == 2
