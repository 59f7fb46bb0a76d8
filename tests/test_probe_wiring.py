"""The probe disagrees with a wiring rule: its claim is raised by force on the same program with a cure."""

import re

import pytest
from conftest import ROOT
from snippets import SNIPPETS, without_marks
from trainlint.runtime_probe.prober import Prober
from trainlint.runtime_probe.slice.excerpt.twins import moved_to

from trainlint import api
from trainlint.linting.checker import Checker
from trainlint.linting.config import Configuration

CURES = {
    "cast_parameter_fix": (".to(device)\n", ".to(device)\n        self.gate = nn.Parameter(self.gate)\n"),
    "exhausted_parameters_two_groups_from_one_generator": ("    decayed", "    named = list(named)\n    decayed"),
    "aliased_state_dict_the_best_weights": ("state_dict()\n", "state_dict()\n            best = copy.deepcopy(best)\n"),
    "scheduler_horizon_epochs_stepped_on_every_batch": ("(optimizer, epochs)", "(optimizer, epochs * len(loader))"),
    "ddp_bypass_the_model_as_it_was_before": ("    optimizer =", "    model = wrapped\n    optimizer ="),
    "validates_on_train_two_shuffles": ("    _, second", "    first, second"),
}


@pytest.fixture(scope="module")
def prober():
    with Prober(device="cpu") as started:
        yield started


@pytest.mark.parametrize("folder", CURES)
def test_a_cured_twin_is_dismissed(project, prober, folder):
    [snippet] = (each for each in SNIPPETS if each.folder == folder)
    for name, text in snippet.files.items():
        project.write(name, without_marks(text))
    [claim] = Checker(Configuration()).lint(str(project.root / "main.py")).claims.values()
    old, new = CURES[folder]
    project.write("main.py", project.read("main.py").replace(old, new))
    verdict = prober.verdict(moved_to(api.Project(api.Workspace()), claim), [api.Precision.FP32])
    assert verdict.outcome == "dismissed", verdict.reason


def test_no_two_stand_ins_share_a_name():
    """They make up one namespace, in the worker and in a repro script."""
    scenes = (ROOT / "runtime_probe/worker/scenes").glob("*.py")
    defined = [name for each in scenes for name in re.findall(r"(?m)^(?:class|def) (\w+)", each.read_text())]
    assert len(defined) == len(set(defined))
