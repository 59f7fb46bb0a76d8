"""The event for the first point at which two runs differ, with its cause and its cure."""

from __future__ import annotations

from trainlint.api import Related

from .comparison import Cause, Divergence, Root
from .event import Event
from .spans import UNKNOWN, Spans
from .wording import operator_text

SEED_ALL = "seed random, NumPy and torch at the start"
EXPLANATIONS: dict[Cause, tuple[str, str]] = {
    "initial-weights": ("the initial weights differ", "call torch.manual_seed before the model is built"),
    "data-order": (
        "the data order differs",
        "seed the generator that picks the samples (torch.manual_seed for a DataLoader), and sort file lists and sets",
    ),
    "data": (
        "data made outside torch differs",
        f"{SEED_ALL}, give every other generator a seed, and sort file lists and sets",
    ),
    "random-draw": (
        "a random draw differs ({operator})",
        "seed its generator first, with torch.manual_seed by default",
    ),
    "python-value": ("a Python number given to {operator} differs", f"{SEED_ALL}, and keep the clock out of it"),
    "kernel": (
        "a kernel gave different outputs for equal inputs ({operator})",
        "call torch.use_deterministic_algorithms(True) without warn_only",
    ),
    "control-flow": ("the runs took different paths to {operator}", f"{SEED_ALL}, and start both from the same files"),
    "other-rank": ("a value received from another rank differs", "trace that rank, or fix the order of the reduction"),
}


def event(divergence: Divergence, spans: Spans) -> Event:
    if not divergence.roots:
        message = (
            f"the runs agree until step {divergence.step}, where only one of them computes {divergence.result}; "
            "make the length of a run depend on neither the clock nor the files of an earlier run"
        )
        return Event("divergence", UNKNOWN, divergence.step, divergence.rank, message, (), {"cause": "control-flow"})
    first = divergence.roots[0]
    cure = EXPLANATIONS[first.cause][1]
    if first.cause == "kernel" and "scaled_dot_product" in first.where["operator"]:
        cure = f"for SDPA (scaled_dot_product_attention), {cure}, or use eager attention"
    others = {root.cause: root for root in reversed(divergence.roots) if root.cause not in (first.cause, "other-rank")}
    stack = first.where["stack"]
    is_operator = first.cause in ("kernel", "random-draw", "python-value")
    return Event(
        "divergence",
        spans.innermost(stack) if is_operator else spans.users_own(stack),
        first.line["step"],
        divergence.rank,
        f"{_what(first)}, which changes {divergence.result} in step {divergence.step}; {cure}",
        tuple(Related(spans.users_own(root.where["stack"]), f"{_what(root)} too") for root in others.values()),
        {"cause": first.cause, "operator": first.where["operator"], "module": first.line["module"]},
    )


def _what(root: Root) -> str:
    return EXPLANATIONS[root.cause][0].format(operator=operator_text(root.where))
