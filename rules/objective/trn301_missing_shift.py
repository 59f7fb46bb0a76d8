"""A causal language model is trained to predict its own input token instead of the next one.

The logits at position `t` must be scored against token `t + 1`. Without that shift the model learns
to copy: the loss falls to 0, and generation repeats the last token of the prompt.

The finding is an error where the labels provably are the inputs. A causal head that takes its labels
as a parameter is right only if its callers shift them, so the files that use the class are read: it
is a warning where none of them shifts, and there is no finding where one does. Where nothing uses
the class, it is reported only if it takes `labels`, as in transformers, and not `targets`. Masked LMs,
encoder-decoders and permutation LMs rightly do not shift.

## Bad

```python
import torch.nn.functional as F

def lm_loss(model, batch):
    logits = model(batch["input_ids"]).logits
    labels = batch["input_ids"]
    return F.cross_entropy(logits.view(-1, logits.size(-1)), labels.view(-1))
```

## Good

```python
import torch.nn.functional as F

def lm_loss(model, batch):
    logits = model(batch["input_ids"]).logits[:, :-1]
    labels = batch["input_ids"][:, 1:]
    return F.cross_entropy(logits.reshape(-1, logits.size(-1)), labels.reshape(-1))
```
"""

from collections.abc import Iterator

from trainlint.api import (
    RESHAPES,
    TIME_FIRST_LAYERS,
    TOKEN_LOSSES,
    TRANSPOSES,
    Alignment,
    File,
    Fix,
    Misaligned,
    Operation,
    Parameter,
    Report,
    Rewrite,
    Value,
    alignment,
    as_token_loss,
    causal_model_behind,
    constant,
    drops_last,
    fed_into,
    feeds_a_causal_model,
    has_unseen_callers,
    in_callers,
    in_every_call,
    is_causal_head,
    is_named,
    is_reduced,
    layout_steps,
    may_be_fed_shifted,
    names,
    operation_at,
    origin,
    present,
    reachable,
    rule,
    shifts_labels,
    track,
    users_of,
    were_shifted,
    with_less_context,
)

CURE = "score logits[..., :-1, :] against labels[..., 1:]"


@rule("error")
def check(file: File) -> Iterator[Report]:
    for loss in file.operations(*TOKEN_LOSSES):
        yield from _of_a_head(loss.value)
    gathers = ["gather"] if file.mentions(["log_softmax"]) else []
    # A caller's context adds nothing to what has been said of the head itself.
    yield from file.losses(
        [*TOKEN_LOSSES, *gathers], lambda loss: _judge(loss) if _judge(loss) and not _has_a_finding(loss) else None
    )


def _has_a_finding(loss: Operation) -> bool:
    return bool(_of_a_head(next(with_less_context(loss.value), loss.value)))


def _judge(found: Operation) -> Report | None:
    loss = as_token_loss(found)
    aligned = alignment(loss) if loss else None
    if not (loss and aligned and aligned.shift == 0):
        return None
    if aligned.inputs:
        # Where the model is a parameter, what the callers pass says more than the name of the tokens.
        twins = in_callers(loss.value) if isinstance(origin(aligned.layers[-1].function), Parameter) else []
        contexts = [each for found in map(operation_at, twins) if found and (each := as_token_loss(found))]
        return next(_where_labels_are_inputs(loss, contexts or [loss]), None)
    if aligned.labels.ahead or any(map(drops_last, aligned.logits.steps)) or isinstance(aligned.labels.root, Parameter):
        return None
    model = causal_model_behind(aligned)
    model = model if model and were_shifted(loss["target"]) is False else None
    return (
        Report(
            loss.value,
            f"{model} is scored at position t against label t, and the data's labels are not shifted: it learns to "
            f"copy its input; {CURE}",
            claim=Misaligned(loss),
            severity="warning",
        )
        if model
        else None
    )


def _where_labels_are_inputs(loss: Operation, contexts: list[Operation]) -> Iterator[Report]:
    shifts = [(context, alignment(context)) for context in contexts if reachable(context.value)]
    for context, aligned in shifts:
        if aligned.inputs and aligned.shift == 0 and feeds_a_causal_model(aligned) and not _gains_a_prefix(aligned):
            yield Report(
                loss.value,
                f"the labels are the input tokens, unshifted, so the model learns to copy its input; {CURE}",
                related=[(context.value.scope.caller or aligned.layers[-1], "the same tokens go in here")],
                fix=_fix(loss) if all(other.inputs and not other.shift for _, other in shifts) else None,
                claim=Misaligned(context),
            )
            return


def _gains_a_prefix(aligned: Alignment) -> bool:
    """Inputs that lack their last token fit whole labels only if the model puts something in front of them."""
    inputs = aligned.inputs.steps if aligned.inputs else []
    return any(map(drops_last, inputs)) and not any(map(drops_last, aligned.labels.steps))


def _of_a_head(call: Value) -> list[Report]:
    """For a loss that takes its labels as a parameter."""
    loss = operation_at(call)
    aligned = alignment(loss) if loss and loss.name in TOKEN_LOSSES else None
    if not (loss and aligned and aligned.shift == 0 and isinstance(aligned.labels.root, Parameter)) or aligned.inputs:
        return []
    twins = list(filter(None, map(operation_at, in_callers(loss.value))))
    if proven := list(_where_labels_are_inputs(loss, twins)):
        return proven
    function = loss.value.scope.function
    head = function.owner if function and is_causal_head(function, aligned) else None
    if not (head and function):
        return []
    given = [each["target"] for each in twins if reachable(each.value) and present(track(each["target"]).root)]
    users, verdicts = users_of(head), {were_shifted(each) for each in given}
    is_unknown = not users and (not is_named(aligned.labels.root, names.UNSHIFTED) or may_be_fed_shifted(head))
    if (twins and not given) or True in verdicts or is_unknown:
        return []
    if False not in verdicts and (
        not any(fed_into(aligned.logits.root)) or any(shifts_labels(user, head.module) for user in users)
    ):
        return []
    message = (
        f"{head.name} scores position t against label t, and no caller in this project shifts the labels: "
        f"given its input as labels, it learns to copy; {CURE}"
    )
    fix = None if users or has_unseen_callers(function) else _fix(loss)
    return [Report(loss.value, message, fix=fix, claim=Misaligned(loss), severity="warning")]


def _fix(loss: Operation) -> Fix | None:
    logits, labels = operation_at(loss.input), operation_at(loss["target"])
    if not (logits and labels and {logits.name, labels.name} <= {"view", "reshape"}):
        return None
    if [constant(size) for size in labels.rest] != [-1] or len(logits.rest) != 2 or constant(logits.rest[0]) != -1:
        return None
    rewrite = Rewrite(loss.value)
    for flattened, index in ((logits, "[..., :-1, :]"), (labels, "[..., 1:]")):
        suffix = index + ".contiguous()" * (flattened.name == "view")
        rewrite.wrap(flattened.input, "", suffix, atom=True)
        steps = (step for each in in_every_call(flattened.input) for step in layout_steps(each))
        rewrite.require(not any(step.name in RESHAPES or step.name in TRANSPOSES for step in steps))
    words = loss.value.scope.module.survey.words
    rewrite.require(is_reduced(loss) and ("batch_first" in words or not words & TIME_FIRST_LAYERS))
    return rewrite.fix("shift the labels by one, for batch-first tensors")
