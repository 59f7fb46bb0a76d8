"""Padded token ids are used as labels, so the model is trained to predict padding.

In a batch of uneven lengths most of the loss can come from padding: it looks low, and the model learns
to stop early. Set those labels to -100, which the loss ignores.

Find the padding by the attention mask, not by `pad_token_id`. Many tokenizers pad with their end-of-sequence
token, and a model that is never trained on that token never learns to stop.

## Bad

```python
def collate(tokenizer, texts):
    ids = tokenizer(texts, padding=True, return_tensors="pt")["input_ids"]
    return {"input_ids": ids, "labels": ids.clone()}
```

## Good

```python
def collate(tokenizer, texts):
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    return {**batch, "labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    Call,
    File,
    Operation,
    Operator,
    Report,
    TrainsOnPadding,
    handover,
    in_callers,
    is_reduced,
    marks_ignored,
    origin,
    padding_of,
    rule,
    same_tensor,
    sources,
    spelling,
    track,
    words,
)

PADS = words("pad_sequence padding pad_token_id")
MESSAGE = (
    "these labels hold padding that nothing marks as ignored, so the model learns to predict it; "
    "set them to -100 where the attention mask is 0"
)


@rule("warning")
def check(file: File) -> Iterator[Report]:
    values = file.values_using(["labels"], ["input_ids"]) if file.mentions(PADS) else ()
    for given in filter(None, map(handover, values)):
        contexts = [given.labels, *(in_callers(given.labels) if isinstance(given.at, Operator) else ())]
        padding = next(filter(None, map(padding_of, contexts)), None)
        if (
            padding
            and given.alignment()
            and not any(marks_ignored(site) for each in contexts for site in each.call_chain())
        ):
            yield Report(given.at, MESSAGE, [(padding, "the padding")], claim=TrainsOnPadding(given.labels, padding))
    yield from file.losses(["cross_entropy"], _judge)


def _judge(loss: Operation) -> Report | None:
    if "ignore_index" in loss.operands or not is_reduced(loss):
        return None
    for ids in sources(loss["target"]):
        # A model that is given an attention mask with these ids is given padding.
        near = chain(ids.scope.values, origin(track(loss.input, logits=True).root).scope.values)
        calls = (each for each in near if isinstance(each, Call) and "attention_mask" in each.keywords)
        fed = (call for call in calls if (first := call.argument(0, "input_ids")) and same_tensor(first, ids))
        evidence = padding_of(ids) or (next(fed, None) if spelling(ids).endswith("input_ids") else None)
        if evidence:
            related = [(ids, "the labels"), (evidence, "the ids are padded")]
            return Report(loss.value, MESSAGE, related, claim=TrainsOnPadding(loss["target"], padding_of(ids) or ids))
    return None
