"""Each ends in a right result or a short message, with nothing lost and the other files still linted."""

import errno
import json
import os
import signal
import stat
import subprocess
import sys

import pytest
from conftest import LOG_SIGMOID

from trainlint.findings.rule import Rule
from trainlint.linting import registry, runner

BUG = "torch.log(torch.sigmoid({}))"
DEEP = {
    "sum": lambda n: BUG.format(" + ".join(["x"] * n)),
    "calls": lambda n: BUG.format("x" + ".abs()" * (n // 2) + ".neg()"),
    "and": lambda n: BUG.format(" and ".join(["x"] * n)),
    "strings": lambda n: BUG.format("f(" + " ".join(["'a'"] * n) + ")"),
    "elif": lambda n: "if a: x = 0\n" + "".join(f"elif a == {i}: x = y * {i}\n" for i in range(n)) + BUG.format("x"),
}


@pytest.mark.parametrize("shape", DEEP)
def test_nesting_within_the_limit_is_linted_and_past_it_refused(project, shape):
    project.write("a.py", "import torch\n" + DEEP[shape](400))
    project.write("b.py", "import torch\n" + DEEP[shape](20_000))
    project.write("c.py", "import torch\ntype New = int\n" + DEEP[shape](20_000))
    within, *past = project.spawn("--output-format", "json").findings
    assert (within["filename"], within["code"]) == ("a.py", "TRN101")
    assert [(each["code"], "nested more than" in each["message"]) for each in past] == [("TRN001", True)] * 2


@pytest.mark.parametrize(
    "source",
    [
        "def f(x):\n    return g(x)\ndef g(x):\n    return f(x) if x else g(x)\nx = f(x)",
        "from b import y\nx = y",
        "class A(A):\n    def f(self):\n        self.a = self.b\n        self.b = self.a\n        return self.a\nx = "
        "A().f()",
        "class A:\n    def f(self):\n"
        + "        self.n += self.m\n        self.m = self.n\n" * 30
        + "    def g(self):\n        return torch.where(c, x, self.n * 1e9)",
        "x = x\nwhile x:\n    x, y = y, x + x",
        "x = y.masked_fill(m, 10**10**10).masked_fill(m, 1 << 10**9) + 1 / 0 + " + "9" * 4000,
        "".join(f"if a[{i}]:\n    x = x * y\n" for i in range(600)),
        "x = y\n" + "x = x * y + x\n" * 3000,
        "def f(model, helper):\n    return model(helper)\nif __name__ == '__main__':\n    helper = Helper()\n"
        "    for batch in torch.utils.data.DataLoader(data, shuffle=True):\n        model(batch).backward()\n"
        "        helper.clip_()\n        optimizer.step()\n        if x:\n            f(model, helper)",
    ],
    ids=[
        "recursion",
        "import cycle",
        "class cycle",
        "attribute cycle",
        "self-reference",
        "huge constants",
        "branches",
        "long chain",
        "changed in place in a loop",
    ],
)
def test_analysis_ends(project, source):
    project.write("b.py", "from a import x\ny = x\n")
    project.write("a.py", f"import torch\n{source}\n{BUG.format('x')}\n")
    assert "TRN101" in [code for _, _, code in project.places("--select", "ALL")]


def test_files_that_are_not_python(project):
    project.write("binary.py", bytes(range(256)))
    project.write("nul.py", "x = 1\0")
    project.write("empty.py", "")
    project.write("huge.py", "x = 1\n" * 1_000_000)
    project.write("utf16.py", LOG_SIGMOID.encode("utf-16"))
    project.write("fine.py", LOG_SIGMOID)
    (project.root / "loop").symlink_to(".")
    (project.root / "self.py").symlink_to("self.py")
    os.mkfifo("pipe.py")
    found = {each["filename"]: each["message"] for each in project.findings(".", "self.py")}
    assert sorted(found) == ["binary.py", "fine.py", "huge.py", "nul.py", "self.py", "utf16.py"]
    assert "limit of 5 MB" in found["huge.py"]
    assert "symbolic links" in found["self.py"]
    assert "cannot decode" in found["utf16.py"]


def test_a_rule_that_raises_is_an_internal_error_and_is_not_cached(project, monkeypatch):
    project.write("a.py", LOG_SIGMOID)
    monkeypatch.setitem(vars(registry.entries()["TRN201"]), "rule", Rule(lambda file: 1 / 0, "error", True))
    for _ in range(2):
        result = project.run("--exit-zero")
        assert result.status == 2
        assert "internal error in TRN201 on" in result.err
        assert "a.py" in result.err
        assert "TRN101" in result.out


def hooked(project, fault):
    """An environment in which the command runs `fault` at each of Python's audit events."""
    project.write(
        "site/sitecustomize.py", f"import os, sys\ndef hook(event, arguments):\n    {fault}\nsys.addaudithook(hook)\n"
    )
    return os.environ | {"PYTHONPATH": str(project.root / "site")}


def test_a_worker_that_dies_costs_one_file(project):
    for number in range(40):
        project.write(f"m{number:02}.py", LOG_SIGMOID + "# fatal\n" * (number == 7))
    environment = hooked(
        project,
        f"if event == 'compile' and '# fa' + 'tal' in str(arguments[0]) and os.getppid() != {os.getpid()}: os._exit(1)",
    )
    result = project.spawn("--output-format", "json", env=environment, timeout=120)
    status, code = (2, "TRN001") if os.cpu_count() > 1 else (1, "TRN101")
    assert result.status == status
    assert [each["code"] for each in json.loads(result.out)] == ["TRN101"] * 7 + [code] + ["TRN101"] * 32


@pytest.mark.parametrize(("platform", "workers"), [("win32", 61), ("linux", 128)])
def test_windows_gets_no_more_workers_than_it_allows(monkeypatch, platform, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    assert runner._workers_for([("a.py", None)] * 4000) == workers


def test_a_fix_keeps_modes_and_links(project):
    project.write("real/a.py", LOG_SIGMOID).chmod(0o751)
    (project.root / "link.py").symlink_to("real/a.py")
    assert project.run("--fix").status == 0
    assert (project.root / "link.py").is_symlink()
    assert stat.S_IMODE((project.root / "real/a.py").stat().st_mode) == 0o751
    assert "logsigmoid" in project.read("real/a.py")


def test_a_kill_during_a_fix_leaves_the_old_file(project):
    project.write("a.py", LOG_SIGMOID)
    environment = hooked(project, "if event == 'os.rename': os.kill(os.getpid(), 9)")
    assert project.spawn("--fix", "--no-cache", env=environment).status == -signal.SIGKILL
    assert project.read("a.py") == LOG_SIGMOID


def test_a_full_disk_leaves_the_old_file_and_nothing_else(project, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    project.write("a.py", LOG_SIGMOID)
    monkeypatch.setattr(os, "fsync", full)
    result = project.run("--fix", "--no-cache")
    assert result.status == 2
    assert "No space left" in result.err
    assert project.read("a.py") == LOG_SIGMOID
    assert sorted(os.listdir()) == ["a.py", "pyproject.toml"]


def test_runs_that_share_a_cache_agree(project):
    project.write("a.py", LOG_SIGMOID)
    runs = [subprocess.Popen([sys.executable, "-m", "trainlint"], stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert {run.communicate()[0] for run in runs} == {project.run().out}
