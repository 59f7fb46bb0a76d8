"""Training goes on in eval mode, without dropout and with frozen batch statistics.

A validation in the middle of training calls `eval()`, and nothing calls `train()` before the next step.
Or a model from `from_pretrained`, which comes in eval mode, is optimised and never switched.

`train()` switches every submodule, so call `eval()` again on any part that you keep frozen in eval mode.

## Bad

```python
def train(model, optimizer, batches, validate):
    model.train()
    for step, batch in enumerate(batches):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
        if step % 100 == 0:
            model.eval()
            validate()
```

## Good

```python
def train(model, optimizer, batches, validate):
    model.train()
    for step, batch in enumerate(batches):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
        if step % 100 == 0:
            model.eval()
            validate()
            model.train()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    Effect,
    Element,
    File,
    LoopDeparts,
    Report,
    Timeline,
    Value,
    are_distinct,
    called,
    conditions,
    evaluations,
    is_frozen,
    is_trained,
    may_switch_unseen,
    mode_matters,
    models,
    modulus,
    objects,
    operation,
    optimized_in,
    origin,
    rule,
    same_object,
    terms,
    training_pass,
    words,
)

EXITS = words("sys.exit builtins.exit builtins.quit os._exit")
HARM = "without dropout and with frozen batch statistics"


@rule("error")
def check(file: File) -> Iterator[Report]:
    return file.loops(_judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for backward in timeline.of("backward"):
        step = timeline.step_after(backward)
        if backward.loops and (step or not timeline.of("step")) and not timeline.may_hide("train"):
            yield from _never_switched_back(timeline, backward, step)
            yield from _never_switched(timeline, backward)


def _never_switched_back(timeline: Timeline, backward: Effect, step: Effect | None) -> Iterator[Report]:
    for switch in timeline.of("eval"):
        model, loop = switch.subject, next((head for head in switch.loops if head in backward.loops), None)
        if not (loop and model) or timeline.renews(model, loop) or switch.leaves(loop) or _is_on_one_turn(switch):
            continue
        if any(each.kind == "train" for each in timeline.between(switch, backward, loop)):
            continue
        forward = training_pass(timeline, model, backward)
        if not forward or loop not in forward.loops or any(each and switch.excludes(each) for each in (backward, step)):
            continue
        others = timeline.between(switch, forward, loop)
        evaluates = any(each in others for each in evaluations(timeline, model))
        switches = (each for each in (switch, *others) if each.kind == "eval" and same_object(each.subject, model))
        is_meant = any(_is_for(forward, each, timeline) for each in switches)
        is_meant |= _starts_in_eval_mode(timeline, model, loop)
        ends_the_run = any(called(each.value) in EXITS and each.implied_by(switch) for each in others)
        if is_meant or ends_the_run or not (evaluates or is_trained(timeline, model)) or mode_matters(model) is False:
            continue
        is_switched_back = any(each.kind == "train" for each in (*others, *timeline.between(forward, backward)))
        if not is_switched_back and not may_switch_unseen(timeline, model, others):
            yield Report(
                switch.value,
                f"nothing calls train() after this, so training goes on {HARM}; call train() again",
                related=[(forward.value, "this then runs in eval mode")],
                claim=LoopDeparts(timeline, (forward, switch, backward), "modes"),
            )


def _is_for(forward: Effect, switch: Effect, timeline: Timeline) -> bool:
    """Whether an `eval()` always comes before the training pass, with no evaluation in between."""
    held = evaluations(timeline, switch.subject) if switch.subject else ()
    is_before = switch.index < forward.index and switch.implied_by(forward)
    return is_before and not any(switch.index < each.index < forward.index for each in held)


def _starts_in_eval_mode(timeline: Timeline, model: Value, loop: Value) -> bool:
    """Whether the last switch before the loop is an `eval()` that no evaluation needs, as for a frozen backbone."""
    first = timeline.of("call", "backward", within=loop)[0]
    earlier = [
        each for each in timeline.of("train", "eval") if each.index < first.index and same_object(each.subject, model)
    ]
    if not earlier or earlier[-1].kind != "eval":
        return False
    return not any(earlier[-1].index < each.index < first.index for each in evaluations(timeline, model))


def _is_on_one_turn(switch: Effect) -> bool:
    """`if epoch == epochs - 1`, which is the last as often as not."""
    tests = (operation(head, "eq") for kind, head in conditions(switch.value) if kind == "if")
    sides = (
        term
        for test in tests
        if test and not modulus(test.value)
        for each in test.operands.values()
        for _, term in terms(each)
    )
    return any(isinstance(turn := origin(each), Element) and called(turn.whole) == "builtins.range" for each in sides)


def _never_switched(timeline: Timeline, backward: Effect) -> Iterator[Report]:
    # An adapter's new layers are in train mode, and they are all that is trained.
    if not timeline.reach.calling("from_pretrained") or timeline.reach.calling(*models.ADD_ADAPTERS):
        return
    for model in optimized_in(timeline):
        loads = [each for each in objects(model) if models.loads_pretrained(called(each) or "")]
        forward = training_pass(timeline, model, backward) if loads else None
        is_switched = any(
            each.subject and not are_distinct(each.subject, model) for each in timeline.of("train", "eval")
        )
        if (
            forward
            and not (is_switched or is_frozen(timeline, model))
            and not timeline.escapes(model, timeline.of("call", within=backward.loops[-1]))
        ):
            yield Report(
                loads[0],
                f"from_pretrained gives a model in eval mode and nothing calls train(), so it trains {HARM}",
                related=[(forward.value, "it is trained here")],
                claim=LoopDeparts(timeline, (forward, backward), "modes", kept=loads[0]),
                severity="warning",
            )
