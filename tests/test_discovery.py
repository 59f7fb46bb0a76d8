"""Which files a run covers, with git itself as the reference."""

import os
import random
import subprocess

import pytest
from conftest import LOG_SIGMOID

from trainlint.linting.config import Configuration
from trainlint.linting.selection import find_files

WHITELIST = "*\n!*/\n!*.py\n"


def git(*arguments, cwd="."):
    settings = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always", "core.excludesFile="]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


def plant(project, *names):
    for name in names:
        project.write(name, LOG_SIGMOID)


def linted(project, *arguments):
    return [name for name, _, _ in project.places(*arguments)]


@pytest.mark.parametrize("in_repository", [False, True])
@pytest.mark.parametrize(
    "ignores",
    [WHITELIST, WHITELIST.replace("\n", "\r\n"), "\ufeff" + WHITELIST, "/*\n!/src\n!/a.py", "**\n!**/\n!*.py"],
)
def test_a_whitelist_hides_nothing_that_it_lists(project, monkeypatch, ignores, in_repository):
    if in_repository:
        git("init")
    project.write(".gitignore", ignores.encode())
    plant(project, "a.py", "src/deep/b.py")
    assert linted(project) == ["a.py", "src/deep/b.py"]
    monkeypatch.chdir("src")
    assert linted(project) == ["deep/b.py"]


def test_excludes_can_whitelist_too(project):
    project.write("trainlint.toml", 'exclude = ["*", "!*/", "!train*.py"]')
    plant(project, "src/train.py", "src/other.py")
    assert linted(project) == linted(project, "--force-exclude", "src/train.py", "src/other.py") == ["src/train.py"]


@pytest.mark.parametrize("patterns", ["vendor/*,!vendor/ours", "vendor/*,!vendor/ours/**"])
def test_an_exclude_can_have_an_exception(project, patterns):
    names = ["vendor/ours/a.py", "vendor/theirs/b.py", "vendor/c.py"]
    plant(project, *names)
    options = ["--exclude", patterns]
    assert linted(project, *options) == linted(project, *options, "--force-exclude", *names) == names[:1]


FOLDERS = ["", "a/", "b/", "a/b/", "a/a/", "b/a b/", "a/b/ab/", "#c/", "b/c.py/"]
FILES = ["a.py", "b.py", "ab.py", "!a.py", "[a].py", "a1.py", " a.py", "B-.py"]
SEGMENTS = [
    *("a", "b", "ab", "*", "*", "**", "**", "***", "?", "a*", "*b", "a b", r"a\ b", "#c", r"\#c", ".", "", "a\\", "[a"),
    *("*.py", "*.py", "a.py", "c.py", "?.py", "a**.py", r"\!a.py", "[a].py", r"\[a].py", "[!a].py", "[^b]*", " a.py"),
    *("[a-b]", "[b-a].py", "[]a].py", "[!]]*", "[!]", "a[[:digit:]].py", "[[:upper:]][x-].py", "[[:no:]a]", r"[\a]*"),
]


def random_pattern(chance):
    body = "/".join(chance.choices(SEGMENTS, k=chance.choice([1, 1, 1, 2, 2, 3])))
    return chance.choice(["", "", "!"]) + chance.choice(["", "", "/"]) + body + chance.choice(["", "", "", "/", "  "])


def test_random_ignore_files_hide_what_git_hides(project):
    chance = random.Random(0)
    names = [folder + file for folder in FOLDERS for file in FILES]
    plant(project, *names)
    git("init")
    git("--literal-pathspecs", "add", *chance.sample(names, 6))
    for _ in range(300):
        files = {
            name: "\n".join(random_pattern(chance) for _ in range(chance.randrange(6)))
            for name in (".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude")
        }
        for name, patterns in files.items():
            project.write(name, patterns.encode())
        listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        found = {os.path.relpath(path) for path in find_files(["."], Configuration(), force_exclude=False)}
        assert found == set(listed) & set(names), files


@pytest.mark.parametrize("name", ["dist", "build", "_build", "venv", "env"])
def test_a_package_is_linted_whatever_its_name(project, name):
    packages = [f"{name}/a.py", f"pkg/{name}/a.py", f"src/{name}/a.py"]
    project.write(f"{name}/__init__.py", "")
    project.write("pkg/__init__.py", "")
    plant(project, *packages)
    assert linted(project) == linted(project, "--force-exclude", *packages) == sorted(packages)


def test_build_output_and_environments_are_skipped(project):
    project.write("pkg/__init__.py", "")
    project.write("pkg/env/pyvenv.cfg", "")
    skipped = ["dist/pkg-1.0/a.py", "docs/_build/a.py", "venv/bin/a.py", "pkg/env/a.py", "pkg/.ipynb_checkpoints/a.py"]
    plant(project, *skipped)
    assert linted(project) == linted(project, "--force-exclude", "dist", *skipped) == []


@pytest.mark.parametrize(
    ("init", "afterwards"),
    [
        ([], ["status"]),
        (["--object-format=sha256"], ["status"]),
        ([], ["add", "--force", "--intent-to-add", "data/notes.txt"]),
        ([], ["update-index", "--index-version=4"]),
        ([], ["update-index", "--split-index"]),
    ],
)
def test_tracked_files_are_linted_unless_the_user_excludes_them(project, init, afterwards):
    git("init", *init)
    project.write(".gitignore", "data/\n*_local.py\n")
    project.write(".ignore", "old\n")
    project.write("trainlint.toml", 'exclude = ["vendor"]')
    project.write("data/notes.txt", "")
    tracked = ["a_local.py", f"data/{'long' * 40}/é.py", "dist/a.py", "old/a.py"]
    plant(project, *tracked, "vendor/a.py", "b_local.py", "data/b.py", "dist/b.py")
    git("add", "--force", *tracked, "vendor/a.py")
    git(*afterwards)
    assert linted(project) == tracked
    assert linted(project, "--force-exclude", "dist/a.py", "dist/b.py", "vendor/a.py") == ["dist/a.py"]


def test_worktrees_and_submodules_have_their_own_files(project, monkeypatch):
    for name in ("library", "main"):
        git("init", name)
        plant(project, f"{name}/dist/{name}.py")
        git("add", ".", cwd=name)
        git("commit", "-m", "Start", cwd=name)
    git("submodule", "add", str(project.root / "library"), "third_party/library", cwd="main")
    project.write("main/.gitignore", "third_party\nnew.py\n")
    project.write("main/.git/info/exclude", "local.py\n")
    git("worktree", "add", "../linked", cwd="main")
    plant(project, "main/third_party/library/new.py", "main/third_party/b.py", "linked/local.py", "linked/new.py")
    assert linted(project, "linked") == ["linked/dist/main.py", "linked/new.py"]
    monkeypatch.chdir("main")
    assert linted(project) == ["dist/main.py", "third_party/library/dist/library.py", "third_party/library/new.py"]


@pytest.mark.parametrize("has_git", [True, False])
def test_git_is_not_needed_and_its_configuration_runs_nothing(project, monkeypatch, has_git):
    git("init")
    plant(project, "dist/a.py")
    git("add", "dist")
    git("config", "core.fsmonitor", f"touch '{project.root}/ran'; true")
    if not has_git:
        monkeypatch.setenv("PATH", str(project.root))
    assert linted(project) == ["dist/a.py"]
    assert not (project.root / "ran").exists()


def test_a_damaged_index_costs_only_the_ignored_files(project):
    git("init")
    plant(project, "a.py", "dist/a.py")
    git("add", ".")
    project.write(".git/index", (project.root / ".git/index").read_bytes()[:40])
    assert linted(project) == ["a.py"]


@pytest.mark.parametrize("pattern", ["vendor", "vendor/", "./vendor", "/vendor/**", "**/vendor/**", "ven*"])
def test_a_pattern_for_a_folder_holds_for_all_below_it(project, pattern):
    plant(project, "vendor/deep/a.py", "b.py")
    project.write("trainlint.toml", f'per-file-ignores = {{ "{pattern}" = ["TRN101"] }}')
    assert linted(project) == ["b.py"]
    project.write("trainlint.toml", f'exclude = ["{pattern}"]')
    assert linted(project) == linted(project, "--force-exclude", "vendor/deep/a.py", "b.py") == ["b.py"]
    assert linted(project, "vendor") == linted(project, "vendor/deep") == ["vendor/deep/a.py"]
