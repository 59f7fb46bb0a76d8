"""A live `state_dict()` is kept as a snapshot while training goes on.

It holds the model's own tensors, so every later step changes it, and the "best" weights are always the last ones.
`dict(...)`, `.copy()` and `.detach()` share the tensors too. Use `copy.deepcopy`. A state that is saved at once is not
reported, and nor is one that is moved with `.cpu()`, which copies it unless the model trains on the CPU.

## Bad

```python
def train(model, optimizer, batches):
    lowest = float("inf")
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        if loss < lowest:
            lowest, best = loss.item(), model.state_dict()
        optimizer.step()
    model.load_state_dict(best)
```

## Good

```python
import copy

def train(model, optimizer, batches):
    lowest = float("inf")
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        if loss < lowest:
            lowest, best = loss.item(), copy.deepcopy(model.state_dict())
        optimizer.step()
    model.load_state_dict(best)
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CONTAINER,
    LOOP,
    RESULT_OF,
    AttributeStore,
    Call,
    Effect,
    Fate,
    File,
    Part,
    Report,
    Rewrite,
    SnapshotMoves,
    Timeline,
    Topic,
    Value,
    are_distinct,
    conditions,
    contexts,
    excludes,
    fates,
    helpers,
    is_new_in,
    is_restored_elsewhere,
    loops_around,
    optimized_models,
    receiver_of,
    role,
    rule,
    runs_before,
    same_object,
    targets,
    words,
)

USES = Topic(words("load_state_dict save"))
KEEPS = {RESULT_OF + "state_dict", RESULT_OF + "copy", CONTAINER}
FEW_VALUES = 12
TRAINS = words("backward step train fit")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for written in file.calls_in(_may_keep, "state_dict"):
        if not (receiver_of(written, "state_dict") and any(not _is_at_once(each, written) for each in fates(written))):
            continue
        for timeline, state in contexts(written, USES):
            if found := _overwritten(timeline, state):
                step, fate = found
                rewrite = Rewrite(written)
                rewrite.wrap(written, f"{rewrite.name('copy.deepcopy')}(", ")")
                yield Report(
                    written,
                    "this holds the live tensors, so later steps overwrite the snapshot; keep copy.deepcopy(...) of it",
                    related=[(step.value, "this changes it"), (fate.at, f"it is {fate.kind} here")],
                    fix=rewrite.fix("Copy it"),
                    claim=SnapshotMoves(timeline, state, step, fate.holder),
                )
                break


def _may_keep(part: Part) -> bool:
    """In a field, or in code that trains."""
    uses = part.piece.uses
    is_stored = any(name[0] == "." for name, _ in uses.sources) and part.piece.name not in ("__init__", "state_dict")
    is_kept = any(word in KEEPS for _, word in uses.sources) or uses.calls_any(["load_state_dict"])
    return is_kept and (
        is_stored
        or any(each.piece.uses.calls_any(TRAINS) for each in helpers(part, depth=1))
        or (LOOP in uses.words and uses.calls_any(["load_state_dict"]))
    )


def _is_at_once(fate: Fate, state: Value) -> bool:
    """Used in a helper, or too soon for a training step to lie between."""
    between = state.scope.values[state.order + 1 : fate.at.order] if fate.at.scope is state.scope else []
    is_alike = fate.at.place.region == state.place.region or fate.at.scope is not state.scope
    return fate.kind in ("saved", "restored") and is_alike and len(between) < FEW_VALUES


def _overwritten(timeline: Timeline, state: Value) -> tuple[Effect, Fate] | None:
    model = receiver_of(state, "state_dict") if isinstance(state, Call) and not targets(state) else None
    if model is None or role(model) in ("scheduler", "scaler"):
        return None
    steps = [
        each for each in timeline.of("step") if _changes(each, model, timeline) and not excludes(each.value, state)
    ]
    return next(
        ((step, fate) for fate in fates(state) for step in steps if _comes_between(state, step, fate, model)), None
    )


def _changes(step: Effect, model: Value, timeline: Timeline) -> bool:
    if role(model) == "optimizer":
        return same_object(step.subject, model)
    if held := list(optimized_models(step.subject) if step.subject else ()):
        return not all(are_distinct(each, model) for each in held)
    return any(same_object(each.subject, model) for each in timeline.of("train", "call"))


def _comes_between(state: Value, step: Effect, fate: Fate, model: Value) -> bool:
    shared = [each for each in loops_around(state) if each in step.loops and not is_new_in(model, each)]
    is_chosen = shared and (conditions(state) - conditions(step.value) or fate.holder.inputs[1:])
    if is_chosen and Effect("call", state, None).leaves(shared[0]):
        return False
    if isinstance(fate.at, AttributeStore):
        return bool(is_chosen) and is_restored_elsewhere(fate.at)
    is_own = isinstance(fate.at, Call) and same_object(receiver_of(fate.at, "load_state_dict"), model)
    is_reset = not set(loops_around(fate.at)).difference(loops_around(state)).isdisjoint(step.loops)
    if is_own and runs_before(state, step.value) and (runs_before(step.value, fate.at) or is_reset):
        return True
    return bool(is_chosen) and (shared[0] not in loops_around(fate.at) or (is_own and excludes(fate.at, state)))
