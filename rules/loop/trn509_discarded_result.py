"""The result of a tensor method is thrown away, so the line does nothing.

`masked_fill`, `clamp`, `to` and their kin return a new tensor and leave the old one as it is. Assign
the result, or use the in-place form that ends in `_`. A module's `to` does work in place, so `to` and
the casts are reported only where the object is known to be a tensor.

`shuffle` on a Hugging Face dataset returns a new one as well, and is reported too.

Change a parameter in place, under `torch.no_grad()`: the optimizer would not know a new tensor. The fix is
only for a local tensor that nothing else holds, and for methods that keep its shape, dtype and device.

## Bad

```python
def hide(scores, mask):
    scores.masked_fill(mask, 0)
    return scores
```

## Good

```python
def hide(scores, mask):
    scores = scores.masked_fill(mask, 0)
    return scores
```
"""

from collections.abc import Iterator

import libcst as cst

from trainlint.api import (
    CASTS,
    CLAMPS,
    COPIES,
    DESCRIBE_A_TENSOR,
    Attribute,
    Call,
    Choice,
    Consumer,
    Element,
    File,
    Fix,
    Misbehaves,
    Name,
    Operation,
    Operator,
    Report,
    Rewrite,
    Site,
    Value,
    built_by,
    call_of,
    called,
    consumers,
    is_discarded,
    is_named,
    is_torch,
    kind,
    layout_steps,
    may_be_trained,
    may_hold_integers,
    names,
    number,
    operation_at,
    origin,
    overwritten_by,
    present,
    reads_of,
    receiver_of,
    records_gradients,
    rule,
    spelling,
    strip,
    viewed_by,
    views,
    words,
)

ONLY_TENSORS = words(
    "masked_fill clamp clamp_min clamp_max unsqueeze squeeze permute contiguous nan_to_num sigmoid softmax"
)
SHARED = words("to cuda cpu float half long bfloat16 detach view reshape transpose sub mul div")
KEEP_THE_KIND = CLAMPS | words("masked_fill contiguous nan_to_num sigmoid softmax")
"""Their result has the shape, dtype and device that the code after them was written for."""


@rule("error")
def check(file: File) -> Iterator[Report]:
    yield from _discarded_copies(file)
    for found in file.operations(*ONLY_TENSORS, *SHARED, where=_may_discard_a_tensor):
        if found.in_place or found.operands.keys() & {"out", "inplace"} or not is_discarded(found.value):
            continue
        is_given_a_tensor = found.name == "softmax" and number(found.get("dim")) is None  # A module's own method.
        is_tensor = (
            is_torch(found)
            and not is_given_a_tensor
            and (found.name in ONLY_TENSORS or _is_surely_a_tensor(found.input))
        )
        is_shown = file.module.document.is_notebook and found.value.scope.function is None
        is_tried = any(
            region.kind == "with" and is_named(region.head, names.EXPECTS_AN_ERROR) for region in found.value.regions()
        )
        is_idle = found.name == "detach" and not records_gradients(found.value)
        if is_tensor and isinstance(found.value, Call) and not (is_shown or is_tried or is_idle):
            yield Report(
                found.value,
                f"{found.name} returns a new tensor, which is thrown away here; "
                + ("use the in-place form under no_grad" if may_be_trained(found.input) else "assign the result"),
                fix=_fix(found),
                claim=Misbehaves(found.value),
            )


def _may_discard_a_tensor(site: Site) -> bool:
    holder, _, method = site.path.rpartition(".")
    is_a_field = holder.startswith("self") and method not in ONLY_TENSORS
    return site.is_discarded and not method.endswith("_") and not is_a_field


def _discarded_copies(file: File) -> Iterator[Report]:
    """The datasets of Hugging Face never change in place."""
    for call in file.calls(
        "shuffle", where=lambda site: site.is_discarded and not site.path.endswith("random.shuffle")
    ):
        dataset = receiver_of(call, "shuffle")
        if dataset and is_discarded(call) and _is_a_dataset(dataset):
            yield Report(call, "shuffle returns a new dataset, which is thrown away here; assign the result")


def _is_a_dataset(value: Value) -> bool:
    for source in present(value):
        while isinstance(source, Operator) or (
            isinstance(source, Call) and isinstance(source.function, Attribute) and not called(source)
        ):
            source = origin(source.inputs[0] if isinstance(source, Operator) else source.inputs[0].inputs[0])
        if not built_by(source).startswith("datasets."):
            return False
    return True


def _is_surely_a_tensor(value: Value) -> bool:
    """`to` and the casts say nothing, as modules have them too."""
    source = strip(value, CASTS | COPIES)
    is_layer = (called(source) or "").startswith("torch.") and not operation_at(source)
    return kind(source) == "tensor" and not (is_layer or isinstance(source, Element)) and present(source) == [source]


def _fix(found: Operation) -> Fix | None:
    """Only where the name is all that leads to the tensor, and the code that follows reads it and takes the result."""
    variable, call = found.input, found.value
    if not (isinstance(variable, Name) and variable.target and found.name in KEEP_THE_KIND) or call.scope.caller:
        return None
    source, reads = variable.target, reads_of(variable.name, variable.target)
    if reads is None or isinstance(source, Element | Choice | Name | Attribute) or consumers(source) is None:
        return None
    rewrite = Rewrite(call)
    rewrite.wrap(call, f"{variable.name} = ", "")
    rewrite.require(not cst.ensure_type(call.node, cst.Call).lpar and any(read.order > call.order for read in reads))
    rewrite.require(all(region.kind in ("if", "else") for region in set(call.regions()) - set(source.regions())))
    earlier = (user for read in reads if read.order < variable.order for user in read.users or [read])
    rewrite.require(not viewed_by(source) and all(map(_keeps_no_reference, earlier)))
    later = (consumers(read, views) for read in reads if read.order > call.order)
    rewrite.require(all(each is not None and not any(map(_needs_the_old_tensor, each)) for each in later))
    rewrite.require(not (may_be_trained(source) or may_hold_integers(variable)) and not layout_steps(found["mask"]))
    return rewrite.fix("assign the result")


def _needs_the_old_tensor(consumer: Consumer) -> bool:
    """A change in place was meant for the caller's tensor, and an index has to stay an integer."""
    found = consumer.operation
    return overwritten_by(consumer.value) is consumer.takes or (
        found is not None and found.get("index") is consumer.takes
    )


def _keeps_no_reference(user: Value) -> bool:
    step = call_of(user) or user
    return spelling(step) in DESCRIBE_A_TENSOR or (operation_at(step) is not None and not viewed_by(step))
