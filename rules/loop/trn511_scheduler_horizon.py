"""A schedule's length is counted in other units than the calls that advance it.

A length in epochs with a call on every batch ends the schedule at once, after which a cosine rises again. A length in
batches with a call on every epoch, or on every optimizer step of a run that accumulates, never ends it.

A scheduler that accelerate has prepared advances once for each process, and a prepared loader is shorter by that
factor. So use the loader's length before `prepare`, or its length afterwards times `num_processes`. Lightning advances
a scheduler once an epoch unless it is given `"interval": "step"`.

A length is judged only where all its factors are understood: epochs, the length of a loader or its dataset, the
batch size, and the numbers of micro-batches and of processes. Schedules with restarts are not judged.
`StepLR` and `MultiStepLR` are taken to count epochs where they at least halve the rate, at numbers
within the run's epochs.

## Bad

```python
import torch

def train(model, optimizer, loader, epochs):
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)
    for epoch in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
            scheduler.step()
```

## Good

```python
import torch

def train(model, optimizer, loader, epochs):
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs * len(loader))
    for epoch in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
            scheduler.step()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    Function,
    Loop,
    MissesTheHorizon,
    Report,
    Timeline,
    Unit,
    are_apart,
    builders_of,
    constant,
    drops_by_epochs,
    horizon_of,
    ingredients,
    interval_of,
    loops_around,
    rule,
    same_object,
    spelling,
    stepping_of,
    units_of,
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    yield from file.loops(_judge)
    for method in file.methods("configure_optimizers"):
        yield from _for_lightning(method)


def _judge(timeline: Timeline) -> Iterator[Report]:
    for schedule in timeline.of("schedule"):
        same = [each for each in timeline.of("schedule") if same_object(each.subject, schedule.subject)]
        for built in builders_of(schedule.subject) if schedule.subject else ():
            is_the_only_call = [each for each in same if not are_apart(each.value, built)] == [schedule]
            if is_the_only_call and (found := stepping_of(schedule, timeline)):
                calls, loop = found
                outlasts_an_epoch = loop.epochs is not None and constant(loop.epochs) != 1 and not loops_around(built)
                must_end = outlasts_an_epoch and spelling(built) != "CosineAnnealingLR"  # Its cycles may be meant.
                faults = {_fault(each, calls, must_end) for each in units_of(horizon_of(built), loop)}
                if calls.batches and drops_by_epochs(built, loop):
                    message = "this runs on every batch, but the rate's drops are set in epochs; step it once an epoch"
                    yield Report(schedule.value, message, [(built, "they are set here")])
                elif horizon_of(built) and faults and None not in faults:
                    related, claim = [(built, "its length is set here")], MissesTheHorizon(timeline, schedule, built)
                    yield Report(schedule.value, min(map(str, faults)), related, claim=claim)


def _fault(length: Unit, calls: Unit, must_end: bool) -> str | None:
    if must_end and (length.epochs, length.batches, calls.batches) == (0, 1, 1):
        return "the schedule's length is that of one epoch; multiply it by the number of epochs"
    if length.epochs != 1 or length.batches not in (0, 1) or length.batch_size not in (0, length.batches):
        return None
    if length.batches < calls.batches:
        return "this runs on every batch, but the schedule's length is in epochs; multiply it by the loader's length"
    if length.batches > calls.batches:
        return "this runs once an epoch, but the schedule's length is in batches; step it after each optimizer step"
    if length.batch_size:
        return "the schedule's length counts samples, so it never ends; use the loader's length"
    if length.micro_batches > calls.micro_batches:
        return "the schedule's length counts micro-batches, so it never ends; divide it by their number"
    if length.micro_batches < calls.micro_batches:
        return "this runs on every micro-batch, so the schedule ends early; step it together with the optimizer"
    if length.processes != calls.processes:
        is_long = length.processes > calls.processes
        return (
            f"with several processes, the schedule {'never ends' if is_long else 'ends early'}; "
            f"{'divide' if is_long else 'multiply'} its length by their number"
        )
    return None


def _for_lightning(method: Function) -> Iterator[Report]:
    interval = interval_of(method)
    results = (each for result in method.scope.returns for each in ingredients(result, limit=200)) if interval else ()
    for built in dict.fromkeys(filter(horizon_of, results)):
        factors = horizon_of(built)
        in_steps = any(spelling(part) == "estimated_stepping_batches" for part in ingredients(factors[0], limit=6))
        batches = {1} if in_steps else {each.batches for each in units_of(factors, Loop()) if each.epochs == 1}
        if (batches, interval) == ({1}, "epoch"):
            yield Report(
                built, 'Lightning advances this once an epoch, but its length is in steps; set "interval": "step"'
            )
        elif (batches, interval) == ({0}, "step"):
            yield Report(built, "Lightning advances this on every step, but its length is in epochs; give it in steps")
