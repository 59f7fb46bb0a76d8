"""Cells in IPython's own syntax, with IPython itself as the reference."""

import json
import subprocess
import sys

import pytest
from test_saved_files import notebook

BUG, CURE = "torch.log(torch.sigmoid(x))", "torch.nn.functional.logsigmoid(x)"
SET_UP = "import torch"
RUN_THE_BUG = [
    "  a = 1\n  y = BUG",
    "\n\n\tif x:\n\t\ty = BUG\n",
    "    # indented further\n  y = BUG",
    ">>> a = 1\n>>> y = BUG",
    ">>> for i in range(2):\n...     y = BUG\n...\n>>> y",
    "    >>> y = (1,\n    ...      BUG)",
    "In [1]: BUG",
    "In [12]: if x:\n    ...:     y = BUG\n    ...:",
    ">>> %time y = BUG",
    "def f():\n    '''\n    >>> f()\n    '''\n    ...\ny = BUG",
    "d['k'] = !echo \"(\"\ny = BUG",
    "a, = !echo a\nd['='], = !echo b \\\n  c\ny = BUG",
    "a = \\\n  !echo a\ny = \\\n  %time BUG",
    "here: str = %pwd\nif x: there = %pwd\ny = BUG",
    "!echo '(' \\\n  \"'''\"\n!!echo\ny = BUG",
    "for i in range(2):\n    !echo {i}\n    %pwd\ny = BUG",
    "d?\n??d\nd.get??\n%time?\n*int*?\ny = BUG  # why?",
    "/print 1 2\n,print a b\n;print a (\ny = BUG",
    "s = '''\n%time (\n!ls\n'''; t = 'a = !b'\ny = BUG",
    "r = (7\n% 3\n!= 2)\nr = 7 \\\n% 3\ny = BUG",
    "r = dict(a=1)['a'] != 2  # it's (\n%pwd\ny = BUG",
    "import asyncio\nawait asyncio.sleep(0)\ny = BUG",
    "%time y = BUG",
    "%time   BUG;",
    "%time --no-raise-error y = BUG",
    "%time y = 1, \\\n    BUG",
    "%time for i in range(2): y = BUG",
    "%time\n%time !echo\n%time a = !echo\n%time %time y = BUG",
    "if x:\n    %time y = 'é', BUG",
    "y = %time BUG",
    "d['k'] =%time BUG",
    "y = %timeit -o -n1 -r 1 BUG",
    "%timeit -n 3 -r1 -q BUG",
    "%timeit -q -n 1 -r 1 y = BUG",
    "%prun -q -s cumulative -l 3 y = BUG",
    "time y = BUG",
    "%%time\ny = BUG",
    "\n  %%time\n  y = BUG",
    "%%time\n    !echo\n    y = BUG",
    "%%capture out --no-stderr\n%%time\n%time y = BUG",
    "%%timeit -n 1 -r 1\ny = BUG",
    "%%timeit -n 1 -r 1 y = BUG\ny",
    "%%prun -q\ny = BUG",
    "%%wandb -h 400\ny = BUG",
    "%%from_an_extension\ny = BUG",
]
DO_NOT_RUN_IT = [
    "!echo 'BUG'",
    "%%bash\necho 'BUG ('",
    "%%script false --no-raise-error\nBUG",
    "%%time\n%%markdown\nBUG",
    "%%writefile notes.txt\nBUG",
    "%%writefile Dockerfile\nFROM python BUG",
    "%env NOTE=BUG",
    "s = '''\n%time BUG\n'''",
    "cd .",
    "mkdir -p a/b 'BUG'",
    "%%time?",
]
REFERENCE = """
import json, sys, types
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for name in ("wandb", "from_an_extension"):
    shell.register_magic_function(lambda line, cell: shell.run_cell(cell).raise_error(), "cell", name)
outcomes = []
for cell in json.load(sys.stdin):
    calls = set()
    functional = types.SimpleNamespace(logsigmoid=lambda _: calls.add("logsigmoid"))
    nn = types.SimpleNamespace(functional=functional)
    shell.user_ns.update(x=1, d={}, torch=types.SimpleNamespace(log=lambda _: calls.add("log"), sigmoid=id, nn=nn))
    outcomes.append(sorted(calls) if shell.run_cell(cell).success else "fails")
with open("outcomes.json", "w") as file:
    json.dump(outcomes, file)
"""


def write(project, *cells, name="a.ipynb"):
    project.write(name, json.dumps(notebook(*(cell.replace("BUG", BUG) for cell in cells))).encode())


def cells_of(project, name="a.ipynb"):
    return ["".join(cell["source"]) for cell in json.loads(project.read(name))["cells"]]


def found(project, *arguments):
    return [(each["code"], each["cell"], each["location"]["row"]) for each in project.findings(*arguments)]


@pytest.mark.parametrize("cell", RUN_THE_BUG)
def test_code_that_runs_is_found_fixed_and_suppressed_in_place(project, cell):
    write(project, SET_UP, cell)
    above = cell.partition("BUG")[0].split("\n")
    start = {"row": len(above), "column": len(above[-1]) + 1}
    (finding,) = project.findings()
    assert (finding["code"], finding["cell"], finding["location"]) == ("TRN101", 2, start)
    assert finding["end_location"] == start | {"column": start["column"] + len(BUG)}
    assert project.run("--fix").status == 0
    assert cells_of(project) == [SET_UP, cell.replace("BUG", CURE)]
    write(project, SET_UP, cell)
    assert project.run("--add-ignore", "--extend-select", "TRN002").status == 0
    assert cells_of(project)[1].replace("  # trainlint: ignore[TRN101]", "") == cell.replace("BUG", BUG)


@pytest.mark.parametrize("cell", [*DO_NOT_RUN_IT, "%%sql\nSELECT BUG FROM t", "pip install 'a>=1' b\ncd ..\nrm -rf b"])
def test_what_is_not_python_is_left_alone(project, cell):
    write(project, SET_UP, cell, "BUG")
    assert found(project) == [("TRN101", 3, 1)]


def test_ipython_agrees_before_and_after_the_edits(project):
    cells = [*RUN_THE_BUG, *DO_NOT_RUN_IT]
    versions = []
    for options in ([], ["--add-ignore"], ["--fix"]):
        write(project, SET_UP, *cells)
        project.run(*options)
        versions += cells_of(project)[1:]
    environment = {"IPYTHONDIR": str(project.root / "ipython"), "PATH": "/usr/bin:/bin"}
    subprocess.run(
        [sys.executable, "-c", REFERENCE], input=json.dumps(versions), text=True, env=environment, check=True
    )
    expected = [[call] * (cell in RUN_THE_BUG) for call in ("log", "log", "logsigmoid") for cell in cells]
    outcomes = json.loads(project.read("outcomes.json"))
    assert [(cell, got) for cell, got, wanted in zip(versions, outcomes, expected, strict=True) if got != wanted] == []


@pytest.mark.parametrize(
    "first",
    [
        "%time import os",
        "  import os",
        ">>> import os",
        "In [1]: import os",
        "%%timeit\nimport os",
        "%%timeit import os\npass",
    ],
)
def test_no_statement_is_inserted_where_it_would_damage_the_cell(project, first):
    write(project, first, "y = x.sigmoid().log()")
    (finding,) = project.findings()
    assert finding["fix"] is None
    assert project.run("--fix", "--unsafe-fixes").status == 1
    assert cells_of(project) == [first, "y = x.sigmoid().log()"]


def test_no_comment_is_added_to_a_shell_command(project):
    write(project, SET_UP, "d[BUG] = !ls")
    result = project.run("--add-ignore")
    assert (result.status, result.err) == (1, "Suppressed 0 findings.\n")
    assert cells_of(project)[1] == f"d[{BUG}] = !ls"


def test_values_pass_through_time_but_not_through_timeit(project):
    write(project, SET_UP, "p = %time x.sigmoid()", "q = %timeit -o x.sigmoid()", "p.log()\nq.log()")
    (finding,) = project.findings()
    assert (finding["cell"], finding["location"]["row"]) == (4, 1)
    assert finding["related"][0]["location"] == {"row": 1, "column": 11}


@pytest.mark.parametrize(
    ("cell", "row"),
    [
        ("a = 1\nb = = 2", 2),
        ("s = '''open", 1),
        ("%%time\nf(1,", 2),
        ("if x:", 1),
        ("a = 1 + \\", 1),
        ("a = '\0'", 1),
        ("a = " + " + ".join(["x"] * 700), 1),
        ("%%writefile b.py\n!pip install torch", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_cell_that_cannot_be_read_costs_only_itself(project, cell, row):
    write(project, SET_UP, "BUG", cell, "  BUG  # '''")
    assert found(project) == [("TRN101", 2, 1), ("TRN001", 3, row), ("TRN101", 4, 1)]
    assert found(project, "--fix") == [("TRN001", 3, row)]
    assert cells_of(project) == [SET_UP, CURE, cell, f"  {CURE}  # '''"]


def test_a_cell_may_hold_newer_syntax(project):
    write(project, SET_UP, "type Pair = tuple[int, int]\n!ls\nBUG")
    assert found(project) == [("TRN101", 2, 3)]


@pytest.mark.parametrize(
    "header",
    [
        "%%writefile train.py",
        "%%file src/train.py",
        "%%writefile -a 'my train.py'",
        "%%writefile {script}",
        "%%capture\n%%writefile $folder/train.py",
        "#@title The script\n%%writefile train.py",
        "%%python3",
        "%%script --bg /usr/bin/python -u",
    ],
)
def test_a_written_file_is_linted_with_its_own_names(project, header):
    script = f"{header}\nimport torch\n\n\ndef f(x):\n    p.log()\n    return BUG\n"
    write(project, "import torch.nn.functional as F\np = x.sigmoid()", script)
    assert found(project) == [("TRN101", 2, header.count("\n") + 7)]
    assert project.run("--fix").status == 0
    assert cells_of(project)[1] == script.replace("BUG", CURE)


def test_a_written_file_does_not_share_the_kernels_scope(project):
    write(project, "%%writefile b.py\np = x.sigmoid()", "p.log()")
    assert found(project) == []


def test_written_files_are_imported_and_appended_to(project):
    project.write("pkg/acts.py", "class Act:\n    pass\n")
    write(
        project,
        "%%writefile pkg/acts.py\nclass Act:\n    size = 1",
        "%%writefile --append pkg/acts.py\n    def chance(self, x):\n        return x.sigmoid()",
        "%%writefile pkg/loss.py\nfrom .acts import Act\nAct().chance(x).log()",
        "from pkg.acts import Act\nAct().chance(x).log()",
    )
    findings = project.findings()
    assert [(each["filename"], each["cell"], each["related"][0]["cell"]) for each in findings] == [
        ("a.ipynb", 3, 2),
        ("a.ipynb", 4, 2),
    ]


def test_a_fix_for_one_caller_stays_out_of_a_written_file(project):
    cells = [
        "%%writefile b.py\nimport torch\ndef f(x, m, fill):\n    return x.masked_fill(m, fill)",
        "from b import f\nf(x, m, -1e9)",
    ]
    write(project, *cells)
    assert found(project, "--fix", "--unsafe-fixes") == [("TRN201", 2, 2)]
    assert cells_of(project) == cells


def test_a_written_script_is_a_run_of_its_own(project):
    script = """%%writefile train.py
import torch
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.utils.data.DataLoader(data, shuffle=True):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
    write(project, "import torch\ntorch.manual_seed(0)", script)
    assert [(code, cell) for code, cell, _ in found(project)] == [("TRN401", 2)]


def test_suppressions_in_written_files(project):
    script = "%%writefile b.py\nimport torch\nBUG"
    write(project, script + "\n# trainlint: ignore-file[TRN101]", script, SET_UP, "BUG")
    assert found(project, "--extend-select", "TRN002") == [("TRN101", 2, 3), ("TRN101", 4, 1)]
    assert found(project, "--add-ignore") == []
    assert cells_of(project)[1].endswith(f"{BUG}  # trainlint: ignore[TRN101]")
    write(project, "# trainlint: ignore-file[TRN101]", script)
    assert found(project, "--extend-select", "TRN002") == []


def test_the_probe_reaches_timed_and_written_code(project):
    loop = """%%writefile train.py
import torch
def train(model, loader):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for x in loader:
        model(x).sum().backward()
        optimizer.step()
"""
    write(project, SET_UP, "  %time y = BUG", loop)
    findings = project.findings("probe", "--device", "cpu")
    assert [(each["code"], each["probe"]["verdict"]) for each in findings] == [
        ("TRN101", "confirmed"),
        ("TRN501", "confirmed"),
    ]
    assert all(trial["fix_holds"] for trial in findings[0]["probe"]["precisions"].values())
