import re

import pytest
from conftest import ROOT

from trainlint.linting import pages, registry


def test_the_rule_pages_are_current():
    """If not: `make docs`."""
    assert {path.name: path.read_text() for path in (ROOT / "docs/rules").iterdir()} == pages.files()


@pytest.mark.parametrize("entry", registry.entries().values(), ids=lambda entry: entry.name)
def test_the_examples_on_a_page(project, entry):
    bad, good = re.findall(r"## (?:Bad|Good)\n\n```python\n(.*?)```", entry.documentation, re.DOTALL)
    project.write("bad.py", bad)
    project.write("good.py", good)
    assert {(name, code) for name, _, code in project.places("--extend-select", entry.code)} == {("bad.py", entry.code)}


def test_the_rule_in_the_guide_works(project, monkeypatch):
    (source,) = re.findall(r"````python\n(.*?)````", (ROOT / "docs/adding-a-rule.md").read_text(), re.DOTALL)
    guide = {}
    exec(source, guide)
    monkeypatch.setitem(vars(registry.entries()["TRN510"]), "rule", guide["check"])
    bad, good = re.findall(r"```python\n(.*?)```", guide["__doc__"], re.DOTALL)
    project.write("a.py", bad)
    assert project.run("--fix", "--no-cache").status == 0
    assert project.read("a.py") == good


def test_the_probes_page_shows_real_verdicts(project):
    page = (ROOT / "docs/probe.md").read_text()
    for source, name in re.findall(r"```python\n(# (\S+)\n.*?)```", page, re.DOTALL):
        project.write(name, source)
    printed = project.run("probe", "--precision", "fp32,fp16", "--device", "cpu").out
    shown = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert len(shown) == printed.count("probe: ")
    assert [each for each in shown if each not in printed] == []
