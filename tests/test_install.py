"""The package as users get it: from a wheel, and through pre-commit from a git repository."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import LOG_SIGMOID, ROOT
from test_configs import lay_out

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def commit_all(folder):
    run(*GIT, "init", cwd=folder, check=True)
    run(*GIT, "add", "-A", cwd=folder, check=True)
    return run(*GIT, "commit", "-m", "Change", cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("trainlint", "rules", "runtime_probe"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, copy)
    commit_all(copy)
    return copy


def test_the_wheel_holds_every_module_under_one_name(repository, project):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{repository.as_uri()}", check=True)
    with zipfile.ZipFile(next(project.root.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.endswith(".py")}
    sources = (path.relative_to(repository).as_posix() for path in repository.rglob("*.py"))
    assert packed == {"trainlint/" + name.removeprefix("trainlint/") for name in sources}


def test_the_dependencies_exist_for_the_oldest_python(repository, project):
    options = ["--dry-run", "--python-version=3.10", "--only-binary=:all:", "--target=site"]
    done = run(sys.executable, "-m", "pip", "install", *options, f"git+{repository.as_uri()}")
    assert done.returncode == 0, done.stderr


def test_the_hooks(repository, project, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("pre-commit")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(home))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    revision = run("git", "rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = f"repos:\n- repo: {repository}\n  rev: {revision}\n  hooks:\n  - id: trainlint-probe\n  - id: trainlint\n"
    project.write(".pre-commit-config.yaml", hooks)
    project.write("pyproject.toml", '[tool.trainlint]\nexclude = ["vendor"]')
    project.write("vendor/theirs.py", LOG_SIGMOID)
    project.write("acts.py", "def act(x):\n    return x.sigmoid()\n")
    run("git", "init", check=True)
    run("pre-commit", "install", check=True)
    assert commit_all(project.root).returncode == 0
    assert not list(home.rglob("site-packages/torch"))

    project.write("loss.py", "from acts import act\nact(x).log()\n")
    blocked = commit_all(project.root)
    assert blocked.returncode == 1
    assert project.run("--quiet").out in blocked.stderr
    assert "probe: confirmed" in run("pre-commit", "run", "trainlint-probe", "--hook-stage", "manual").stdout

    project.write(".pre-commit-config.yaml", hooks + "    args: [--fix]\n")
    project.write("loss.py", LOG_SIGMOID)
    assert "files were modified" in commit_all(project.root).stderr
    assert "logsigmoid(x)" in project.read("loss.py")
    assert commit_all(project.root).returncode == 0

    project.write(".pre-commit-config.yaml", hooks + "  - id: trainlint-configs\n")
    lay_out(project, config="{}")
    assert commit_all(project.root).returncode == 0
    lay_out(project)
    assert "TRN513" in commit_all(project.root).stderr
