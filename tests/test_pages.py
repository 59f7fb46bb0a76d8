import re

import pytest
from conftest import ROOT

from trainlint import pages, registry


def test_the_rule_pages_are_current():
    """If not: `make docs`."""
    assert {path.name: path.read_text() for path in (ROOT / "docs/rules").iterdir()} == pages.files()


@pytest.mark.parametrize("entry", registry.entries().values(), ids=lambda entry: entry.name)
def test_the_examples_on_a_page(project, entry):
    bad, good = re.findall(r"## (?:Bad|Good)\n\n```python\n(.*?)```", entry.documentation, re.DOTALL)
    project.write("bad.py", bad)
    project.write("good.py", good)
    assert {(name, code) for name, _, code in project.places("--extend-select", entry.code)} == {("bad.py", entry.code)}
