"""A DeepSpeed configuration silently replaces the scheduler or the optimizer that was chosen for the Trainer.

Under the transformers Trainer, a `scheduler` block beats `lr_scheduler_type`, an `optimizer` block beats `optim`, and
objects that are given as `optimizers=` are dropped. `WarmupLR` never decays, so a run that asks for a cosine stays at
its peak rate. Delete the block.

The configuration is the one that `deepspeed=` names in the code, or that a launch script names with `--deepspeed` or
through an accelerate configuration. A block that agrees with the choice is not reported.

## Bad

```python
from transformers import Trainer, TrainingArguments

def train(model, data):
    config = {"scheduler": {"type": "WarmupLR"}}
    settings = TrainingArguments(lr_scheduler_type="cosine", deepspeed=config)
    Trainer(model, settings, train_dataset=data).train()
```

## Good

```python
from transformers import Trainer, TrainingArguments

def train(model, data):
    config = {"zero_optimization": {"stage": 2}}
    settings = TrainingArguments(lr_scheduler_type="cosine", deepspeed=config)
    Trainer(model, settings, train_dataset=data).train()
```
"""

from collections.abc import Iterator
from dataclasses import replace

from trainlint.api import (
    Block,
    Call,
    File,
    Report,
    Span,
    Topic,
    Value,
    blocks,
    choice_beside,
    expanded,
    frameworks,
    item_of,
    last_names,
    library_class,
    objects,
    present,
    rule,
    schedules,
)

TRAINERS = Topic(last_names(frameworks.TRAINERS))


@rule("warning")
def check(file: File) -> Iterator[Report]:
    is_launched = file.run and file.module.project.is_in_a_config("deepspeed", file.module)
    for walk in file.walks(TRAINERS) if is_launched or any(file.calls_passing("deepspeed")) else ():
        for trainer in (each for each in walk.calls() if library_class(each, frameworks.TRAINERS) and each.inputs[1:]):
            given = expanded(trainer).argument(1, "args")
            built = (
                each for each in (objects(given) if given else ()) if library_class(each, frameworks.TRAINER_SETTINGS)
            )
            found = list(_overridden(trainer, next((each for each in built if isinstance(each, Call)), None), file))
            for report in found:  # One script may be launched in several ways.
                yield replace(
                    report, related=[place for each in found if each.at is report.at for place in each.related]
                )


def _overridden(trainer: Call, settings: Call | None, file: File) -> Iterator[Report]:
    pair = expanded(trainer).keywords.get("optimizers")
    for position, (kind, option) in enumerate((("optimizer", "optim"), ("scheduler", "lr_scheduler_type"))):
        own = item_of(pair, pair, position) if pair else None
        for block in blocks(kind, settings, file.module):
            name, chosen_at = choice_beside(block, option, settings, file.module) or (None, None)
            if own and present(own):
                yield _report(kind, block, f"the {kind} that is passed here", own, trainer)
            elif chosen_at and not _agrees(block.type, str(name)):
                yield _report(kind, block, f"`{name}`", chosen_at, trainer)


def _report(kind: str, block: Block, choice: str, chosen_at: Value | Span, trainer: Call) -> Report:
    return Report(
        chosen_at if isinstance(chosen_at, Value) else trainer,
        f"DeepSpeed's {block.type} replaces {choice}; delete the `{kind}` block of its configuration",
        related=[(chosen_at, "this is ignored"), (block.at, "this is used")],
    )


def _agrees(block: str, choice: str) -> bool:
    is_adam = block.lower() in ("adam", "adamw") and choice.startswith("adamw") and "bit" not in choice
    return is_adam or choice in schedules.DEEPSPEED_SCHEDULES.get(block, ()) or block.lower() == choice
