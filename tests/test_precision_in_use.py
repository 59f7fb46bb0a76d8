"""The default precision is the one that the project uses, and a finding depends on the project alone."""

import textwrap

import pytest
from conftest import LOG_SIGMOID

MODEL = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x):
        x = self.layer(x)
        return x / (x.abs() + 1e-8)
"""
EPSILON = ("model.py", 11, "TRN204")  # It is zero in float16, and in no other dtype.
SCRIPT = """
import argparse
import torch
import yaml
from model import Net

def main():
    torch.manual_seed(0)
    parser = argparse.ArgumentParser()
    model = Net()
{}

if __name__ == "__main__":
    main()
"""
LOOP = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.load("data.pt"):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
AUTOCAST = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler()
for x in torch.load("data.pt"):
    optimizer.zero_grad()
    with torch.autocast({}):
        loss = model(x).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
"""
LIGHTNING = """
import lightning
class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = Net()
    def training_step(self, x):
        return self.net(x).sum()
lightning.Trainer({}).fit(Task())
"""
APEX = 'from apex import amp\namp.initialize(model, opt_level="{}")'
FROM_CONFIG = 'config = yaml.safe_load(open("config.yaml"))\nprint(config["precision"])' + LOOP
FROM_COMMAND_LINE = "from omegaconf import OmegaConf\nprint(OmegaConf.from_cli().precision)" + LOOP
NOT_IN_USE = "{} would arise only in precisions that are not in use; see --precision all."
SETTINGS = 'extend-select = ["TRN204"]\n'


@pytest.fixture(autouse=True)
def select_the_epsilon_rule(project):
    project.write("pyproject.toml", "[tool.trainlint]\n" + SETTINGS)


def lay_out(project, body=LOOP, model=MODEL):
    project.write("model.py", model)
    project.write("train.py", SCRIPT.format(textwrap.indent(body, "    ")))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        pytest.param(LOOP, [], id="plain"),
        pytest.param("# TODO: model.half(), autocast, fp16\n" + LOOP, [], id="a comment"),
        pytest.param("model.half()" + LOOP, [EPSILON], id="half"),
        pytest.param("model.to(torch.float16)" + LOOP, [EPSILON], id="to float16"),
        pytest.param("model.bfloat16()" + LOOP, [], id="bfloat16"),
        pytest.param(AUTOCAST.format('"cuda"'), [EPSILON], id="autocast"),
        pytest.param(AUTOCAST.format('"cuda", dtype=torch.bfloat16'), [], id="autocast to bfloat16"),
        pytest.param(AUTOCAST.format('"cpu"'), [], id="autocast on the CPU"),
        pytest.param(AUTOCAST.format('"cuda", enabled=False'), [], id="autocast turned off"),
        pytest.param(APEX.format("O0") + LOOP, [], id="apex turned off"),
        pytest.param(APEX.format("O2") + LOOP, [EPSILON], id="apex in fp16"),
        pytest.param(LIGHTNING.format(""), [], id="Trainer"),
        pytest.param(LIGHTNING.format('precision="16-mixed"'), [EPSILON], id="Trainer in 16-mixed"),
        pytest.param(LIGHTNING.format('precision="bf16-mixed"'), [], id="Trainer in bf16-mixed"),
    ],
)
def test_the_code_chooses_the_precision(project, body, expected):
    lay_out(project, body)
    assert project.places() == expected
    assert project.places("--precision", "all") == [EPSILON]


def with_result(expression):
    return MODEL.replace("x / (x.abs() + 1e-8)", expression)


@pytest.mark.parametrize("exponent", ["x.tanh() * 20", "torch.cosine_similarity(x, x.flip(0)) / self.temperature"])
def test_a_bounded_exponent_overflows_only_in_fp16(project, exponent):
    model = with_result(f"({exponent}).exp().sum().log()")
    lay_out(project, LOOP, model)
    assert project.places() == []
    lay_out(project, "model.half()" + LOOP, model)
    assert project.places() == [("model.py", 11, "TRN103")]


@pytest.mark.parametrize(("body", "is_said"), [(LOOP, True), ("model.half()" + LOOP, False)])
def test_a_mask_that_cannot_overflow_yet_is_reported_and_says_so(project, body, is_said):
    lay_out(project, body, with_result("x.masked_fill(x < 0, -1e9).softmax(-1)"))
    [finding] = project.findings()
    assert finding["code"] == "TRN201"
    assert finding["message"].endswith("(so far, the project runs this only in fp32)") is is_said


def test_an_epsilon_too_small_to_show_beside_one_still_counts(project):
    lay_out(project, LOOP, with_result("torch.log(1 - x.sigmoid() + 1e-24)"))
    [finding] = project.findings("--select", "TRN101")
    assert "with an epsilon" in finding["message"]


def test_a_script_that_does_not_train_and_leaves_its_precision_open_adds_none(project):
    lay_out(project)
    body = "import accelerate\naccelerate.Accelerator().prepare(model)(torch.ones(4))"
    project.write("sample.py", SCRIPT.format(textwrap.indent(body, "    ")))
    assert project.places() == []


@pytest.mark.parametrize("default", ["32", "16-mixed"])
def test_an_option_that_can_choose_fp16_counts(project, default):
    option = f'parser.add_argument("--mode", default="{default}", choices=["32", "16-mixed"])'
    lay_out(project, option + LIGHTNING.format("precision=parser.parse_args().mode"))
    assert project.places() == [EPSILON]


def test_a_model_from_timms_registry_has_the_precision_of_the_script_that_imports_it(project):
    model = MODEL + "\nfrom timm.models import register_model\n@register_model\ndef net():\n    return Net()\n"
    script = 'import torch, timm\nimport model as _\ntorch.manual_seed(0)\nmodel = timm.create_model("net")'
    project.write("model.py", model)
    for cast, expected in [("", []), (".half()", [EPSILON])]:
        project.write("train.py", script + cast + LOOP)
        assert project.places() == expected


def test_an_option_has_its_default_until_a_launch_script_gives_it_another_value(project):
    option = 'parser.add_argument("--mode", default="bf16-mixed")'
    lay_out(project, option + LIGHTNING.format("precision=parser.parse_args().mode"))
    assert project.places() == []
    for given, expected in [("32", []), ("16-mixed", [EPSILON]), ("$MODE", [EPSILON])]:
        project.write("run.sh", f"python train.py --mode {given}\n")
        assert project.places() == expected, given


@pytest.mark.parametrize(("flag", "expected"), [("--fp16", [EPSILON]), ("--bf16", []), ("--verbose", [])])
def test_a_flag_for_half_precision_counts_without_code_that_casts(project, flag, expected):
    lay_out(project, f'parser.add_argument("{flag}", action="store_true")\nprint(parser.parse_args())' + LOOP)
    assert project.places() == expected


@pytest.mark.parametrize(
    ("body", "name", "content"),
    [
        (FROM_CONFIG, "config.yaml", "precision: {}\n"),
        (FROM_CONFIG.replace("config.yaml", "config.json"), "config.json", '{{"precision": "{}"}}'),
        (FROM_COMMAND_LINE, "scripts/run.sh", "python train.py \\\n  precision={}\n"),
    ],
    ids=["YAML", "JSON", "launch script"],
)
def test_a_config_chooses_the_precision_and_an_edit_changes_the_cached_result(project, body, name, content):
    lay_out(project, body)
    for precision, expected in [("32", []), ("16-mixed", [EPSILON]), ("bf16-mixed", [])]:
        project.write(name, content.format(precision))
        assert project.places() == expected, precision
        assert (project.root / ".trainlint_cache").is_dir()


def test_a_launch_script_that_appears_or_vanishes_changes_the_cached_result(project):
    lay_out(project, FROM_COMMAND_LINE)
    project.write("old.sh", "# python train.py precision=16-mixed\n")
    assert project.places() == []
    script = project.write("run.sh", "python train.py precision=16-mixed\n")
    assert project.places() == [EPSILON]
    script.unlink()
    assert project.places() == []


@pytest.mark.parametrize(
    ("name", "content"),
    [("setup.py", "from setuptools import setup\nsetup()\n"), ("pyproject.toml", "[build-system]\nrequires = []\n")],
    ids=["setup.py", "build-system"],
)
def test_a_library_keeps_every_precision(project, name, content):
    project.write("nets/__init__.py", "")
    project.write("nets/model.py", MODEL)
    project.write("train.py", SCRIPT.format(textwrap.indent(LOOP, "    ")).replace("from model", "from nets.model"))
    assert project.places("--extend-select", "TRN204") == []
    project.write(name, content)
    assert project.places("--extend-select", "TRN204") == [("nets/model.py", *EPSILON[1:])]


def test_code_that_no_script_reaches_keeps_every_precision(project):
    project.write("model.py", MODEL)
    assert project.places() == [EPSILON]


@pytest.mark.parametrize("body", [LOOP, "model.bfloat16()" + LOOP], ids=["fp32", "bf16"])
@pytest.mark.parametrize(
    ("result", "code"), [("torch.log(torch.sigmoid(x))", "TRN101"), ("x.masked_fill(x < 0, -1e9)", "TRN201")]
)
def test_inference_never_silences_log_sigmoid_or_mask_overflow(project, body, result, code):
    lay_out(project, body, MODEL.replace("x / (x.abs() + 1e-8)", f"{result} / (x.abs() + 1e-8)"))
    (finding,) = project.findings()
    assert finding["code"] == code
    assert "fp16" in finding["message"] or "float16" in finding["message"]
    assert sorted(each["code"] for each in project.findings("--precision", "all")) == sorted([code, "TRN204"])


def test_the_summary_counts_what_other_precisions_would_have(project):
    lay_out(project)
    for _ in ("cold", "cached"):
        result = project.run()
        assert result.status == 0
        assert NOT_IN_USE.format("1 finding") in (result.out + result.err).splitlines()
    lay_out(project, model=MODEL.replace("1e-8)", "1e-8) + (x.abs() + 1e-12).log()"))
    result = project.run()
    assert NOT_IN_USE.format("2 findings") in (result.out + result.err).splitlines()
    assert len(project.findings("--precision", "all")) == 2


@pytest.mark.parametrize(
    ("options", "status"), [(["--precision", "all"], 1), (["--precision", "fp32"], 0), (["--ignore", "TRN204"], 0)]
)
def test_the_summary_has_no_count_when_inference_hides_nothing(project, options, status):
    lay_out(project)
    result = project.run(*options)
    assert result.status == status
    assert "--precision all" not in result.out + result.err


@pytest.mark.parametrize(("name", "table"), [("trainlint.toml", ""), ("pyproject.toml", "[tool.trainlint]\n")])
def test_the_configuration_brings_back_every_precision(project, name, table):
    lay_out(project)
    assert project.places() == []
    project.write(name, table + SETTINGS + 'precision = "all"\n')
    assert project.places() == [EPSILON]


def test_check_and_probe_agree(project):
    lay_out(project)
    assert project.places("check") == project.places("probe", "--device", "cpu") == []
    lay_out(project, "model.half()" + LOOP)
    assert project.places("check") == [EPSILON]
    (finding,) = project.findings("probe", "--device", "cpu")
    trials = finding["probe"]["precisions"]
    assert (finding["code"], trials["fp16"]["verdict"]) == ("TRN204", "confirmed")
    assert set(trials) <= {"fp32", "fp16"}


def test_editing_a_caller_changes_the_cached_result(project):
    for body, expected in [(LOOP, []), ("model.half()" + LOOP, [EPSILON]), (LOOP, [])]:
        lay_out(project, body)
        assert project.places("model.py") == expected


def test_files_get_the_same_findings_together_as_alone(project):
    lay_out(project, "model.half()" + LOOP)
    project.write("other.py", MODEL)
    careless = textwrap.indent(LOOP.replace("    optimizer.zero_grad()\n", ""), "    ")
    project.write("train_other.py", SCRIPT.format(careless).replace("from model", "from other"))
    project.write("losses.py", LOG_SIGMOID)
    names = ["losses.py", "model.py", "other.py", "train.py", "train_other.py"]
    alone = [finding for name in names for finding in project.findings("--no-cache", name)]
    assert [(each["filename"], each["code"]) for each in alone] == [
        ("losses.py", "TRN101"),
        ("model.py", "TRN204"),
        ("train_other.py", "TRN501"),
    ]
    assert project.findings("--no-cache", *names) == alone
    assert project.findings("--no-cache", *reversed(names)) == alone
    assert project.findings() == alone
    assert [finding for name in names for finding in project.findings(name)] == alone
