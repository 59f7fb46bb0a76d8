import os

import pytest
from conftest import LOG_SIGMOID

HEAD = """
import torch

class TinyForCausalLM(torch.nn.Module):
    def forward(self, ids, labels):
        return torch.nn.functional.cross_entropy(self.lm_head(self.model(ids)).flatten(0, 1), labels.flatten())
"""


def test_a_cached_run_parses_nothing_and_says_the_same(project):
    project.write("a.py", LOG_SIGMOID)
    first = project.spawn("--output-format", "json")
    second = project.spawn("--output-format", "json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert second.out == first.out
    assert "libcst" not in second.err
    assert project.read(".trainlint_cache/.gitignore") == "*\n"


def test_no_cache_writes_nothing(project):
    project.write("a.py", LOG_SIGMOID)
    project.run("--no-cache")
    assert not (project.root / ".trainlint_cache").exists()


def test_a_dependency_that_appears_or_changes_counts(project):
    project.write("a.py", "from acts import act\nact(x).log()\n")
    assert project.places("a.py") == []
    path = project.write("acts.py", "def act(x):\n    return x.sigmoid()\n")
    assert project.places("a.py") == [("a.py", 2, "TRN101")]
    before = path.stat()
    project.write("acts.py", "def act(x):\n    return x.softsig()\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.places("a.py") == []


def test_a_new_caller_counts(project):
    project.write("model.py", HEAD)
    assert project.places("model.py") == [("model.py", 6, "TRN301")]
    project.write("jobs/train.py", "from model import TinyForCausalLM\nTinyForCausalLM()(x[:, :-1], x[:, 1:])\n")
    assert project.places("model.py") == []


def test_settings_count(project):
    project.write("a.py", LOG_SIGMOID)
    assert project.places("--ignore", "TRN101") == []
    assert len(project.places()) == 1


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda _: "[]", lambda text: text.replace('"TRN101", ', "")]
)
def test_a_corrupt_cache_is_ignored(project, damage):
    project.write("a.py", LOG_SIGMOID)
    expected = project.findings()
    project.write(".trainlint_cache/results.json", damage(project.read(".trainlint_cache/results.json")))
    assert project.findings() == expected


def test_a_cache_that_cannot_be_written_or_is_a_link_is_left_alone(project):
    project.write("a.py", LOG_SIGMOID)
    assert len(project.places("--cache-dir", "a.py/cache")) == 1
    project.write("notes.txt", "mine")
    (project.root / ".trainlint_cache").mkdir()
    (project.root / ".trainlint_cache/results.json").symlink_to("../notes.txt")
    assert len(project.places()) == 1
    assert project.read("notes.txt") == "mine"


@pytest.mark.parametrize("marker", ["pyproject.toml", "setup.py", "trainlint.toml", ".git", "__init__.py"])
def test_a_root_that_appears_or_vanishes_counts(project, marker):
    (project.root / "pyproject.toml").unlink()
    project.write("top/acts.py", "def act(x):\n    return x.sigmoid()\n")
    project.write("top/jobs/a.py", "from acts import act\nact(x).log()\n")
    assert project.places("top/jobs/a.py") == []
    path = project.write(f"top/{marker}", "")
    assert project.places("top/jobs/a.py") == [("top/jobs/a.py", 2, "TRN101")]
    path.unlink()
    assert project.places("top/jobs/a.py") == []


def test_a_nearer_root_counts(project):
    project.write("lib/model.py", HEAD)
    project.write("train.py", "from lib.model import TinyForCausalLM\nTinyForCausalLM()(x[:, :-1], x[:, 1:])\n")
    assert project.places("lib") == []
    project.write("lib/setup.py", "")
    assert project.places("lib") == [("lib/model.py", 6, "TRN301")]


@pytest.mark.parametrize("shadow", ["jobs/acts.py", "acts/__init__.py"])
def test_a_module_that_shadows_another_counts(project, shadow):
    project.write("acts.py", "def act(x):\n    return x.sigmoid()\n")
    project.write("jobs/a.py", "from acts import act\nact(x).log()\n")
    expected = [("jobs/a.py", 2, "TRN101")]
    assert project.places("jobs/a.py") == expected
    path = project.write(shadow, "def act(x):\n    return x.exp()\n")
    assert project.places("jobs/a.py") == []
    path.unlink()
    assert project.places("jobs/a.py") == expected


def test_a_caller_that_becomes_ignored_counts(project):
    project.write("model.py", HEAD)
    project.write("jobs/train.py", "from model import TinyForCausalLM\nTinyForCausalLM()(x[:, :-1], x[:, 1:])\n")
    assert project.places("model.py") == []
    project.write(".gitignore", "jobs")
    assert project.places("model.py") == [("model.py", 6, "TRN301")]


def test_a_configuration_that_appears_or_vanishes_counts(project):
    project.write("jobs/a.py", LOG_SIGMOID)
    assert len(project.places()) == 1
    path = project.write("jobs/trainlint.toml", 'per-file-ignores = { "a.py" = ["TRN1"] }')
    assert project.places() == []
    path.unlink()
    assert len(project.places()) == 1
