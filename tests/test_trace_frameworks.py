"""Real, tiny runs of the trainers that people use."""

import pytest
from trace_scripts import line_at, trace

EVERY_RUN = {"not-optimized", "no-gradient", "no-update", "learning-rate", "stale-gradients", "wrong-mode"}
EVERY_RUN |= {"token-targets", "sees-future", "unshifted-labels"}


@pytest.mark.parametrize(
    ("way", "kind", "line"),
    [
        ("peft", None, None),
        ("dpo", None, None),
        ("accelerate", None, None),
        ("trainer+pad is eos", "token-targets", "trainer.train()"),
        ("sft+shifted", "double-shift", "SFTTrainer("),
        ("lightning+head left out", "not-optimized", "torch.optim.AdamW("),
    ],
)
def test_a_run_fails_only_the_check_of_its_own_fault(project, way, kind, line):
    traced = trace(project, "frameworks", way)
    assert [(each["kind"], line in line_at(each)) for each in traced.events] == [(kind, True)] * bool(kind)
    assert {each["kind"] for each in traced.checks if each["status"] == "passed"} >= EVERY_RUN - {kind}
    assert traced.status == bool(kind), traced.err
