"""Where a fix would do harm there is none, and the finding stays. Beside each such program stands one that is fixed."""

import re
import textwrap

import pytest
from snippets import PREAMBLE

from trainlint.linting import registry

LOOP = "def train(model, optimizer, scaler, batches):\n    for step, batch in enumerate(batches):\n"
SCRIPT = (
    "from torch.utils.data import DataLoader\n"
    "def main():\n    {}\n    print(*DataLoader(range(9), shuffle=True))\n"
    "if __name__ == '__main__':\n    main()\n"
)
CAUSAL = (
    "from transformers import AutoModelForCausalLM\n"
    "def loss(tokens):\n    logits = AutoModelForCausalLM.from_pretrained('gpt2')(tokens).logits\n"
    "    return F.cross_entropy(logits.view(-1, 9), tokens.view(-1){})\n"
)


def function(*lines):
    return "def f(x, y, mask):\n" + textwrap.indent("\n".join(lines), "    ")


def loop(*lines):
    return LOOP + textwrap.indent("\n".join(lines), " " * 8)


# The rule; a program with a gap; what leaves it fixable; and each thing that does not. `---` starts `other.py`.
CASES = [
    ("104", function("e = x.exp()", "out = [e.log1p(), [{}]]", "return out"), "e * 2", ["e"]),
    ("102", function("out = [x.softmax(1).log()]", "return out") + "\n{}", "", ["HEADS = dict(f=f)"]),
    (
        "103",
        function("terms = {'a': x.exp().sum(-1).log(), 'b': y}", "{}"),
        "return terms['a'] * 2",
        ["for term in terms.values(): term *= 2", "nn.Sequential(nn.ReLU(True))(terms['a'])", "terms[mask] *= 2"],
    ),
    ("111", function("return (x * mask).sum() / mask.sum()") + "\nf(a, b, {})", "b > 0", ["torch.rand(3) / 6"]),
    ("101", function("out = {'logits': x * 2}", "return {}.sigmoid().log(), out"), "y", ["out['logits']"]),
    ("107", function("return F.binary_cross_entropy(({}).sigmoid(), y)"), "x + mask", ["x + mask.log()"]),
    (
        "401",
        "from torch.utils.data import DataLoader\nfor x in DataLoader(range(9), shuffle=True): pass\n---\n{}",
        "",
        ["import main"],
    ),
    (
        "102",
        function("return torch.log(x.softmax(-1))") + "\n{}",
        "print(f(a, b, c))",
        ["HEADS = dict(f=f)", "layer(f(a, b, c))", "f(a, b, c).permute(1, 0).view(-1)", "Out(p=f(a, b, c))"],
    ),
    (
        "104",
        "class Act(nn.Module):\n    def forward(self, x):\n        return torch.log(1 + torch.exp({}))\nnet = Act()",
        "2 * x",
        ["x"],
    ),
    ("104", function("y = torch.log(1 + x.exp())", "return y, {}"), "x * 2", ["mask(x)"]),
    (
        "104",
        "class Layer:\n    def sigma(self):\n        return torch.log(1 + self.rho.exp())\n"
        "    def clip(self):\n        {}",
        "print(self.rho)",
        ["self.rho.clamp_(0, 1)"],
    ),
    (
        "107",
        function("{}", "return F.binary_cross_entropy(x.sigmoid(), y)"),
        "",
        ["x = x.masked_fill(mask, -torch.inf)"],
    ),
    (
        "201",
        function("x = x.masked_fill(mask, -1e9)", "return {}"),
        "x.softmax(-1, dtype=torch.float32)",
        ["x.amax(1)", "x.type_as(y).softmax(-1)", "y * x.log_softmax(-1)", "Categorical(logits=x)"],
    ),
    (
        "203",
        function("return x.masked_fill(mask, -torch.inf).softmax(-1)") + "\n{}",
        "",
        ["(f(a, b, c) @ v).nan_to_num()"],
    ),
    ("410", "def f({}):\n    return list(set({}))[9:]", "text", ["words"]),
    (
        "501",
        loop("{}", "model(batch).backward()", "optimizer.step()", "print(model.weight.grad)"),
        "print(step)",
        ["task.run(batch)"],
    ),
    (
        "501",
        loop("{}", "optimizer.step()", "print(model.weight.grad)"),
        "model(batch).backward()",
        ["accelerator.backward(model(batch))"],
    ),
    (
        "506",
        "class A(nn.Module):\n    def forward(self, x, sample):\n        {}x = F.dropout(x, 0.5)",
        "",
        ["if sample: ", "self.eval(); "],
    ),
    ("509", function("x.clamp(0, 1)", "{}"), "return x", ["x -= y", "return y[x]"]),
    ("510", "torch.backends.cudnn.{} = False", "enable", ["disabled", "nondeterministic"]),
    (
        "101",
        "{}\n" + function("return x.sigmoid().log()"),
        "",
        ["import tinygrad", "class V:\n    def sigmoid(self): ..."],
    ),
    ("101", function("return torch.log(x.sigmoid() + {})") + "\nEPS = 1e-8", "EPS", ["y.eps"]),
    ("101", function("return {}"), "x.sigmoid().log()", ["f'{x.sigmoid().log()=}'", "nn.Sigmoid()(x).log()"]),
    ("101", function("return torch.log(torch.sigmoid(x))") + "\n{}", "", ["f(torch.arange(-500, 3), 0, 0)"]),
    (
        "102",
        function("return torch.log(x.softmax(-1))") + "\n---\nfrom main import f\nout = f(a, b, c)\n{}",
        "out = out * 2",
        ["out *= 2", "out[:, 0] = 0", "out.t().fill_diagonal_(0)"],
    ),
    ("103", function("return x.exp().sum({}).log()"), "(0, -1)", ["y", "()", "-1, dtype=y", "-1, y"]),
    ("104", function("return torch.log(1 + torch.exp({}))"), "x.float()", ["x.double()"]),
    (
        "111",
        function("return (x * mask).sum() / mask.sum()") + "\n{}",
        "",
        ["from other import V\nf(a, b, V())\n---\nclass V: ..."],
    ),
    (
        "201",
        function("x = x.masked_fill(mask, -1e9)", "{}", "return x.softmax(-1)"),
        "print(x.shape)",
        [
            "print((x == -1e9).sum())",
            "print(x > y)",
            "print(x.mean())",
            "x = x + (1 - y) * -1e4",
            "x = x + mask",
            "x = x / y",
            "y.scores = x; print(y.other < -1e8)",
        ],
    ),
    ("201", "NEG = -1e9\n" + function("return x.masked_fill(mask, {})"), "-(10.0**9)", ["NEG", "-1000000"]),
    ("201", "def f(n, dtype{}):\n    return torch.full((n, n), -1e9, dtype=dtype)", "", ["=None"]),
    (
        "201",
        function("return x.masked_fill(mask, -1e9)") + "\n---\nimport torch\nfrom main import f\n{}",
        "f(a, b, c).softmax(-1)",
        ["torch.jit.script(build())", "build().to_torchscript()", "@torch.jit.script\ndef g(x): return f(x, x, x)"],
    ),
    (
        "203",
        function("x = x.masked_fill(mask, -torch.inf)", "return x.softmax(-1), {}"),
        "y",
        ["x.isinf()", "x.isfinite()"],
    ),
    (
        "210",
        loop("scaler.scale(model(batch)).backward()", "{}", "scaler.step(optimizer)", "scaler.update()").replace(
            "{}", "{}nn.utils.clip_grad_norm_(model.parameters(), 1.0)"
        ),
        "",
        ["for _ in model:\n            ", "if step: pass\n        elif step % 2: "],
    ),
    (
        "210",
        loop(
            "scaler.scale(model(batch)).backward()",
            "nn.utils.clip_grad_norm_(model.parameters(), 1.0)",
            "{}",
            "scaler.step(optimizer)",
            "scaler.update()",
        ),
        "print(step)",
        ["scaler.unscale_(optimizer)", "if step % 4: continue", "report(scaler)", "scaler.step(other_optimizer)"],
    ),
    ("301", CAUSAL, "", [", reduction='none'"]),
    ("305", function("return F.cross_entropy(x.softmax({}), y)"), "1", ["1, dtype=torch.float32", "pick()"]),
    (
        "305",
        "from other import Net\n"
        + function("return F.cross_entropy({}, y)")
        + "\n---\nimport torch\n"
        + "\n" * 99
        + "class Net(torch.nn.Module):\n    def forward(self, x):\n        return x.softmax(-1)",
        "x.softmax(-1)",
        ["Net()(x)"],
    ),
    (
        "307",
        function("loss = F.cross_entropy(x.view(-1, 4), y.view(-1))", "return (loss * {}).sum()"),
        "mask.flatten()",
        ["mask", "mask[:, 1:].flatten()", "mask.view(-1)).sum(), (loss"],
    ),
    ("307", function("return (F.mse_loss(x, y) * {}).sum()"), "(y != 0)", ["mask"]),
    (
        "307",
        function("return (F.cross_entropy(x, y) * mask).sum()") + "\nf(a, torch.randint(4, (2, 3)), {})",
        "torch.ones(2, 3)",
        ["torch.ones(2, 3).view(-1)", "torch.ones(2)", "batch['mask']"],
    ),
    (
        "401",
        SCRIPT + "---\ndef start():\n    import torch.distributed",
        "pass",
        [
            "torch.distributed.init_process_group()",
            "import os; os.environ['RANK']",
            "import other",
            "import accelerate",
            "parser.add_argument('--local-rank')",
        ],
    ),
    (
        "409",
        "def f():\n    torch.backends.cudnn.deterministic ={} torch.backends.cudnn.benchmark = True",
        " True\n   ",
        [""],
    ),
    (
        "410",
        "import glob\n" + function("files = glob.iglob(x)", "{}", "return list(files)[9:]"),
        "",
        ["next(files)", "sorted = 1"],
    ),
    (
        "501",
        loop("model(batch).backward()", "if step % 4 == 3:", "    optimizer.step()", "{}"),
        "print(step)",
        ["print(model.weight.grad)", "logger.watch(model)", "second_optimizer.step()"],
    ),
    ("501", loop("{}", "model(batch).backward()", "optimizer.step()"), "", ["print(model.weight.grad)"]),
    (
        "508",
        "def train(model, batches):\n    total = 0\n    for batch in batches:\n        loss = model(batch)\n"
        "        loss.backward({})\n        total += loss\n    return total",
        "",
        ["retain_graph=True"],
    ),
    (
        "509",
        function("{}", "x.clamp(0, 1)", "return x"),
        "x = x + y.shape[0]",
        [
            "x = y.weight",
            "x = y",
            "mask.append(x)",
            "x = nn.Parameter(y)",
            "x = y[0]",
            "for x in y: pass",
            "global z; z = x",
        ],
    ),
    ("509", "w = torch.ones(3)\ndef f(x):\n    {}.clamp(0, 1)\n    return x * w", "x", ["w"]),
    ("509", function("x.{}", "return x"), "sigmoid()", ["unsqueeze(0)", "clamp(0, 1); x = y"]),
    (
        "510",
        "def f(model):\n    for p in model.parameters():\n        p.require_grad = False\n    {}",
        "print(model)",
        ["model(1).backward()", "print(p.require_grad)"],
    ),
    ("510", "def f(model):\n    {}.require_grad = False", "model.head.weight", ["model.head"]),
]


def each_program():
    for code, template, harmless, harmful in CASES:
        for gap in (harmless, *harmful):
            yield pytest.param(f"TRN{code}", template.replace("{}", gap), gap is harmless, id=f"{code} {gap}")


@pytest.mark.parametrize(("code", "program", "is_fixable"), list(each_program()))
def test_a_fix_is_offered_only_where_it_does_no_harm(project, code, program, is_fixable):
    main, _, other = program.partition("---\n")
    project.write("main.py", (PREAMBLE + main + "\n").encode())
    project.write("other.py", (other + "\n").encode())
    found = project.findings("main.py", "--select", code, "--no-cache")
    assert bool(found[0]["fix"]) == is_fixable
    if is_fixable:
        assert project.findings("main.py", "--select", code, "--no-cache", "--fix", "--unsafe-fixes") == []


SAFE = "101 102 103 104 105 106 107"
UNSAFE = "111 210 301 305 307 401 408 409 410 501 506 508 509 510"


@pytest.mark.parametrize("number", f"{SAFE} {UNSAFE}".split())
def test_the_bad_example_of_a_page_is_fixed(project, number):
    code = f"TRN{number}"
    project.write("a.py", re.findall(r"## Bad\n\n```python\n(.*?)```", registry.entries()[code].documentation, re.S)[0])
    assert project.findings("--select", code, "--fix", *["--unsafe-fixes"] * (number in UNSAFE)) == []


def trained(project, program):
    """The variables of the program, run after its fixes."""
    project.write("a.py", PREAMBLE + textwrap.dedent(program))
    assert project.findings("--select", "TRN501", "--fix", "--unsafe-fixes") == []
    variables = {}
    exec(project.read("a.py"), variables)
    return variables


def test_every_optimizer_and_logger_sees_the_gradient_of_its_batch(project):
    program = """
        model, seen = nn.Linear(1, 1), []
        first, second = torch.optim.SGD(model.parameters(), 0.1), torch.optim.Adam(model.parameters())
        for size in (1.0, 2.0, 3.0):
            model(torch.tensor([size])).sum().backward()
            first.step()
            second.step()
            seen.append(model.weight.grad.item())
    """
    variables = trained(project, program)
    assert variables["seen"] == [1, 2, 3]
    assert variables["second"].state


def test_gradients_that_are_accumulated_on_purpose_still_add_up(project):
    program = """
        weight = torch.zeros(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], 1.0)
        for step in range(4):
            weight.sum().backward()
            if step % 2 == 0:
                continue
            optimizer.step()
    """
    assert trained(project, program)["weight"].item() == -4


@pytest.mark.parametrize(
    ("source", "fixed"),
    [
        (
            "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nfrom torch import log, sigmoid\nlog(sigmoid(x * 2))\n",
            "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch\nfrom torch import log, sigmoid\n"
            "torch.nn.functional.logsigmoid(x * 2)\n",
        ),
        ("import os\ndef f(x):\n    return x.sigmoid().log()\n", None),
        ("if TYPE_CHECKING:\n    import torch\ndef f(x):\n    return x.sigmoid().log()\n", None),
        ("def f(x):\n    return x.sigmoid().log()\nf(y)\nimport torch\n", None),
        (
            "import torch\nimport torch.nn.functional as F\nfrom vision import *\ndef f(x):\n"
            "    return(x+1).sigmoid().log()\n",
            "import torch\nimport torch.nn.functional as F\nfrom vision import *\ndef f(x):\n"
            "    return torch.nn.functional.logsigmoid(x+1)\n",
        ),
    ],
    ids=["after the set-up", "no torch", "for types only", "imported later", "a star import"],
)
def test_a_fix_names_torch_only_where_it_is_loaded(project, source, fixed):
    project.write("a.py", source)
    assert project.run("--fix").status == (0 if fixed else 1)
    assert project.read("a.py") == (fixed or source)
