"""Seeded property tests. FUZZ_ROUNDS=50 makes them run longer."""

import ast
import json
import os
import random
import sysconfig
from pathlib import Path

import libcst as cst
import pytest
import torch
from conftest import LOG_SIGMOID
from libcst.metadata import MetadataWrapper, PositionProvider
from snippets import SNIPPETS

from trainlint.source.positions import Positions

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
ONE_FILE = [snippet for snippet in SNIPPETS if list(snippet.files) == ["main.py"]]


def mutate(rng, text, pieces):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(pieces) + text[at + rng.choice((0, 0, 1, 5)) :]
    return text


PIECES = [*"[]{}(),:\"'#\\\n\r\f\0 é", "null", "1e999", "[[]]", "true", "%%", "!", "TRN", "\u2028"]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        (
            "trainlint.toml",
            'select = ["TRN1"]\nexclude = ["a*"]\nprecision = "fp16"\n[per-file-ignores]\n"*.py" = ["TRN2"]',
            [],
        ),
        (
            "known.json",
            '{"version": 1, "findings": [{"path": "a.py", "code": "", "definition": "", "source": ""}]}',
            ["--baseline", "known.json"],
        ),
        (
            "b.ipynb",
            json.dumps({"cells": [{"cell_type": "code", "source": ["!ls\n", LOG_SIGMOID]}], "metadata": {}}),
            ["--fix"],
        ),
        (
            "b.py",
            LOG_SIGMOID + "x = (1,  # noqa: TRN101\n  2)  # trainlint: ignore[TRN101, TRN2] why\n",
            ["--add-ignore", "--select=ALL"],
        ),
    ],
    ids=["config", "baseline", "notebook", "suppressions"],
)
def test_damaged_input_never_gives_an_internal_error(project, name, content, options):
    rng = random.Random(0)
    for _ in range(150 * ROUNDS):
        project.write("a.py", LOG_SIGMOID)
        damaged = project.write(name, mutate(rng, content, PIECES).encode()).read_bytes()
        result = project.run("--no-cache", *options)
        assert "internal error" not in result.err, damaged
        assert "unchanged" not in result.err, damaged


def scramble(rng, text):
    """Valid Python still, with expressions swapped and arguments dropped."""
    tree = ast.parse(text)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    spare = [ast.unparse(argument) for call in calls for argument in call.args] + ["None", "*rest", "-1e9", "[]", "..."]
    for call in rng.sample(calls, min(len(calls), 1 + len(calls) // 4)):
        call.args = [ast.Name(rng.choice(spare)) for _ in range(rng.randint(0, len(call.args) + 1))]
        call.keywords = call.keywords[: rng.randint(0, 3)]
    return ast.unparse(tree)


def test_every_rule_survives_mutated_code_and_its_fixes_parse(project):
    rng = random.Random(0)
    library = Path(sysconfig.get_path("purelib"), "transformers")
    real = [path.read_text() for path in sorted(library.glob("loss/*.py"))[:6]]
    for number, text in enumerate([*(snippet.files["main.py"] for snippet in ONE_FILE), *real] * 2 * ROUNDS):
        project.write(f"{number}/pyproject.toml", "")
        project.write(f"{number}/main.py", scramble(rng, text).encode())
    result = project.run("--select", "ALL", "--fix", "--unsafe-fixes", "--no-cache")
    assert (result.status, result.err) == (1, "")


def test_positions_equal_those_of_libcst():
    for snippet in SNIPPETS[::4]:
        module = cst.parse_module("".join(snippet.files.values()))
        ours, theirs = Positions(module), MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        nodes = [node for node in theirs if isinstance(node, cst.BaseExpression | cst.BaseSmallStatement | cst.Arg)]
        assert [ours[node] for node in nodes] == [theirs[node] for node in nodes]


def guarded_operand(rng):
    expression = "x"
    for _ in range(rng.randint(1, 3)):
        size = rng.choice((2, 5, 8, 20, 200))
        form = rng.choice(
            ("{}.clamp(-{}, 1000)", "({} * {})", "({} / {})", "({}.tanh() * {})", "({} - {})", "{}.abs()", "{}.float()")
        )
        expression = form.format(expression, size)
    return expression


def fails_somewhere(operand, dtype, bound=65504):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    x = x[x.abs() <= bound].requires_grad_()
    inner = eval(operand)
    result = torch.log(torch.sigmoid(inner))
    (gradient,) = torch.autograd.grad(result.sum(), inner)
    return bool((inner.isfinite() & ~(result.isfinite() & gradient.isfinite())).any())


def right_verdict(operand, dtype):
    if fails_somewhere(operand, dtype, bound=1000):
        return "confirmed"
    return "inconclusive" if fails_somewhere(operand, dtype) else "dismissed"


def test_the_probe_agrees_with_exhaustive_execution(project):
    rng = random.Random(0)
    operands = [guarded_operand(rng) for _ in range(40 * ROUNDS)]
    project.write(
        "a.py", "import torch\n" + "".join(f"def f(x): return torch.log(torch.sigmoid({each}))\n" for each in operands)
    )
    found = project.findings("probe", "--device", "cpu", "--precision", "fp16,bf16")
    seen = [[each["probe"]["precisions"][name]["verdict"] for name in ("fp16", "bf16")] for each in found]
    assert seen == [[right_verdict(each, dtype) for dtype in (torch.float16, torch.bfloat16)] for each in operands]
    assert {verdict for each in seen for verdict in each} == {"confirmed", "inconclusive", "dismissed"}


def test_a_product_of_bounded_operands_fails_exactly_where_its_extreme_does(project):
    rng = random.Random(0)
    forms = (
        "x.tanh().view(-1, {0}) @ y.tanh().view({0}, -1)",
        "torch.einsum('ik,jk->ij', x.tanh().reshape(-1, {0}), y.sigmoid())",
        "(x.tanh().view({0}, -1) * y.tanh()).sum(0)",
    )
    cases = [(rng.choice(forms), rng.choice((2, 3, 5, 7)), rng.choice((1, 2, 3))) for _ in range(12 * ROUNDS)]
    lines = (f"def f(x, y): return ({scale} * ({form.format(size)})).sigmoid().log()\n" for form, size, scale in cases)
    project.write("a.py", "import torch\n" + "".join(lines))
    seen = [each["probe"]["verdict"] for each in project.findings("probe", "--device", "cpu", "--precision", "fp16")]
    fails = [fails_somewhere(f"x.tanh() * {size * scale}", torch.float16) for _, size, scale in cases]
    assert seen == ["confirmed" if each else "dismissed" for each in fails]
    assert set(fails) == {True, False}
