"""What runs on every micro-batch of a loop that accumulates gradients, and what runs once for each step."""

from __future__ import annotations

from trainlint.facts.effects import Effect, modulus
from trainlint.facts.guards import conditions, ingredients
from trainlint.facts.libraries import framework_of, receiver_of
from trainlint.graph.values import Call, Value
from trainlint.library import names
from trainlint.program.calls import expanded
from trainlint.program.constants import constant
from trainlint.program.naming import is_named


def accumulating_accelerator(backward: Effect) -> tuple[Value, Value] | None:
    """Around the pass: the object whose `accumulate` skips steps, and its number of micro-batches."""
    managers = (region.head for region in backward.value.regions() if region.kind == "with")
    for accelerator in filter(None, (receiver_of(each, "accumulate") for each in managers if isinstance(each, Call))):
        built, _ = framework_of(accelerator) or (None, None)
        count = expanded(built).keywords.get("gradient_accumulation_steps") if isinstance(built, Call) else None
        if count and constant(count) != 1:
            return accelerator, count
    return None


def is_once_a_step(effect: Effect, backward: Effect, step: Effect) -> bool:
    """Whether it lies under a test that may pick the last micro-batch, or outside the loop over them."""
    tests = [head for _, head in conditions(effect.value) - conditions(backward.value)]
    shares_the_steps = (conditions(effect.value) & conditions(step.value)) - conditions(backward.value)
    return (
        bool(shares_the_steps and step.period())
        or effect.loops[:1] != backward.loops[:1]
        or any(map(_picks_a_turn, tests))
    )


def _picks_a_turn(test: Value) -> bool:
    return bool(modulus(test)) or any(is_named(each, names.LAST_MICRO_BATCH) for each in ingredients(test, limit=24))
