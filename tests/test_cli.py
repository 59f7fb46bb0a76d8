import json
import os
import pty
import subprocess
import sys

import pytest
from conftest import LOG_SIGMOID, ROOT, TRAINLINT

MASK = "import torch\n\n\ndef f(x, m):\n    return x.masked_fill(m, -1e9)\n"


def codes(project, *arguments):
    return [code for _, _, code in project.places(*arguments)]


def test_json_has_the_documented_shape(project):
    project.write("model.py", "import torch\np = torch.sigmoid(x)\ny = torch.log(p)\n")
    (finding,) = project.findings()
    assert finding.pop("message").startswith("log(sigmoid(x)) loses")
    where = {"cell": None, "location": {"row": 3, "column": 5}, "end_location": {"row": 3, "column": 17}}
    related = {"cell": None, "location": {"row": 2, "column": 5}, "end_location": {"row": 2, "column": 21}}
    assert finding == {
        "code": "TRN101",
        "name": "log-sigmoid",
        "severity": "warning",
        "filename": "model.py",
        **where,
        "related": [{"filename": "model.py", **related, "message": "the sigmoid"}],
        "fix": {
            "applicability": "safe",
            "message": "use torch.nn.functional.logsigmoid(x)",
            "edits": [{"content": "torch.nn.functional.logsigmoid(x)", **where}],
        },
        "probe": None,
    }


def test_full_output_frames_the_code(project):
    project.write("model.py", "import torch\np = torch.sigmoid(x)\nif p:\n\t漢 = torch.log(p)\n")
    result = project.run()
    assert result.status == 1
    assert result.out.splitlines()[1:7] == [
        " --> model.py:4:6",
        "4 |     漢 = torch.log(p)",
        "  |          ^^^^^^^^^^^^",
        " ::: model.py:2:5",
        "2 | p = torch.sigmoid(x)",
        "  |     ^^^^^^^^^^^^^^^^ the sigmoid",
    ]


@pytest.mark.parametrize("output_format", ["full", "concise", "github"])
def test_markup_and_escapes_are_shown_as_text(project, output_format):
    project.write("[red]\x1b[2J.py", "import torch\ntorch.log(x.sigmoid())  # [/bold] :smile: \x1b[31m\n")
    out = project.run("--output-format", output_format).out
    assert "\x1b" not in out
    assert "[red]\\x1b[2J.py" in out
    assert output_format != "full" or "# [/bold] :smile: \\x1b[31m" in out


def test_exit_statuses(project):
    project.write("clean.py", "x = 1\n")
    project.write("bad.py", LOG_SIGMOID)
    assert project.run("clean.py").status == 0
    assert project.run("check", "bad.py").status == 1
    assert project.run("bad.py", "--exit-zero").status == 0
    missing = project.run("nowhere.py", "--exit-zero")
    assert (missing.status, missing.err) == (2, "trainlint: nowhere.py: no such file or folder\n")
    assert project.run("--no-such-flag").status == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], ["TRN101", "TRN201"]),
        (["--select", "TRN1"], ["TRN101"]),
        (["--select", "mask-overflow,TRN101"], ["TRN101", "TRN201"]),
        (["--select", "ALL", "--ignore", "TRN2"], ["TRN101"]),
        (["--select", "TRN201", "--ignore", "TRN"], ["TRN201"]),
        (["--ignore", "log-sigmoid"], ["TRN201"]),
        (["--precision", "bf16,fp32"], ["TRN101"]),
        (["a.py", "--precision", "amp-fp16", "b.py"], ["TRN101", "TRN201"]),
    ],
)
def test_selection(project, arguments, expected):
    project.write("a.py", LOG_SIGMOID)
    project.write("b.py", MASK)
    assert codes(project, *arguments) == expected


def test_the_nearest_configuration_holds_and_flags_win(project):
    project.write("pyproject.toml", '[tool.trainlint]\nignore = ["TRN101"]\nper-file-ignores = {"old_*" = ["TRN2"]}')
    project.write("own/trainlint.toml", 'precision = "bf16"')
    project.write("other/pyproject.toml", "[tool.ruff]")
    project.write("more/.trainlint.toml", 'extend = "../pyproject.toml"\nprecision = ["bf16"]')
    for name in ("a.py", "old_a.py", "own/a.py", "other/a.py", "more/a.py"):
        project.write(name, LOG_SIGMOID + MASK)
    assert project.places() == [("a.py", 10, "TRN201"), ("other/a.py", 10, "TRN201"), ("own/a.py", 5, "TRN101")]
    assert codes(project, "a.py", "--select", "TRN101") == ["TRN101"]
    assert codes(project, "a.py", "--isolated") == ["TRN101", "TRN201"]
    assert codes(project, "a.py", "--config", "own/trainlint.toml") == ["TRN101"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("selct = []", "unknown key `selct`; did you mean `select`?"),
        ('select = "TRN101"', "`select` must be a list of strings"),
        ('ignore = ["TRN999"]', "unknown rule `TRN999`"),
        ('precision = ["fp8"]', "`precision` takes any of fp32"),
        ('extend = "pyproject.toml"', "goes round in a circle"),
        ("select = [", "not valid TOML"),
    ],
)
def test_a_wrong_configuration_is_named(project, table, message):
    project.write("pyproject.toml", f"[tool.trainlint]\n{table}")
    project.write("a.py", "")
    result = project.run()
    assert result.status == 2
    assert message in result.err
    assert "pyproject.toml" in result.err


def test_ignored_files_and_environments_are_skipped(project):
    project.write("pyproject.toml", '[tool.trainlint]\nexclude = ["vendor"]')
    project.write(".git/info/exclude", "local.py")
    project.write(".gitignore", "runs/\n*_old.py\n")
    project.write("src/.gitignore", "!keep_old.py")
    project.write("my env/pyvenv.cfg", "")
    skipped = ["runs/a.py", "src/a_old.py", "src/local.py", "vendor/a.py", "my env/lib/a.py", ".venv/a.py"]
    for name in [*skipped, "src/a.py", "src/keep_old.py"]:
        project.write(name, LOG_SIGMOID)
    assert [name for name, _, _ in project.places()] == ["src/a.py", "src/keep_old.py"]
    assert len(project.places("src")) == 2
    assert len(project.places("runs", "vendor", "src/a_old.py")) == 3
    assert project.places("--force-exclude", "vendor/a.py", "my env/lib/a.py") == []
    assert project.places("src", "--extend-exclude", "keep_*") == [("src/a.py", 5, "TRN101")]


def test_a_file_that_does_not_parse_is_one_finding(project):
    project.write("a.py", "import torch\ndef f(:\n    torch.log(x.sigmoid())\n")
    project.write("b.py", LOG_SIGMOID)
    assert project.places("--select", "TRN1") == [("a.py", 2, "TRN001"), ("b.py", 5, "TRN101")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("BUG  # trainlint: ignore[TRN101] the margin is small", []),
        ("BUG  # trainlint: ignore[TRN201, log-sigmoid]", []),
        ("# trainlint: ignore[TRN101] next statement\nBUG\nBUG", [4]),
        ("y = (\n    BUG\n)  # trainlint: ignore[TRN101]", []),
        ("BUG  # type: ignore  # NOQA: F401, TRN101", []),
        ("BUG\n# trainlint: ignore-file[TRN1]\nBUG", []),
        ("# trainlint: noqa: TRN101\nBUG\nBUG", []),
        ("BUG  # noqa", [2]),
        ("BUG  # trainlint: ignore[TRN201]", [2]),
        ("BUG, '# trainlint: ignore[TRN101]'", [2]),
        ("if y:  # trainlint: ignore[TRN101]\n    BUG", [3]),
    ],
)
def test_suppressions(project, source, expected):
    project.write("a.py", "import torch\n" + source.replace("BUG", "torch.log(x.sigmoid())"))
    assert [row for _, row, _ in project.places()] == expected


def test_unused_suppressions(project):
    project.write("a.py", LOG_SIGMOID.rstrip() + "  # trainlint: ignore[TRN101, TRN201]\nx = 1  # noqa: F401\n")
    assert project.places() == []
    (unused,) = project.findings("--extend-select", "TRN002")
    assert unused["message"] == "nothing here for `TRN201` to suppress"
    assert project.places("--select", "TRN002,TRN101") == []


def test_add_ignore(project):
    project.write("a.py", "import torch\ny = torch.log(x.sigmoid()) + \\\n    1\nz = x.masked_fill(m, -1e9)  # why\n")
    assert project.run("--add-ignore").status == 0
    assert project.read("a.py").splitlines()[2:] == [
        "    1  # trainlint: ignore[TRN101]",
        "z = x.masked_fill(m, -1e9)  # why  # trainlint: ignore[TRN201]",
    ]


def test_fix_diff_and_unsafe_fixes(project):
    project.write("a.py", LOG_SIGMOID + MASK)
    shown = project.run("--diff")
    assert shown.status == 1
    assert "-    return torch.log(torch.sigmoid(x))\n+    return torch.nn.functional.logsigmoid(x)\n" in shown.out
    assert project.read("a.py") == LOG_SIGMOID + MASK
    assert codes(project, "--fix") == ["TRN201"]
    assert project.run("--fix", "--unsafe-fixes", "--exit-non-zero-on-fix").status == 1
    assert "torch.finfo(x.dtype).min" in project.read("a.py")
    assert project.run("--diff", "--unsafe-fixes").status == 0


def test_fixes_share_the_import_that_they_add(project):
    project.write(
        "a.py",
        '"""Doc."""\nfrom __future__ import annotations\nfrom torch import ge\nx.sigmoid().log()\ny.sigmoid().log()\n',
    )
    assert project.run("--fix").status == 0
    assert project.read("a.py").splitlines()[2:] == [
        "import torch",
        "from torch import ge",
        "torch.nn.functional.logsigmoid(x)",
        "torch.nn.functional.logsigmoid(y)",
    ]


def test_stdin(project):
    project.write("pkg/acts.py", "def act(x):\n    return x.sigmoid()\n")
    source = "from .acts import act\nact(x).log()\n"
    result = project.spawn("-", "--stdin-filename", "pkg/new.py", "--output-format", "json", input=source)
    assert [each["filename"] for each in result.findings] == ["pkg/new.py"]
    fixed = project.spawn("-", "--fix", input=LOG_SIGMOID)
    assert (fixed.status, fixed.out) == (0, LOG_SIGMOID.replace("log(torch.sigmoid(x))", "nn.functional.logsigmoid(x)"))


def test_statistics_and_output_file(project):
    project.write("a.py", LOG_SIGMOID + LOG_SIGMOID + MASK)
    assert project.run("--statistics", "-q").out == "2  TRN101  log-sigmoid\n1  TRN201  mask-overflow\n"
    assert project.run("--output-format", "json", "--output-file", "out/report.json").out == ""
    assert len(json.loads(project.read("out/report.json"))) == 3
    assert project.run("--output-file", "a.py").status == 2


def test_many_files_on_every_core(project):
    for number in range(70):
        project.write(f"m{number:02}.py", LOG_SIGMOID if number % 7 == 0 else "x = 1\n")
    found = project.spawn("--output-format", "json").findings
    assert [each["filename"] for each in found] == [f"m{number:02}.py" for number in range(0, 70, 7)]


def test_a_terminal_gets_a_progress_bar_for_long_work():
    script = "import time\nfrom trainlint.linting.progress import tracked\n"
    script += "for _ in tracked(range(9), 9, 'Linting'): time.sleep(0.1)"
    reader, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Linting" in os.read(reader, 65536)
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""


def test_check_imports_no_torch_and_runs_no_user_code(project):
    project.write("helper.py", "open('ran', 'w')\ndef act(x):\n    return x.sigmoid()\n")
    project.write("a.py", "from helper import act\nact(x).log()\n")
    imports = project.spawn(env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert imports.status == 1
    assert " torch" not in imports.err
    assert not (project.root / "ran").exists()


def test_explain(project):
    assert "TRN411  nondeterministic-kernel" in project.run("explain").out
    assert project.run("explain", "log-sigmoid").out == (ROOT / "docs/rules/log-sigmoid.md").read_text()
    assert project.run("explain", "TRN999").status == 2


def test_a_closed_pipe_ends_quietly(project):
    project.write("a.py", "import torch\n" + "torch.log(x.sigmoid())\n" * 800)
    done = subprocess.run(
        f"'{TRAINLINT}' --output-format concise | head -1", shell=True, capture_output=True, text=True
    )
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
