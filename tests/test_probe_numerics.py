"""The numerical experiments, through the command line. Each rule here fires on both sides of its edit."""

import runpy

import pytest
import torch
from conftest import Project
from snippets import PREAMBLE

EVERY_RULE = ("--select", "TRN1,TRN2,TRN3,TRN108,TRN110,TRN111,TRN203,TRN204", "--ignore", "TRN112")
SQUASHED = "x / (1 + x.abs())"
"""Within (-1, 1), which `check` cannot see."""

FLIPS = {
    "stable form along an axis": ("TRN102", f"return ({SQUASHED} * {{}}).softmax(0).log()", 2, 20),
    "stable form with a target": (
        "TRN107",
        f"return F.binary_cross_entropy(({SQUASHED} * {{}}).sigmoid(), y)",
        2,
        20,
    ),
    "correct loss": (
        "TRN305",
        "with torch.no_grad():\n    return F.cross_entropy((x.tanh() * {}).softmax(-1), y)",
        0.01,
        5,
    ),
    "float64": ("TRN105", f"e = ({SQUASHED} * {{}}).exp()\nreturn e / e.sum(-1, keepdim=True)", 2, 20),
    "silent zeros": (
        "TRN205",
        f"x = {SQUASHED} * {{}}\nreturn x * (x.pow(2).mean(-1, keepdim=True) + 0.01).rsqrt()",
        30,
        300,
    ),
    "finite": ("TRN109", f"return ({SQUASHED} * {{}}).acos()", 0.5, 1.1),
    "stacked masks": (
        "TRN202",
        "low = torch.finfo(x.dtype).min\ni = torch.arange(x.size(-1))\n"
        "return torch.where(i < 1, low, 0.0).to(x.dtype) + torch.where(i {} 1, low, 0.0).to(x.dtype)",
        ">=",
        "<=",
    ),
    "infinite fill": (
        "TRN203",
        "mask = F.pad(mask, (1, 0), value={})\nreturn x.masked_fill(mask == 0, -torch.inf).softmax(-1)",
        1,
        0,
    ),
    "collisions": ("TRN206", "return torch.arange({}).to(x.dtype).sin()", 2048, 2050),
    "stalling": ("TRN207", "return y.half().lerp(x.half(), {})", 0.004, 0.0002),
    "ignored labels": ("TRN307", "return (F.cross_entropy(x, y) * (y != {})).sum()", -100, 0),
    "masked labels": (
        "TRN307",
        "y = y.masked_fill(mask == 0, {})\nreturn (F.cross_entropy(x, y.view(-1)) * mask.view(-1)).sum()",
        -100,
        0,
    ),
    "another mask on the labels": (
        "TRN307",
        "y[{} == 0] = -100\nreturn (F.cross_entropy(x, y) * mask).sum()",
        "mask",
        "prompt_mask",
    ),
    "selection by value": ("TRN104", "return (1 + x[x < {}].exp()).log()", 11, 11.5),
    "one column or any": ("TRN201", "x[:, y.{}] = -1e9\nreturn x.softmax(-1)", "pad_id", "padding"),
    "masked prediction": ("TRN307", "return (F.mse_loss(x * {}, y) * mask).sum()", "mask", "2"),
    "detached term": (
        "TRN308",
        "kl_loss = F.mse_loss(x, y)\n(x.mean() + kl_loss{} - kl_loss.item()).backward()",
        "",
        ".detach()",
    ),
    "product along a softmax": ("TRN101", "return (x.softmax({}) @ y.tanh()).sigmoid().log()", -1, 0),
    "einsum": (
        "TRN101",
        "return torch.einsum('bqk,bkd->bqd', x.softmax(2), y{}).sigmoid().log()",
        ".tanh()",
        "",
    ),
    "sum over a view": ("TRN101", "return x.tanh().view(-1, {}).sum(-1).sigmoid().log()", 3, 48),
    "sum over any length": ("TRN101", "return (x.tanh().sum(-1) / {}).sigmoid().log()", "x.size(-1)", 8),
    "long rows": (
        "TRN103",
        f"return ({SQUASHED} * 5).exp().{{}}(-1, keepdim=True).log()",
        "mean",
        "sum",
    ),
    "halves of one tensor": ("TRN101", "a, b = x.chunk(2)\nreturn (a - b.minimum({})).sigmoid().log()", "a", "b"),
    "mask that broadcasts": (
        "TRN201",
        "keep = torch.cat([torch.ones_like(mask[:, :1]), mask], 1)\nreturn torch.where(keep[{}], x, -1e9).softmax(-1)",
        ":, None, :",
        ":, :, None",
    ),
    "mask from positions": (
        "TRN201",
        "i = torch.arange(x.size(-1))\nreturn torch.where(i[:, None] {} i, x, -1e9).softmax(-1)",
        ">=",
        ">",
    ),
    "mask that fails in a long sequence": (
        "TRN201",
        "i = torch.arange(x.size(-1))\nreturn torch.where((i[:, None] - i < 64) & (i {} 16), x, -1e9).softmax(-1)",
        "!=",
        "<",
    ),
    "axis of the softmax": ("TRN201", "x[:, 0] = -1e9\nreturn x.softmax({})", 1, 0),
}


def function(body, parameters="x, y, mask, prompt_mask"):
    return PREAMBLE + f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in body.splitlines())


def probed(project, source, *options):
    project.write("a.py", source)
    (finding,) = project.findings("probe", "a.py", "--device", "cpu", *options)
    return finding["probe"]


@pytest.fixture(scope="module")
def flipped(tmp_path_factory):
    """What `check` and `probe` say of each side of each edit, from one worker."""
    root = tmp_path_factory.mktemp("flips")
    project = Project(root, None)
    for number, (_, body, *edits) in enumerate(FLIPS.values()):
        for side, edit in enumerate(edits):
            project.write(f"case_{number}_{side}.py", function(body.format(edit)))
    options = (*EVERY_RULE, "--precision", "fp16", "--output-format", "json")
    return root, *(
        project.spawn(*command, *options, cwd=root).findings for command in (["check"], ["probe", "--repro", "repro"])
    )


@pytest.mark.parametrize("name", FLIPS)
def test_one_edit_flips_the_verdict(flipped, name):
    _, checked, judged = flipped
    for side, verdict in enumerate(("dismissed", "confirmed")):
        wanted = f"case_{list(FLIPS).index(name)}_{side}.py", FLIPS[name][0]
        assert wanted in [(each["filename"], each["code"]) for each in checked]
        (probe,) = (each["probe"] for each in judged if (each["filename"], each["code"]) == wanted)
        assert probe["verdict"] == verdict, probe


def test_each_script_ends_in_its_failure(flipped):
    scripts = sorted((flipped[0] / "repro").glob("*.py"))
    assert len(scripts) >= len(FLIPS)
    for script in scripts:
        assert len(script.read_text()) < 5000
        with pytest.raises(AssertionError):
            runpy.run_path(str(script))


ATTENTION = """
class Attention(nn.Module):
    def forward(self, x):
        batch, length, _ = x.shape
        q = self.q(x).view(batch, length, self.heads, 24).transpose(1, 2).tanh()
        k = self.k(x).view(*x.shape[:-1], -1, 24).permute(0, 2, 3, 1)
        weights = (q @ k.sin()).exp()
        return weights / weights.sum(dim=3, keepdim=True)
"""


def test_the_script_has_the_layout(project):
    probe = probed(project, PREAMBLE + ATTENTION, "--repro", "repro")
    assert probe["verdict"] == "confirmed"
    (script,) = (project.root / "repro").glob("*.py")
    assert all(part in script.read_text() for part in (".tanh()", " @ ", ".sum(3, True)"))
    with pytest.raises(AssertionError, match="the value is nan"):
        runpy.run_path(str(script))


def test_a_free_input_takes_the_dtype_that_a_product_demands(project):
    probe = probed(project, function("return (x.float() @ y).sigmoid().log()"), "--precision", "fp16")
    assert probe["precisions"]["fp16"]["witness"].endswith("value -inf, expected -89")  # Which is fp32's limit.


def test_where_no_shapes_fit_the_layout_is_left_out(project):
    assert probed(project, function("return x.view(2, 3).view(7).sigmoid().log()"))["verdict"] == "confirmed"


def test_an_operand_that_grows_with_a_size_is_not_dismissed(project):
    probe = probed(project, function("return (x.tanh().sum(-1) / 1000).sigmoid().log()"), "--precision", "fp16")
    assert probe["verdict"] == "inconclusive"
    assert "grows" in probe["reason"]


def test_a_narrow_failure_within_reach_is_not_dismissed(project):
    probe = probed(project, function("return (x.softmax(-1) @ y.tanh() - 0.3125).abs().sqrt()"), "--select", "TRN108")
    assert probe["verdict"] != "dismissed"


def test_a_uniform_mask_may_be_filled_out_of_sight(project):
    body = "keep = torch.ones(4, 4).bool()\nkeep[0].fill_(False)\nreturn torch.where(keep, x, -1e9).softmax(-1)"
    assert probed(project, function(body))["verdict"] == "inconclusive"


def test_a_discarded_branch_shows_its_gradient(project):
    body = "x = x.float()\nreturn torch.where(x > 20, x, torch.log(1 + x.exp()))"
    assert probed(project, function(body))["precisions"]["fp32"]["witness"] == "x = 88.81: gradient nan, expected 1"


def test_joined_masks_hold_only_zeros_and_the_minimum(project):
    body = (
        "low = torch.finfo(x.dtype).min\n"
        "one, other = mask.to(x.dtype) * low, prompt_mask.to(x.dtype) * low\n"
        "return torch.cat([one, one]) + torch.cat([other, other])"
    )
    trials = probed(project, function(body))["precisions"]
    assert trials["fp32"]["witness"].endswith("value -inf")


NORM = """
class Norm(nn.Module):
    def __init__(self, eps=1e-5):
        self.eps = eps

    def forward(self, x):
        x = x {}
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)

def build(config):
    return Norm(eps={})
"""


@pytest.mark.parametrize(
    ("scale", "passed", "verdict", "reason"),
    [
        ("/ (1 + x.abs())", "0.01", "dismissed", "from -1 to 1"),
        ("/ (1 + x.abs())", "1e-12", "confirmed", "exactly 0"),
        ("/ (1 + x.abs())", "config.eps", "inconclusive", "`self.eps`, which is set out of sight"),
        ("* 2", "config.eps", "confirmed", "of about 128"),
    ],
)
def test_an_epsilon_is_the_callers_or_else_any(project, scale, passed, verdict, reason):
    probe = probed(project, PREAMBLE + NORM.format(scale, passed), "--precision", "fp16")
    assert probe["verdict"] == verdict
    assert reason in probe["reason"]


@pytest.mark.parametrize(("diagonal", "holds"), [(0, True), (-1, False)])
def test_a_fixed_mask_must_agree_on_benign_inputs(project, diagonal, holds):
    """In fp32, -1e5 added to a whole row leaves its softmax as it was, and `finfo.min` makes it uniform."""
    body = f"keep = torch.ones(8, 8).tril({diagonal}).bool()\nreturn (x + y.masked_fill(~keep, -1e5)).softmax(-1)"
    trial = probed(project, function(body), "--precision", "fp16")["precisions"]["fp16"]
    assert (trial["verdict"], trial["fix_holds"]) == ("confirmed", holds)


@pytest.mark.parametrize(
    "body",
    [
        "kept = mask.nonzero().squeeze(1)\nloss = F.cross_entropy(x[kept], y[kept])",
        "loss = F.mse_loss(x[mask.bool()].tanh(), y[mask.bool()])",
    ],
)
def test_rows_that_the_mask_may_have_selected_are_not_confirmed(project, body):
    probe = probed(project, function(body + "\nreturn (loss * mask).sum()"), "--select", "TRN307")
    assert probe["verdict"] == "inconclusive"


def test_a_failure_that_the_stable_form_shares_is_not_confirmed(project):
    probe = probed(
        project, function("z = x.log_softmax(1)[:, 0]\nreturn torch.log(1 - z.exp())"), "--precision", "fp32"
    )
    assert probe["verdict"] == "inconclusive"
    assert "the correct form is not finite either" in probe["reason"]


def test_a_slice_along_one_axis_cannot_dismiss_a_layout_that_did_not_run(project):
    body = f"return ({SQUASHED}).view(2, 3).view(7).exp().mean(0).log()"
    probe = probed(project, function(body), "--precision", "fp32")
    assert probe["verdict"] == "inconclusive"
    assert "no shapes were found" in probe["reason"]


def test_a_weight_does_not_hide_the_mildest_failure(project):
    source = "def rms(weight, x):\n    return weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)\n"
    project.write("a.py", "import torch\n" + source)
    (finding,) = project.findings("probe", "--precision", "fp16")
    assert finding["probe"]["precisions"]["fp16"]["witness"] == "x = 256: value 0, expected 1"


LOG_SIGMOID = "-torch.log(torch.sigmoid(d))"
SOFTPLUS = "torch.log(1 + d.exp())"
LOGSUMEXP = "d.exp().sum(1).log()"
UNLIKELIHOOD = "torch.log(1 - d.exp())"
SOFTMAX = "d.softmax(-1)"

# Values that depend on each other: what computes `d`, and the flagged expression.
FAILS = {
    "upper pairs": ("d = torch.triu(x.unsqueeze(2) - x.unsqueeze(1), diagonal=1)", LOG_SIGMOID),
    "upper pairs of an expansion": (
        "m = x.unsqueeze(-1).expand(-1, -1, x.size(1))\nd = (m - m.transpose(1, 2)).triu(1)",
        LOG_SIGMOID,
    ),
    "lower pairs": ("d = (x[:, None] - x[None]).tril(-1)", SOFTPLUS),
    "pairs times a triangle": ("d = (x - x.T) * torch.ones_like(x).triu(1)", LOG_SIGMOID),
    "pairs outside a triangle": ("d = (x - x.T).masked_fill(torch.ones(4, 4).tril().bool(), 0)", LOG_SIGMOID),
    "pairs off the diagonal": ("d = (x - x.t())[~torch.eye(4).bool()]", LOG_SIGMOID),
    "pairs under a sum": ("d = x[:, :, None] - x[:, None, :]", LOGSUMEXP),
    "transposed under a sum": ("d = x - x.transpose(0, 1)", LOGSUMEXP),
    "pairs of totals": ("s = x.sum(-1)\nd = s.unsqueeze(0) - s.unsqueeze(1)", LOGSUMEXP),
    "totals along two axes": ("d = x.mean(0, keepdim=True) - x.mean(1, keepdim=True)", LOGSUMEXP),
    "rolled": ("d = x - x.roll(1, 1)", LOGSUMEXP),
    "flipped": ("d = x - x.flip(1)", LOG_SIGMOID),
    "minus the diagonal": ("d = x - x.diag().unsqueeze(1)", LOGSUMEXP),
    "selected from a join": ("d = torch.cat([x.tanh(), x])[y + 4]", LOG_SIGMOID),
    "two gathers": ("d = x.gather(1, y[:, None]) - x.gather(1, (3 - y)[:, None])", LOG_SIGMOID),
    "minus the target": ("d = x - x.gather(1, y[:, None])", LOGSUMEXP),
    "minus the argmin": ("d = x - x.gather(1, x.argmin(1, keepdim=True))", LOGSUMEXP),
    "minus the first of a rising sort": ("s = x.sort(dim=1)[0]\nd = s - s[:, :1]", LOGSUMEXP),
    "minus the median": ("d = x - x.median(1, keepdim=True).values", LOGSUMEXP),
    "gap of the top two": ("s, _ = torch.topk(x, 2, dim=1)\nd = s[:, 1] - s[:, 0]", LOG_SIGMOID),
    "selected above": ("d = x[x > 10]", SOFTPLUS),
    "selected just too far": ("d = x[x < 11.5]", SOFTPLUS),
    "selected by another tensor": ("d = x[y < 10]", SOFTPLUS),
    "selected by another column": ("d = x[x[:, 1] < 10]", SOFTPLUS),
    "filled and scaled": ("d = x.masked_fill(flags, 0).T * 2", LOG_SIGMOID),
    "total of a triangle": ("d = x.triu(1).sum(-1, keepdim=True) / x.size(-1)", LOG_SIGMOID),
    "scaled complement": ("d = (1 - x) * 2", LOG_SIGMOID),
    "rows filled": ("d = x.clone()\nd[y] = -1e9", SOFTMAX),
    "pairs of given flags": ("s = torch.where(flags, 50.0, 0.0).to(x.dtype)\nd = s[:, None] - s[None]", LOG_SIGMOID),
    "summed loss": ("d = -F.cross_entropy(x.repeat(9, 1).tanh(), y.repeat(9), reduction='sum')", LOG_SIGMOID),
    "two picks of bounded values": ("s = x[0].tanh() * 12\nd = s[y] - s[y.flip(0)]", LOG_SIGMOID),
}
FAILS_WITHOUT_PROOF = {
    "dropped out": ("d = F.dropout(x, 0.5) - x", LOG_SIGMOID),
    # The operand rounds to 0, where the stable form is not finite either.
    "gathered class": ("d = F.log_softmax(x, -1).gather(-1, y.unsqueeze(-1)).squeeze(-1)", UNLIKELIHOOD),
    "indexed class": ("d = F.log_softmax(x, -1)[torch.arange(len(y)), y]", UNLIKELIHOOD),
    "first class": ("d = F.log_softmax(x, 1)[:, 0]", UNLIKELIHOOD),
    "mean of gathered classes": (
        "d = x[None].log_softmax(-1).gather(2, y[None].unsqueeze(2)).squeeze(2).mean(-1)",
        UNLIKELIHOOD,
    ),
    "mean of the last class": ("d = x.log_softmax(-1)[:, 3].mean()", UNLIKELIHOOD),
    "cross entropy": ("d = -F.cross_entropy(x.view(-1, x.size(-1)), y.view(-1), reduction='none')", UNLIKELIHOOD),
    "top class": ("d = x.log_softmax(-1).topk(2).values", UNLIKELIHOOD),
}
HOLDS = {
    "bounded upper pairs": ("s = x / (1 + x.abs())\nd = (s[:, None] - s[None]).triu(1)", LOG_SIGMOID),
    "filled below": ("d = x.masked_fill(x < -5, 0) * 2", LOG_SIGMOID),
    "one column filled": ("d = x.clone()\nd[:, pad_id] = -1e9", SOFTMAX),
    "ordered pairs": ("s = x[:, None] - x[None]\nd = s[s > 0]", LOG_SIGMOID),
    "selected below": ("x = x.view(-1)\nd = x[x < 10]", SOFTPLUS),
    "selected between": ("keep = (x > -5) & (x < 5)\nd = x[keep]", LOG_SIGMOID),
    "selected by negation": ("d = x[~(x.abs() > 5)]", LOG_SIGMOID),
    "smoothed loss": ("d = -F.cross_entropy(x.clamp(-99, 99), y, reduction='none', label_smoothing=0.1)", UNLIKELIHOOD),
    "minus the argmax": ("d = x - x.gather(1, x.argmax(1, keepdim=True))", LOGSUMEXP),
    "minus the indexed argmax": ("d = x - x[torch.arange(x.size(0)), x.argmax(1)][:, None]", LOGSUMEXP),
    "minus the index of max": ("_, best = x.max(1, keepdim=True)\nd = x - x.gather(1, best)", LOGSUMEXP),
    "minus the top one": ("d = x - x.topk(1, dim=1).values", LOGSUMEXP),
    "minus a taken argmax": ("d = x - torch.take_along_dim(x, x.argmax(1, keepdim=True), 1)", LOGSUMEXP),
    "minus a quantile": ("d = x - torch.quantile(x.float(), 1.0, dim=1, keepdim=True).to(x.dtype)", LOGSUMEXP),
    "minus the first of a falling sort": ("s = x.sort(dim=1, descending=True)[0]\nd = s - s[:, :1]", LOGSUMEXP),
    "ordered by argsort": ("s = x.gather(1, x.argsort(1, descending=True))\nd = s - s[:, :1]", LOGSUMEXP),
    "gaps of a sort": ("s = torch.sort(x, 1).values\nd = s[:, 1:] - s[:, :-1]", LOG_SIGMOID),
    "lead of the top two": ("s, _ = torch.topk(x, 2, dim=1)\nd = s[:, 0] - s[:, 1]", LOG_SIGMOID),
    "selected through nonzero": ("s = x.flatten()\nd = s[(s < 10).nonzero()]", SOFTPLUS),
    "selected through where": ("d = x[torch.where(x < 10)]", SOFTPLUS),
    "some columns filled": ("d = x.clone()\nd[:, y[:1]] = -1e9", SOFTMAX),
    "all but the top filled": (
        "keep = torch.zeros_like(x).scatter(1, x.topk(2).indices, 1).bool()\nd = torch.where(keep, x, -1e9)",
        SOFTMAX,
    ),
    "second class": ("d = x.clamp(-99, 99).log_softmax(-1).topk(2).values[:, 1]", UNLIKELIHOOD),
    "all but the largest filled": ("d = torch.where(x.abs() >= x.abs().amax(-1, True), x, -1e9)", SOFTMAX),
    "diagonal filled": ("d, i = x.clone(), torch.arange(x.size(0))\nd[i, i] = -1e9", SOFTMAX),
}
DEPENDENT = FAILS | FAILS_WITHOUT_PROOF | HOLDS


def dependent_source(name):
    return function("{}\nreturn {}".format(*DEPENDENT[name]), "x, y, flags, pad_id")


@pytest.fixture(scope="module")
def dependent_verdicts(tmp_path_factory):
    root = tmp_path_factory.mktemp("dependent")
    project = Project(root, None)
    for name in DEPENDENT:
        project.write(f"{name}.py", dependent_source(name))
    found = project.spawn("probe", "--precision", "fp16", "--output-format", "json", cwd=root).findings
    return {each["filename"].removesuffix(".py"): each["probe"] for each in found}


def fails_in_torch(name):
    """Runs the whole function in fp16, on noise and on a confident classifier's logits."""
    namespace = {}
    exec(dependent_source(name), namespace)
    torch.manual_seed(0)
    labels = torch.tensor([0, 3, 1, 2])
    noise = [scale * torch.randn(4, 4) for scale in (1, 10, 50) for _ in range(50)]
    confident = [20 * torch.eye(4)[classes] for classes in (labels, [3] * 4)]
    results = (namespace["f"](x.half(), labels, labels > 1, 0) for x in noise + confident)
    return not all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_values_get_a_verdict_that_torch_bears_out(dependent_verdicts, name):
    assert fails_in_torch(name) == (name in FAILS | FAILS_WITHOUT_PROOF)
    verdict = "confirmed" if name in FAILS else "dismissed" if name in HOLDS else "inconclusive"
    assert dependent_verdicts[name]["verdict"] == verdict, dependent_verdicts[name]


LAYER = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {}

    def forward(self, x):
        return {}
"""


@pytest.mark.parametrize(
    ("layer", "result", "verdict"),
    [
        ("nn.Linear(8, 8)", "F.normalize(self.layer(x))", "inconclusive"),
        ("nn.Linear(8, 8)", "F.normalize(self.layer(x).relu())", "confirmed"),
        ("nn.Embedding(8, 8, padding_idx=0)", "F.normalize(self.layer(x))", "confirmed"),
        ("torch.ones(8, 8)", "F.normalize(F.linear(x, self.layer))", "confirmed"),
        ("nn.Linear(8, 8)", "self.layer(x).abs().log()", "confirmed"),
        ("library.Spectrogram()", "self.layer(x).log()", "inconclusive"),
    ],
)
def test_a_layer_gives_single_zeros_and_no_vector_of_them(project, layer, result, verdict):
    probe = probed(project, PREAMBLE + LAYER.format(layer, result), "--select", "TRN112,TRN204", "--precision", "fp16")
    assert probe["verdict"] == verdict, probe


CALLED = """
def _distance(x, is_squared):
    total = (x * x).sum(-1)
    if not is_squared:
        return total.sqrt()
    return total

def main(x):
    with {}:
        return _distance(x, {})
"""


@pytest.mark.parametrize(
    ("block", "is_squared", "is_confirmed"),
    [("timer()", False, True), ("timer()", True, False), ("torch.no_grad()", False, False)],
)
def test_what_the_callers_rule_out_is_not_confirmed(project, block, is_squared, is_confirmed):
    project.write("a.py", PREAMBLE + CALLED.format(block, is_squared))
    found = [each["probe"]["verdict"] for each in project.findings("probe", "--select", "TRN108")]
    assert ("confirmed" in found) == is_confirmed


def test_a_gradient_that_no_caller_takes_is_not_confirmed(project):
    method = "    def _distance(self, x):\n        return (x * x).sum(-1).sqrt()\n\n"
    caller = "    @torch.no_grad()\n    def report(self, x):\n        return self._distance(x)\n"
    probe = probed(project, f"{PREAMBLE}class Meter:\n{method}{caller}", "--select", "TRN108")
    assert (probe["verdict"], probe["reason"]) == (
        "inconclusive",
        "only the gradient fails, and the project's callers take none",
    )


LOSSES = """
def used(x):
    return helper(x)

def helper(x):
    return x.sigmoid().log()

def forgotten(x):
    return x.sigmoid().log()

def picked_by_a_string(x):
    return x.sigmoid().log()

class Layer(nn.Module):
    def forward(self, x):
        return x.sigmoid().log()

    def spare(self, x):
        return x.sigmoid().log()

class Spare(nn.Module):
    def forward(self, x):
        return x.sigmoid().log()
"""
SCRIPT = """
from ours import losses

if __name__ == "__main__":
    losses.used(data) + losses.Layer()(data) + getattr(losses, "picked_by_a_string")(data)
"""


def test_code_that_no_script_runs_is_confirmed_only_in_a_library(project):
    project.write("ours/__init__.py", "")
    project.write("ours/losses.py", PREAMBLE + LOSSES)
    project.write("train.py", SCRIPT)
    reasons = [each["probe"]["reason"] for each in project.findings("probe")]
    unused = [each.split("`")[1] for each in reasons if each.startswith("nothing in the project is seen to run")]
    assert (len(reasons), unused) == (6, ["forgotten", "Layer.spare", "Spare.forward"])
    project.write("setup.py", "import setuptools")
    assert {each["probe"]["verdict"] for each in project.findings("probe")} == {"confirmed"}
