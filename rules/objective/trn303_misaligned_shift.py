"""Labels are shifted the wrong way, or a loss mask is not shifted with them.

Scoring `logits[1:]` against `labels[:-1]` teaches the model to repeat the previous token. A mask that
is cut like the logits instead of like the labels is off by one, and so is the prompt's length when it
is used to hide labels that are already shifted: the first token of the answer is never learned.

## Bad

```python
import torch.nn.functional as F

def loss(model, input_ids):
    logits = model(input_ids).logits
    return F.cross_entropy(logits[:, 1:].transpose(1, 2), input_ids[:, :-1])
```

## Good

```python
import torch.nn.functional as F

def loss(model, input_ids):
    logits = model(input_ids).logits
    return F.cross_entropy(logits[:, :-1].transpose(1, 2), input_ids[:, 1:])
```
"""

from collections.abc import Iterator

from trainlint.api import (
    CASTS,
    LATE_SLICE,
    NEGATIVE_NUMBER,
    RESHAPES,
    TOKEN_LOSSES,
    Call,
    File,
    HidesTheAnswer,
    Misaligned,
    Miscounts,
    Operation,
    Parameter,
    Report,
    Value,
    alignment,
    called,
    constant,
    downstream,
    drops_last,
    ingredients,
    is_mask,
    is_named,
    is_reduced,
    models,
    names,
    origin,
    prefix_masks,
    rule,
    track,
)


@rule("error")
def check(file: File) -> Iterator[Report]:
    yield from file.losses(TOKEN_LOSSES, _judge)
    ignoring = [NEGATIVE_NUMBER, *file.words_like(names.IGNORED_LABEL)] if file.mentions([LATE_SLICE]) else []
    for store in file.operations_using(["setitem"], ignoring, [LATE_SLICE], ["len"]):
        labels = track(store.value, ignoring=True)
        for step, end in prefix_masks(labels):
            if step is store.value and labels.ahead == 1 and (prompt := _measured_prompt(end)):
                yield Report(
                    step,
                    "these labels are shifted but the prompt's length is not, so the first token of the answer is "
                    "ignored; hide one position fewer",
                    claim=HidesTheAnswer(labels, step, prompt),
                )


def _judge(loss: Operation) -> Report | None:
    aligned = alignment(loss)
    if (
        aligned.shift == -1
        and aligned.logits.ahead == 1
        and (aligned.inputs or isinstance(aligned.labels.root, Parameter))
    ):
        message = (
            "this shift goes the wrong way and trains each position towards the previous token; cut the logits' end "
            "and the labels' start"
        )
        return Report(loss.value, message, claim=Misaligned(loss))
    if aligned.labels.ahead != 1 or is_reduced(loss):
        return None
    for use in downstream(loss.value, lambda use: use.operation.name in RESHAPES | CASTS):
        other = (
            use.operation.get("other" if use.operand == "input" else "input") if use.operation.name == "mul" else None
        )
        mask = track(other) if other and is_mask(other) else None
        if mask and mask.ahead == 0 and any(map(drops_last, mask.steps)):
            return Report(
                use.operation.value,
                "the labels are cut with [1:] but this mask with [:-1], so it is off by one; cut it like the labels",
                related=[(loss.value, "the loss")],
                claim=Miscounts(mask, None, shift=0),
            )
    return None


def _measured_prompt(end: Value) -> Value | None:
    source = origin(end)
    if called(source) == "builtins.min" and isinstance(source, Call):
        return next(filter(None, map(_measured_prompt, source.arguments)), None)
    measured = source.argument(0) if isinstance(source, Call) and called(source) == "builtins.len" else None
    return measured if measured and any(map(_is_a_prompt, ingredients(measured, limit=12))) else None


def _is_a_prompt(value: Value) -> bool:
    awaits_answer = isinstance(value, Call) and constant(value.keywords.get(models.ASKS_FOR_AN_ANSWER)) is True
    return awaits_answer or is_named(value, names.PROMPT)
