"""Labels are shifted twice, so the model is trained to predict the token after the next.

The causal models of transformers shift the `labels` that they are given, and so does their
`loss_function`. Pass labels that line up with `input_ids`, or add shifted ones as `shift_labels=`. Keep
`labels=` beside those, as many models compute no loss without it. With a double shift, the loss stays high
and generation skips words, with no error.

## Bad

```python
from transformers import AutoModelForCausalLM

def loss(tokens):
    model = AutoModelForCausalLM.from_pretrained("gpt2")
    return model(tokens[:, :-1], labels=tokens[:, 1:]).loss
```

## Good

```python
from transformers import AutoModelForCausalLM

def loss(tokens):
    model = AutoModelForCausalLM.from_pretrained("gpt2")
    return model(tokens, labels=tokens).loss
```
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from trainlint.api import (
    LATE_SLICE,
    TOKEN_LOSSES,
    Alignment,
    Call,
    File,
    Misaligned,
    Miscounts,
    Operation,
    Parameter,
    Report,
    Topic,
    Value,
    alignment,
    batches_for,
    called,
    frameworks,
    handover,
    ingredients,
    is_causal_loss_function,
    is_named,
    names,
    rule,
    same_tensor,
    shifts_its_labels,
    slices_ahead,
    targets,
    track,
    with_less_context,
    with_more_context,
)

HARM = "so each position is trained towards the token after the next"
MAX_VIEWS = 12


@rule("error")
def check(file: File) -> Iterator[Report]:
    yield from file.losses(TOKEN_LOSSES, _own_loss)
    calls = (
        value
        for value in chain(
            file.values_using(["labels", "loss_function"], [LATE_SLICE, "loss_function"]), file.calls_passing("labels")
        )
        if isinstance(value, Call)
    )
    for call in chain(calls, file.run.calls(Topic(frozenset(), keywords=("labels",))) if file.run else ()):
        if is_causal_loss_function(call):
            yield from _loss_function(call) if call.scope.module is file.module else ()
        elif handover(call) and called(call) is None:
            own = next(with_less_context(call), call)
            if own.scope.module is file.module or not _first_report(own):  # Or its own file reports it.
                yield from filter(None, [_first_report(call)])
    for trainer in file.calls("Trainer", "SFTTrainer"):
        given_model = trainer.argument(0, "model") if called(trainer) in frameworks.TRAINERS else None
        for batch in batches_for(trainer) if given_model else ():
            aligned = batch.alignment()
            if given_model and aligned and aligned.shift == 1 and (model := shifts_its_labels(given_model)):
                yield _shifted_again(batch.at if batch.at.scope.module is file.module else trainer, model, aligned)


def _first_report(call: Value) -> Report | None:
    """As it stands and, where the labels are handed in, as the callers make it."""
    assert isinstance(call, Call)
    labels = ingredients(call.keywords["labels"], limit=8)
    views = islice(with_more_context(call), MAX_VIEWS if any(isinstance(each, Parameter) for each in labels) else 1)
    return next(filter(None, (_to_a_model(call, view) for view in views)), None)


def _to_a_model(call: Call, view: Value) -> Report | None:
    aligned = (given := handover(view)) and given.alignment()
    if not (aligned and aligned.shift == 1 and isinstance(view, Call)) or targets(view):
        return None
    model = next(filter(None, (shifts_its_labels(each.inputs[0]) for each in (view, *with_less_context(view)))), None)
    return _shifted_again(call, model, aligned) if model else None


def _shifted_again(at: Value, model: str, aligned: Alignment) -> Report:
    return Report(
        at,
        f"these labels are shifted already and {model} shifts them again, {HARM}; pass them unshifted",
        related=[(step, "the first shift") for step in aligned.labels.steps if slices_ahead(step)],
        claim=Miscounts(aligned.labels, aligned.inputs, shift=1),
    )


def _own_loss(loss: Operation) -> Report | None:
    aligned = alignment(loss)
    shifts = [step for step in aligned.labels.steps if slices_ahead(step)]
    if not (aligned.inputs and aligned.shift == 2 and len(shifts) == 2):
        return None  # One slice by 2 is multi-token prediction.
    related = [(step, "a shift") for step in shifts]
    return Report(loss.value, f"the labels are shifted twice, {HARM}; shift once", related, claim=Misaligned(loss))


def _loss_function(call: Call) -> Iterator[Report]:
    given = call.argument(1, "labels")
    labels = track(given, ignoring=True) if given else None
    if labels is None:
        return
    earlier = (each for each in call.scope.values[: call.order] if isinstance(each, Call) and each.arguments)
    decoder_inputs = [
        each for each in earlier if is_named(each, names.SHIFTS_RIGHT) and same_tensor(each.arguments[0], labels.root)
    ]
    if labels.ahead == 1 or (decoder_inputs and labels.ahead == 0):
        first: Sequence[Value] = decoder_inputs or [step for step in labels.steps if slices_ahead(step)]
        yield Report(
            call,
            f"the labels are shifted already and loss_function shifts them again, {HARM}; add shift_labels=",
            related=[(step, "the first shift") for step in first],
            claim=Miscounts(labels, None, shift=2 if decoder_inputs else 1),
        )
