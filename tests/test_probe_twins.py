"""Correct twins: a claim is raised by force on code that is right, with the cure in each place where people put it."""

import textwrap

import pytest
from forced_claims import HEAD, KINDS, claim_in
from trainlint.runtime_probe.prober import Prober

from trainlint.library.precision import Precision

FLAGGED = "def flagged(x, y, mask):\n    return CODE\n"
PLACES = {
    "on the line": {"main.py": "def flagged(x, y, mask):\n    return CODE_OF_THE_CURED\n"},
    "in a helper": {
        "main.py": """
            def prepared(x):
                return CURE

            def flagged(x, y, mask):
                x = prepared(x)
                return CODE
            """
    },
    "in the caller": {"main.py": "def caller(x, y, mask):\n    return flagged(CURE, y, mask)\n\n" + FLAGGED},
    "in every caller, two calls away": {
        "main.py": textwrap.dedent("""
            def one(x, y, mask):
                return between(CURE, y, mask)

            def another(y, x, mask):
                x = CURE
                return between(x=x, y=y, mask=mask)

            def between(x, y, mask):
                return flagged(x, y, mask)

            """)
        + FLAGGED
    },
    "in the constructor": {
        "main.py": """
            def build():
                return Layer(lambda x: CURE)

            class Layer(nn.Module):
                def __init__(self, prepare):
                    super().__init__()
                    self.prepare = prepare

                def forward(self, x, y, mask):
                    x = self.prepare(x)
                    return CODE
            """
    },
    "behind a flag that the constructor is given": {
        "main.py": """
            def build():
                return Layer(careful=True)

            class Layer(nn.Module):
                def __init__(self, careful=False):
                    super().__init__()
                    self.careful = careful

                def forward(self, x, y, mask):
                    if self.careful:
                        x = CURE
                    return CODE
            """
    },
    "in another file": {
        "model.py": """
            from main import flagged

            class Model(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.head = nn.Embedding(8, 8, padding_idx=0)

                def forward(self, x, y, mask):
                    x = self.head(x)
                    return flagged(CURE, y, mask)
            """,
        "main.py": FLAGGED,
    },
    "behind a default flag": {
        "main.py": """
            def flagged(x, y, mask, careful=True):
                if careful:
                    x = CURE
                return CODE
            """
    },
}
UNSEEN = {
    "main.py": "import kernels\n\ndef caller(x, y, mask):\n    return flagged(kernels.tame(x), y, mask)\n\n" + FLAGGED
}


@pytest.fixture(scope="module")
def verdict_on(tmp_path_factory):
    def verdict(files, kind, cure):
        root, code = tmp_path_factory.mktemp("twin"), KINDS[kind].code
        (root / "pyproject.toml").touch()
        for name, text in files.items():
            text = textwrap.dedent(text).replace("CODE_OF_THE_CURED", code.format(x=cure.format(x="x")))
            (root / name).write_text(
                HEAD + text.replace("CODE", code.format(x="x")).replace("CURE", cure.format(x="x"))
            )
        return prober.verdict(claim_in(root / "main.py", kind), list(Precision))

    with Prober(device="cpu") as prober:
        yield verdict


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", KINDS)
def test_only_the_twin_without_the_cure_is_confirmed(verdict_on, kind, place):
    verdicts = [
        verdict_on(PLACES[place], kind, cure) for cure in ("{x}.clone()", KINDS[kind].cure, KINDS[kind].odd_cure)
    ]
    assert [each.outcome for each in verdicts] == ["confirmed", "dismissed", "dismissed"], [
        each.reason for each in verdicts
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_code_that_is_not_run_may_hold_the_cure(verdict_on, kind):
    verdict = verdict_on(UNSEEN, kind, "")
    assert verdict.outcome == "inconclusive"
    assert "kernels.tame(x)" in verdict.reason


GUARDS = {
    "a branch": "if (x > 0.01).all():\n        return x.log()",
    "an early return": "if x.min() <= 0.01:\n        return y\n    return x.log()",
    "an assertion": "assert x.min() > 0.01\n    return x.log()",
    "a selection": "return x[x > 0.01].log()",
    "a repair": "with torch.no_grad():\n        return x.log().nan_to_num(neginf=0.0)",
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_around_the_line_is_carried(verdict_on, guard):
    verdict = verdict_on({"main.py": f"def flagged(x, y, mask):\n    {GUARDS[guard]}\n"}, "logarithm", "")
    assert verdict.outcome == "dismissed", verdict.reason


def test_one_caller_without_the_cure_is_enough_and_is_named(verdict_on):
    files = {
        "main.py": "def one(x):\n    return flagged(CURE, x, x)\n\ndef other(x):\n    return flagged(x, x, x)\n\n"
        + FLAGGED
    }
    verdict = verdict_on(files, "norm", "{x}.float()")
    assert verdict.outcome == "confirmed"
    assert "`flagged` is called as at main.py:9" in verdict.assumptions
