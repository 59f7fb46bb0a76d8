"""A PEFT adapter is loaded without `is_trainable=True` and then trained.

`PeftModel.from_pretrained` freezes the adapter, and `train()` does not undo that. The backward pass usually raises.
With gradient checkpointing it does not: the run goes on with a gradient norm of 0, and learns nothing. An adapter
that is merged, or that code may unfreeze, is not reported.

## Bad

```python
from peft import PeftModel
from transformers import Trainer

def train(base, path, data):
    model = PeftModel.from_pretrained(base, path)
    Trainer(model=model, train_dataset=data).train()
```

## Good

```python
from peft import PeftModel
from transformers import Trainer

def train(base, path, data):
    model = PeftModel.from_pretrained(base, path, is_trainable=True)
    Trainer(model=model, train_dataset=data).train()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    AttributeStore,
    Call,
    File,
    Report,
    Rewrite,
    ShowsInARun,
    Timeline,
    Topic,
    Value,
    are_apart,
    called,
    constant,
    contexts,
    expanded,
    frameworks,
    last_names,
    library_class,
    may_run_after,
    models,
    objects,
    optimized_models,
    receiver_of,
    rule,
    runs_before,
    same_object,
    spelling,
    weights,
)

TRAINING = Topic(last_names(frameworks.TRAINERS) | weights.UNFREEZES_AN_ADAPTER)


@rule("error")
def check(file: File) -> Iterator[Report]:
    for written in file.calls(
        "from_pretrained", "load_adapter", beside=[*file.words_like(models.PEFT_CLASS), "load_adapter"]
    ):
        found = [
            (each, _trained_at(timeline, each))
            for timeline, each in (contexts(written, TRAINING) if _adapted(written) else ())
        ]
        if at := next((at for _, at in found if at), None):
            rewrite = Rewrite(written)
            rewrite.require(all(at for _, at in found))
            rewrite.add_keyword(written, "is_trainable", "True")
            yield Report(
                written,
                "this loads the adapter frozen, so training cannot change it; pass is_trainable=True",
                related=[(at, "it is trained here")],
                fix=rewrite.fix("Load it trainable"),
                claim=ShowsInARun("no-gradient"),
            )


def _adapted(call: Value) -> Value | None:
    """The model that the call leaves with a frozen adapter."""
    assert isinstance(call, Call)
    given = expanded(call)
    flag = given.argument(3, "is_trainable")
    if given.unpacked or (flag and constant(flag) is not False):
        return None
    if (called(call) or "").startswith(weights.LOADS_AN_ADAPTER):
        return call
    model = receiver_of(call, "load_adapter") if not given.argument(1, "adapter_name") else None
    return model if model and all(models.loads_pretrained(called(each) or "") for each in objects(model)) else None


def _trained_at(timeline: Timeline, load: Value) -> Value | None:
    model = _adapted(load)
    later = [each for each in timeline if may_run_after(each, load) and each is not load and not are_apart(each, load)]
    if model is None or timeline.may_hide("requires_grad_") or any(map(_may_unfreeze, later)):
        return None
    for trainer in (each for each in later if library_class(each, frameworks.TRAINERS)):
        assert isinstance(trainer, Call)
        given = expanded(trainer)
        runs = (each for each in later if isinstance(each, Call) and same_object(receiver_of(each, "train"), trainer))
        if same_object(given.argument(0, "model"), model) and "peft_config" not in given.keywords and any(runs):
            return trainer
    steps = (
        each for each in timeline.of("step") if each.subject and each.value in later and runs_before(load, each.value)
    )
    return next((each.value for each in steps if _holds_only(each.subject or each.value, model)), None)


def _holds_only(optimizer: Value, model: Value) -> bool:
    held = list(optimized_models(optimizer))
    return bool(held) and all(same_object(each, model) for each in held)


def _may_unfreeze(step: Value) -> bool:
    if isinstance(step, AttributeStore):
        return step.name == "requires_grad" and constant(step.value) is not False
    is_freezing = isinstance(step, Call) and spelling(step) == "requires_grad_" and constant(step.argument(0)) is False
    return spelling(step) in weights.UNFREEZES_AN_ADAPTER and not is_freezing
