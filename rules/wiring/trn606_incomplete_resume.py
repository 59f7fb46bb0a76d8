"""A run resumes from a checkpoint, and leaves out state that it depends on.

A new Adam takes far larger first steps, a new scheduler starts its warm-up or its decay again, and a counter that
starts at 0 repeats the schedule. A load counts as a resume when it restores the optimizer, or sets where the training
loop starts. Loading only weights, to fine-tune or to evaluate, is not reported. A scaler or a counter is reported only
where the run saves it.

## Bad

```python
import torch

def train(model, batches, path):
    optimizer = torch.optim.AdamW(model.parameters())
    checkpoint = torch.load(path)
    model.load_state_dict(checkpoint["model"])
    for epoch in range(checkpoint["epoch"] + 1, 90):
        for batch in batches:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
```

## Good

```python
import torch

def train(model, batches, path):
    optimizer = torch.optim.AdamW(model.parameters())
    checkpoint = torch.load(path)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    for epoch in range(checkpoint["epoch"] + 1, 90):
        for batch in batches:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CHECKPOINTS,
    Call,
    File,
    Part,
    Reading,
    Report,
    ShowsInARun,
    Timeline,
    Value,
    called,
    carriers,
    constant,
    contexts,
    excludes,
    may_be_restored,
    names,
    objects,
    reading_of,
    receiver_of,
    role,
    rule,
    runs_before,
    same_object,
    saved_dicts,
    sets_the_start,
    spelling,
    start_of_counter,
    state_of,
    weights,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    for written in (
        file.calls_in(_may_resume, "load") if file.mentions(["load"]) and file.is_near("load_state_dict") else ()
    ):
        if called(written) != "torch.load" or not any(map(names.PROGRESS.search, reading_of(written).items)):
            continue
        for timeline, load in contexts(written, CHECKPOINTS):
            reading = reading_of(load)
            missing = dict(_missing(timeline, load, reading)) if _is_a_resume(timeline, load, reading) else {}
            if missing:
                yield Report(
                    written,
                    f"this resume does not restore {' or '.join(missing)}, so the run does not go on as it left off; "
                    "save and load all of its state",
                    related=[(each, "this starts afresh") for each in missing.values()],
                    claim=ShowsInARun("incomplete-resume"),
                )
                break


def _may_resume(part: Part) -> bool:
    return any(map(names.PROGRESS.search, part.piece.uses.words))


def _is_a_resume(timeline: Timeline, load: Value, reading: Reading) -> bool:
    if not reading.is_complete or any(
        spelling(each) in weights.RESTORES_EVERYTHING and each not in timeline.followed for each in timeline
    ):
        return False
    reads = [each for some in reading.items.values() for each in some]
    loads = (user for each in reads for holder in carriers(each) for user in holder.users if isinstance(user, Call))
    is_trained = any(
        runs_before(load, each.value) and not excludes(load, each.value) for each in timeline.of("step", "zero")
    )
    return is_trained and (
        any(role(found) == "optimizer" for each in loads if (found := receiver_of(each, "load_state_dict")))
        or any(sets_the_start(each, timeline) for each in reads)
    )


def _missing(timeline: Timeline, load: Value, reading: Reading) -> Iterator[tuple[str, Value]]:
    saved = next((each for each in saved_dicts(timeline) if reading.items.keys() <= each.keys()), {})
    states = list(filter(None, map(state_of, saved.values())))
    for effect in timeline.of("step", "schedule", "update"):
        subject = effect.subject
        if not subject or not runs_before(load, effect.value) or may_be_restored(subject, timeline):
            continue
        built = [each for each in objects(subject) if isinstance(each, Call)]
        is_saved = any(same_object(each, subject) for each in states)
        is_wound_on = effect.kind == "schedule" and _is_wound_on(built, subject, timeline)
        if built and not is_wound_on and (is_saved or all(map(_has_state, built))) and any(map(_may_have_state, built)):
            yield f"the {role(subject) or 'optimizer'}", built[0]
    for key, value in saved.items() if not timeline.of("update") else ():
        scaler = state_of(value)
        if scaler and key not in reading.items and names.SCALER.search(key) and not may_be_restored(scaler, timeline):
            yield "the scaler", scaler
    if not any(sets_the_start(each, timeline) for some in reading.items.values() for each in some):
        for key, value in saved.items():
            if key not in reading.items and (start := start_of_counter(value)):
                yield f"`{key}`", start


def _has_state(built: Call) -> bool:
    name = (called(built) or "").rpartition(".")[2]
    return name in weights.COUNTS_ITS_STEPS or ((called(built) or "").startswith("torch.optim.Adam"))


def _may_have_state(built: Call) -> bool:
    momentum = built.argument(2, "momentum")
    return called(built) != "torch.optim.SGD" or bool(momentum and constant(momentum) != 0)


def _is_wound_on(built: list[Call], scheduler: Value, timeline: Timeline) -> bool:
    """By `last_epoch`, or by steps in a loop that does not train."""
    training = timeline.training_loops
    steps = (each for each in timeline.of("schedule") if same_object(each.subject, scheduler))
    is_told = any("last_epoch" in each.keywords and constant(each.keywords["last_epoch"]) != -1 for each in built)
    is_set = any(getattr(each, "name", "") == "last_epoch" for each in timeline)
    return is_told or is_set or any(each.loops and training.isdisjoint(each.loops) for each in steps)
