"""Files as people save them give the findings of a clean file, and a fix changes nothing else."""

import json

import pytest

CLEAN = (
    "import torch\n\n\nclass Café:\n    def loss(self, x):\n"
    '        é = "é"; y = torch.log(torch.sigmoid(x))\n        return y\n'
)
BUG, CURE = "torch.log(torch.sigmoid(x))", "torch.nn.functional.logsigmoid(x)"
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 3).encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "form feed line": lambda text: text.replace("\n\n\n", "\n\f\n\n").encode(),
    "form feed before class": lambda text: text.replace("class", "\fclass").encode(),
    "form feed before def": lambda text: text.replace("    def", "\f    def").encode(),
    "line separator in a string": lambda text: text.replace("torch\n", "torch  # \u2028 \x1c\n", 1).encode(),
    "coding line": lambda text: (
        text.replace("torch\n\n", "torch\n", 1).join(["# coding: latin-1\n", ""]).encode("latin-1")
    ),
    "no final newline": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "space before colon": lambda text: (
        text + "        try :\n            pass\n        except OSError :\n            pass\n"
    ).encode(),
    "type parameters": lambda text: text.replace("loss(", "loss[T](").encode(),
    "type statement": lambda text: (text + "type Pair = tuple[int, int]\n").encode(),
    "nested quotes": lambda text: (text + 'print(f"{d["key"]}")\n').encode(),
    "template string": lambda text: (text + 'print(t"{torch}")\n').encode(),
    "except group": lambda text: (text + "try:\n    pass\nexcept* OSError:\n    pass\n").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_python_file(project, form):
    path = project.write("my models/é.py", FORMS[form](CLEAN))
    (finding,) = project.findings()
    column = 16 if form == "tabs" else 22
    assert (finding["filename"], finding["location"]) == ("my models/é.py", {"row": 6, "column": column})
    assert project.run("--fix").status == 0
    assert path.read_bytes() == FORMS[form](CLEAN.replace(BUG, CURE))


def notebook(*cells, **metadata):
    made = [
        {"cell_type": "markdown", "metadata": {}, "source": [cell]}
        if cell.startswith("# Title")
        else {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {"source": "mine", "scale": 1.50},
            "outputs": [{"output_type": "stream", "name": "stdout", "text": [BUG + " é\n"]}],
            "source": cell.splitlines(keepends=True),
        }
        for cell in cells
    ]
    return {"cells": made, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


CELLS = [
    "# Title",
    "%matplotlib inline\n!pip install torch \\\n  numpy\nimport torch\nfiles = !ls\ntorch.log?",
    "%%bash\necho 'unbalanced (",
    "pip install x",
    f"%%time\nfor x in xs:\n    !echo é\n    rest = (7\n        % 3)\n    y = {BUG}\nawait done()",
    "",
]


@pytest.mark.parametrize(
    "save",
    [
        lambda content: json.dumps(content, indent=1, ensure_ascii=False).encode() + b"\n",
        lambda content: json.dumps(content, separators=(",", ":")).encode(),
        lambda content: json.dumps(content, indent=2).replace("1.5", "1.50").replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_notebook(project, save):
    path = project.write("a.ipynb", save(notebook(*CELLS)))
    (finding,) = project.findings()
    assert (finding["cell"], finding["location"]) == (5, {"row": 6, "column": 9})
    assert project.run("--output-format", "concise").out.startswith("a.ipynb:cell 5:6:9: TRN101")
    assert project.run("--fix").status == 0
    assert path.read_bytes() == save(notebook(*(cell.replace(BUG, CURE) for cell in CELLS)))


def test_notebook_cells_share_a_scope(project):
    content = notebook("import os\np = x.sigmoid()", "p.log()")
    content["cells"][1]["source"] = "p.log()"
    project.write("a.ipynb", json.dumps(content))
    (finding,) = project.findings()
    assert (finding["cell"], finding["related"][0]["cell"]) == (2, 1)
    project.run("--add-ignore")
    assert json.loads(project.read("a.ipynb"))["cells"][1]["source"] == "p.log()  # trainlint: ignore[TRN101]"


def test_other_notebooks(project):
    project.write("r.ipynb", json.dumps(notebook("x <- c(1", kernelspec={"language": "R"})))
    project.write("empty.ipynb", json.dumps(notebook()))
    project.write("cut.ipynb", '{"cells": [')
    project.write("typo.IPYNB", json.dumps(notebook("x = 1", "y = 2\nz = = 3")))
    cut, typo = project.findings()
    assert "not valid JSON" in cut["message"]
    assert (typo["code"], typo["cell"], typo["location"]["row"]) == ("TRN001", 2, 2)


@pytest.mark.parametrize("padding", [0, 50], ids=["short function", "long function"])
def test_a_stray_backslash_before_an_empty_line_changes_nothing(project, padding):
    body = "        print(1)\n" * padding + "        self.act = torch.nn.Sigmoid()\\\n\n"
    forward = "    def forward(self, x):\n        return self.act(x).log()\\\n\n"
    project.write("a.py", f"import torch\nclass Net(torch.nn.Module):\n    def __init__(self):\n{body}{forward}")
    assert project.places() == [("a.py", padding + 7, "TRN101")]
