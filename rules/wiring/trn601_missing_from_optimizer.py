"""Trainable parameters are in no optimizer, so they keep their first values.

An optimizer holds the tensors that it was given when it was built. This reports:

- a layer that is added or replaced after that, and `get_peft_model`, `fully_shard`, FSDP, `weight_norm` or
  `load_state_dict(assign=True)` after that;
- a group of parameters that is filled and never passed;
- a new, randomly initialised layer that the loss is computed from and that no optimizer is given;
- a layer with weights that `forward` builds anew on each call.

Frozen parts, models whose weights are loaded, and parts with an optimizer of their own are not reported.

## Bad

```python
import torch

def train(model, batches):
    optimizer = torch.optim.AdamW(model.parameters())
    model.head = torch.nn.Linear(512, 10)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
```

## Good

```python
import torch

def train(model, batches):
    model.head = torch.nn.Linear(512, 10)
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
```
"""

from collections.abc import Iterator

from trainlint.api import (
    File,
    Report,
    ShowsInARun,
    Timeline,
    built_in_forward,
    changing_a_model,
    late_changes,
    layers,
    left_out,
    optimizers_of,
    rule,
    source_of,
    unpassed_groups,
)

CLAIM = ShowsInARun("not-optimized")


@rule("error")
def check(file: File) -> Iterator[Report]:
    for group, optimizer in unpassed_groups(file.values_using(["params"], ["named_parameters", "parameters"])):
        message = "this group of parameters never reaches the optimizer, so they are not trained; add it to the list"
        yield Report(group, message, [(optimizer, "the optimizer")], claim=CLAIM)
    for method in file.methods("forward"):
        for layer in built_in_forward(method) if method.piece.uses.calls_any(layers.WITH_WEIGHTS) else ():
            message = "each call builds this layer with new random weights, which nothing trains; build it in __init__"
            yield Report(layer, message, claim=CLAIM)
    yield from file.in_runs(changing_a_model, _judge)


def _judge(timeline: Timeline) -> Iterator[Report]:
    optimizers = optimizers_of(timeline)
    for change, what, optimizer in late_changes(timeline, optimizers):
        message = f"{what} after the optimizer was built, so it does not train them; build it once the model is final"
        yield Report(change, message, [(optimizer, "the optimizer")], claim=CLAIM)
    for layer, optimizer in left_out(timeline, optimizers):
        message = f"no optimizer is given the parameters of `{source_of(layer)}`, so they stay random; add them here"
        yield Report(optimizer, message, [(layer, "it is built here")], claim=CLAIM)
