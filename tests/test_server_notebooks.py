"""Notebooks, through a real server."""

import pytest
from lsp_client import Client, applied, places, span

MARKUP, CODE = 1, 2
CELLS = [
    (CODE, "%matplotlib inline\nimport torch\nimport torch.nn.functional as F"),
    (MARKUP, "# The loss (in words"),
    (CODE, "def chance(x):\n    return torch.sigmoid(x)"),
    (CODE, "!nvidia-smi\ndef loss(x):\n    return torch.log(chance(x))"),
    (CODE, "def first(x):\n    return torch.log(torch.sigmoid(x))"),
    (CODE, "def second(x):\n    return torch.log(torch.sigmoid(x))"),
]


@pytest.fixture(scope="module")
def client():
    with Client({"notebookDocument": {"synchronization": {}}}) as client:
        yield client


class Notebook:
    def __init__(self, client, path):
        self.client, self.uri = client, path.as_uri()
        self.cells = [f"vscode-notebook-cell:{path}#W{index}%3D" for index in range(len(CELLS))]
        pairs = list(zip(self.cells, CELLS, strict=True))
        cells = [{"kind": kind, "document": uri} for uri, (kind, _) in pairs]
        client.notify(
            "notebookDocument/didOpen",
            notebookDocument={"uri": self.uri, "notebookType": "jupyter-notebook", "version": 1, "cells": cells},
            cellTextDocuments=[
                client.item(uri, text, "python" if kind == CODE else "markdown") for uri, (kind, text) in pairs
            ],
        )
        self.at_first = [client.pushed(uri) if kind == CODE else None for uri, (kind, _) in pairs]

    def change(self, **cells):
        identity = {"uri": self.uri, "version": 2}
        self.client.notify("notebookDocument/didChange", notebookDocument=identity, change={"cells": cells})

    def edit(self, index, where, text):
        document = self.client.next_version(self.cells[index])
        self.change(textContent=[{"document": document, "changes": [{"range": where, "text": text}]}])


@pytest.fixture
def notebook(project, client):
    return Notebook(client, project.root / "train.ipynb")


def test_cells_share_a_scope_and_positions_lie_in_the_cell(client, notebook):
    assert client.capabilities["notebookDocumentSync"]["notebookSelector"] == [{"cells": [{"language": "python"}]}]
    assert notebook.at_first[:3] == [[], None, []]
    [found] = notebook.at_first[3]
    assert found["range"] == span(2, 11, 2, 31)
    assert found["relatedInformation"][0]["location"] == {"uri": notebook.cells[2], "range": span(1, 11, 1, 27)}
    assert client.hover(notebook.cells[3], 2, 15).startswith("# TRN101")


def test_an_edit_in_one_cell_reaches_another(client, notebook):
    notebook.edit(2, span(1, 17, 1, 24), "exp")
    assert client.pushed(notebook.cells[3]) == []


def test_a_half_typed_cell_leaves_the_others_their_findings(client, notebook):
    notebook.edit(2, span(1, 27), " + (")
    assert client.pushed(notebook.cells[2]) == []
    assert places(client.pushed(notebook.cells[3])) == [("TRN101", 2)]
    assert client.hover(notebook.cells[5], 1, 15).startswith("# TRN101")


def test_a_deleted_cell_is_cleared_and_the_rest_keep_their_places(client, notebook):
    gone = notebook.cells[4]
    client.forget(gone)
    notebook.change(structure={"array": {"start": 4, "deleteCount": 1}, "didClose": [{"uri": gone}]})
    assert client.pushed(gone) == []
    fix = client.actions(notebook.cells[5], span(1, 15))["TRN101: use F.logsigmoid(x)"]
    assert list(fix["edit"]["changes"]) == [notebook.cells[5]]


@pytest.mark.parametrize(("kind", "fixed"), [("source.fixAll", [4]), ("notebook.source.fixAll", [4, 5])])
def test_fix_all_covers_the_cell_or_the_notebook(client, notebook, kind, fixed):
    [action] = client.actions(notebook.cells[4], span(0, 0), only=[kind]).values()
    changes = action["edit"]["changes"]
    assert list(changes) == [notebook.cells[index] for index in fixed]
    assert applied(CELLS[4][1], changes[notebook.cells[4]]) == "def first(x):\n    return F.logsigmoid(x)"


def test_the_probe_follows_a_value_across_cells(client, notebook):
    cell = notebook.cells[3]
    client.execute(client.actions(cell, span(2, 15))["TRN101: probe this finding"]["command"])
    assert "train.ipynb is confirmed" in client.received("window/showMessage")["message"]
    assert "(probe: confirmed" in client.pushed(cell)[0]["message"]


def test_a_cell_that_stays_broken_costs_only_itself(client, notebook):
    notebook.edit(4, span(1, 0), "(")
    client.pushed(notebook.cells[4])
    notebook.edit(5, span(0, 0), "%time y = torch.log(torch.sigmoid(x))\n")
    assert places(client.pushed(notebook.cells[4])) == [("TRN001", 1)]
    timed, _ = client.pushed(notebook.cells[5])
    assert timed["range"] == span(0, 10, 0, 37)
    fix = client.actions(notebook.cells[5], span(0, 15))["TRN101: use F.logsigmoid(x)"]
    [edit] = fix["edit"]["changes"][notebook.cells[5]]
    assert edit["newText"] == "%time y = F.logsigmoid(x)\n"
