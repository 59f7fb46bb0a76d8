"""Programs are generated around every safe fix, and run before and after it. FUZZ_ROUNDS=50 makes more of them."""

import os
import random
import textwrap
import warnings
from collections import Counter

import pytest
import torch

from trainlint.findings.rewrite.matching import Formula
from trainlint.linting import registry

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))

# A formula is an operation with its operands. Numbers, `X`, `Y`, `DIM` and `KEEP` are spelled in many ways.
X, Y, DIM, KEEP = "X", "Y", "DIM", "KEEP"
EXP, SIGMOID = ("exp", X), ("sigmoid", X)
FORMULAS = {
    "TRN101": [
        ("log", SIGMOID),
        ("log", ("sub", 1, SIGMOID)),
        ("log1p", ("neg", SIGMOID)),
        ("log", ("add", SIGMOID, 0)),
    ],
    "TRN102": [("log", ("softmax", X, DIM))],
    "TRN103": [("log", ("sum", EXP, DIM)), ("log", ("sum", EXP, DIM, KEEP))],
    "TRN104": [("log", ("add", 1, EXP)), ("log", ("add", EXP, 1)), ("log1p", EXP)],
    "TRN105": [
        ("div", EXP, ("sum", EXP, DIM, KEEP)),
        ("div", 1, ("add", 1, ("exp", ("neg", X)))),
        ("div", 1, ("add", EXP, 1)),
        ("div", EXP, ("add", 1, EXP)),
    ],
    "TRN106": [("log", ("sub", 1, EXP)), ("log1p", ("neg", EXP))],
    "TRN107": [("binary_cross_entropy", SIGMOID, Y)],
}
SYMBOLS = {"add": "+", "sub": "-", "div": "/"}
KEYWORDS = {"softmax": ["dim"], "sum": ["dim", "keepdim"], "binary_cross_entropy": ["target"]}

PROGRAM = """\
import torch
import torch.nn.functional as F
from torch import nn

seen = []
ZERO, ONE = 0.0, 1.0


def note(value):
    seen.append(value.detach().clone() if torch.is_tensor(value) else value)
    return value


def configure():
    globals().update(ZERO=0.25, ONE=2.0)


class Model(nn.Module):
    unit = 1

    def __init__(self, one=1.0):
        super().__init__()
        self.one = one
        self.register_buffer("stored", torch.tensor(1.0))
        self.sigmoid = nn.Sigmoid()

    @property
    def noisy(self):
        return -torch.rand(3, 4) - 0.1

    def {method}(self, x, y, one=1, zero=0.0, dim=-1, keep=True, **options):
{body}


def main(x, y, settings):
    configure()
    model = Model(3.0)
    model.unit = 4
    model.load_state_dict({{"stored": torch.tensor(5.0)}})
    setattr(model, "sig" + "moid", nn.Softplus())
    result, others = {callee}(x, y, **settings)
{afterwards}
    total = result * 1
    return total, others
"""


class Writer:
    """Writes one formula as a method's body. With `mischief`, things come between its parts."""

    def __init__(self, rng, mischief):
        self.rng, self.mischief = rng, mischief
        self.lines, self.returned, self.variables = [], [], {}
        self.x = self.pick(
            ["x", "x", "(x * 2)", "(x - y)"], ["note(x)", "x[:, :]", "self.noisy", "x.float()", "(w := x)"]
        )

    def pick(self, plain, odd):
        return self.rng.choice(odd if self.rng.random() < self.mischief else plain)

    def write(self, node):
        if node in self.variables:
            return self.variables[node]
        if not isinstance(node, tuple):
            return self.leaf(node)
        text = self.operation(node[0], [self.write(part) for part in node[1:]])
        if self.rng.random() < 0.3:
            return self.variable(node, text)
        odd = ["{}[0]", "{}[:, :1]", "{}.float()", "{}.double()", "{}.detach()", "{}.clone()", "{}.t()", "note({})"]
        odd += ["(k := {})", "{}.view(-1)", "({} if keep else y)"]
        return self.pick(["{}", "{}", "(\n{})", "({}  # why\n)"], odd).format(text)

    def leaf(self, node):
        return {
            0: lambda: self.pick(["0", "0.0"], ["zero", "ZERO", "1e-4"]),
            1: lambda: self.pick(
                ["1", "1.0"], ["one", "self.one", "self.unit", "self.stored", "ONE", "torch.ones(2, 1, 1)"]
            ),
            X: lambda: self.x,
            Y: lambda: self.pick(["y"], ["note(y)", "x.mul_(2) * 0 + y"]),
            DIM: lambda: self.pick(["-1", "0", "1"], ["dim", "None", "(0, 1)", "()", "note(1)"]),
            KEEP: lambda: self.pick(["True"], ["keep", "False"]),
        }[node]()

    def operation(self, name, operands):
        first, *rest = operands
        if name == "neg":
            return self.rng.choice(["(-{})", "torch.neg({})"]).format(first)
        if name in SYMBOLS:
            extra = 'rounding_mode="floor"' if name == "div" else "alpha=2"
            return self.pick([f"({first} {SYMBOLS[name]} {rest[0]})"], [f"torch.{name}({first}, {rest[0]}, {extra})"])
        if self.rng.random() < 0.5:
            rest = [f"{keyword}={text}" for keyword, text in zip(KEYWORDS.get(name, ()), rest, strict=False)]
        extras = [["**options"], ["dtype=torch.float64"], ["out=y"], ['reduction="sum"'], ["weight=y"]]
        rest += self.pick([[]], extras)
        function = f"{'F' if name in ('softmax', 'binary_cross_entropy') else 'torch'}.{name}"
        plain = [f"{function}({', '.join([first, *rest])})"]
        plain += [f"{first}.{name}({', '.join(rest)})"] * (name != "binary_cross_entropy")
        return self.pick(plain, [f"{first}.{name}_()", f"self.sigmoid({first})" if name == "sigmoid" else plain[0]])

    def variable(self, node, text):
        name = self.variables[node] = f"v{len(self.variables)}"
        odd = ["{0} = spare = {1}", "with torch.no_grad():\n    {0} = {1}", "{0} = y\nif keep:\n    {0} = {1}"]
        odd += ["{0} = y\ntry:\n    {0} = {1}\nfinally:\n    pass", "{0}, _ = {1}, 0"]
        self.lines.append(self.pick(["{0} = {1}", "{0}: torch.Tensor = {1}"], odd).format(name, text))
        between = ["x.mul_(0.5)", "x = x * 0.5", "x[0] = -1.0", "{0} = {0} * 0.5", "{0} *= 0.5", "note({0})", "del x"]
        between += ["{0}.register_hook(note)", "{0}.data[0] = 0.25", "later = lambda: {0}\nseen.append(later)"]
        between += ["alias = x.view(-1)\nalias -= 1", "for x in [y - 2]:\n    pass", "from math import pi as x"]
        self.lines.append(self.pick(["", "y = y * 1"], between).format(name))
        self.returned += self.pick([[], [], [f"{name} * 2"]], [[name], [f"locals()['{name}']"]])
        return name

    def program(self, formula):
        text = self.write(formula)
        plain = ["result = {}", "result = -{}", "result = [{} for _ in (0,)][0]", "result = (lambda:{})()"]
        self.lines.append(
            self.pick(plain, ["result = y\nfor _ in (0, 1):\n    result = {}\n    x = x * 2"]).format(text)
        )
        changes = ["x.mul_(2)", "result *= 2", "result[...] += 1", "result = F.relu(result, inplace=True)"]
        self.lines.append(self.pick([""], changes))
        self.returned += [name for name in "kw" if f"({name} :=" in "".join(self.lines)]
        self.lines.append(f"return result, [{', '.join(self.returned)}]")
        afterwards = self.pick(["pass"], [*changes, "[each.retain_grad() for each in others]"])
        odd = [("forward", "model"), ("compute", "dict(run=model.compute)['run']")]
        method, callee = self.pick([("compute", "model.compute")], odd)
        body = textwrap.indent("\n".join(self.lines), " " * 8)
        return PROGRAM.format(method=method, body=body, callee=callee, afterwards="    " + afterwards)


def behaviour(source, dtype, settings):
    """All that the program computes and does, or `None` if it raises."""
    torch.manual_seed(0)
    leaf = (-3 * torch.rand(3, 4, dtype=dtype) - 0.1).requires_grad_()
    x, y = leaf * 1, torch.rand(3, 4, dtype=dtype)
    program = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec(source, program)
            result, others = program["main"](x, y, settings)
            if result.requires_grad:
                (result * torch.rand(result.shape)).sum().backward()
            seen = [each() if callable(each) else each for each in program["seen"]]
            gradients = [leaf.grad, *(each.grad for each in others)]
    except Exception:
        return None
    return [result, result.requires_grad, *others, *gradients, x, y, seen, torch.rand(1)]


def is_finite(observed):
    return all(each.isfinite().all() for each in observed if torch.is_tensor(each))


CALLS = [
    (torch.float32, {}),
    (torch.float64, {}),
    (torch.float32, {"one": 2, "zero": 0.5, "dim": None, "keep": False}),
    (torch.float32, {"dim": 0, "dtype": torch.float64}),
]


def test_a_safe_fix_changes_no_value_shape_dtype_or_effect(project):
    rng = random.Random(0)
    programs = {}
    for code, formulas in FORMULAS.items():
        for number in range(140 * ROUNDS):
            source = Writer(rng, rng.choice((0, 0.1, 0.1, 0.2, 0.3))).program(formulas[number % len(formulas)])
            name = f"{code}/{number}/main.py"
            project.write(f"{code}/{number}/pyproject.toml", "")
            project.write(name, source.encode())
            programs[name] = source
    result = project.run("--fix", "--no-cache", "--select", "TRN10")
    assert (result.status, result.err) == (1, "")
    compared = Counter()
    for name, before in programs.items():
        after = project.read(name)
        for call in CALLS if after != before else ():
            if (expected := behaviour(before, *call)) and is_finite(expected):
                actual = behaviour(after, *call)
                assert actual, f"it raises:\n{before}\n{after}"
                torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, msg=f"{call}\n{before}\n{after}")
                compared[name.partition("/")[0]] += 1
    assert min(compared[code] for code in FORMULAS) >= 40, compared


def safe_formulas():
    for code, entry in registry.entries().items():
        for value in entry.rule.check.__globals__.values():
            for formula in value if isinstance(value, list) else [value]:
                if isinstance(formula, Formula) and formula.safe:
                    yield pytest.param(code, formula, id=formula.old)


def evaluated(text, names, x, has_gradient):
    x = x.clone().requires_grad_()
    result = eval(text, names | {"x": x})
    gradients = torch.autograd.grad(result.sum(), x) if has_gradient else []
    return torch.cat([each.flatten() for each in (result, *gradients)])


@pytest.mark.parametrize(("code", "formula"), list(safe_formulas()))
def test_a_safe_formula_is_as_exact_as_the_old_one_at_every_magnitude(code, formula):
    assert code in FORMULAS, "add it to the generated programs"
    sizes = torch.logspace(-3, 1.9, 60)
    inputs = torch.cat([-sizes, sizes]).view(-1, 2)

    # The gradient of a softmax or a sigmoid is a difference from 1, and is exact only to the rounding of that.
    has_gradient = code not in ("TRN102", "TRN105")

    def error(text):
        names = {
            **vars(torch.nn.functional),
            **vars(torch),
            "torch": torch,
            "axis": 1,
            "axes": 1,
            "dim": 1,
            "flag": True,
        }
        names["binary_cross_entropy"] = torch.nn.functional.binary_cross_entropy
        low, exact = (
            evaluated(each.replace("...", "x * 0 + 0.3, reduction='none'"), names, x, has_gradient)
            for each, x in ((text, inputs), (formula.new, inputs.double()))
        )
        return ((low - exact) / exact).abs()

    old, new = error(formula.old), error(formula.new)
    assert (old < 1e-5).any()
    assert (new[old < 1e-5] < 1e-3).all()
