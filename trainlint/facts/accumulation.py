"""What runs on every micro-batch of a loop that accumulates gradients, and what runs once for each step."""

from __future__ import annotations

from typing import NamedTuple

from trainlint.facts.effects import Effect, modulus
from trainlint.facts.guards import conditions, ingredients
from trainlint.facts.libraries import framework_of, receiver_of
from trainlint.graph.values import Call, Value
from trainlint.library import names
from trainlint.program.calls import expanded
from trainlint.program.constants import constant
from trainlint.program.naming import is_named


class Accumulation(NamedTuple):
    accelerator: Value
    micro_batches: Value
    """Their number or, where that is out of sight, the call of `accumulate`."""


def accelerated_accumulation(backward: Effect) -> Accumulation | None:
    """Where the pass lies under accelerate's `accumulate`, which skips steps."""
    for manager in (region.head for region in backward.value.regions() if region.kind == "with"):
        if isinstance(manager, Call) and (accelerator := receiver_of(manager, "accumulate")):
            built, _ = framework_of(accelerator) or (None, None)
            given = expanded(built) if isinstance(built, Call) else None
            count = given.keywords.get("gradient_accumulation_steps") if given else None
            if constant(count) != 1 and (count or not given or given.unpacked):
                return Accumulation(accelerator, count or manager)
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
