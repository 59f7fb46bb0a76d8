"""What users have committed keeps working: configuration, suppression comments and baselines.

Commit 126d754 wrote the baseline in stored/project, the comments of `--add-ignore` there, and stored/findings.json.
Never write them again with a later version: users do not either.
"""

import json
import re
from collections import Counter
from pathlib import Path

STORED = Path(__file__).with_name("stored")
EVERY_PRECISION = "fp32,fp16,bf16,amp-fp16,amp-bf16"


def copy(project, change=str):
    for path in (STORED / "project").rglob("*"):
        if path.is_file():
            name = path.relative_to(STORED / "project").as_posix().removesuffix(".txt")
            project.write(name, change(path.read_text()).encode())


def without_excuses(text):
    """A comment also ends at a quote or a backslash, as it does in the JSON of a notebook."""
    return re.sub(r' *# (trainlint|noqa): [^"\\\n]*|^baseline = .*', "", text, flags=re.MULTILINE)


def test_everything_is_excused_and_no_suppression_is_unused(project):
    copy(project)
    assert project.places("--no-cache") == []


def test_without_the_excuses_the_findings_show(project):
    copy(project, without_excuses)
    stored = json.loads((STORED / "findings.json").read_text())
    before = Counter((name, code) for name, codes in stored.items() for code in codes)
    before["lm/loops.py", "TRN503"] -= 1  # A false one: that loop clears its gradients on each turn.
    now = Counter((name, code) for name, _, code in project.places("--no-cache", "--precision", EVERY_PRECISION))
    assert now == before, f"lost {sorted(before - now)}, gained {sorted(now - before)}"
    assert len({code for _, code in now}) >= 20


def test_a_stale_suppression_would_show(project):
    copy(project)
    for name in ("lm/stale.py", "classifier/stale.py"):
        project.write(name, "x = 1  # trainlint: ignore[TRN101]\n")
    assert project.places("--no-cache") == [("classifier/stale.py", 1, "TRN002"), ("lm/stale.py", 1, "TRN002")]


def test_the_configuration_still_allows_unsafe_fixes(project):
    copy(project, without_excuses)
    project.run("--no-cache", "--fix", "--select", "TRN506")
    assert "training=self.training" in project.read("lm/layers.py")
