"""The pad token is EOS, and labels are masked by the pad id, so the model never learns to stop.

`DataCollatorForLanguageModeling(mlm=False)` ignores every label that equals the pad id, and so does
`labels[labels == pad_token_id] = -100`. With `pad_token = eos_token`, that includes the end of each text. Mask by the
attention mask, or give the tokenizer a pad token of its own. The assignment alone is harmless, and so are
`DataCollatorForSeq2Seq` and SFTTrainer's own collator.

The rule is opt-in: it cannot see whether the texts end in EOS, and some projects mask it on purpose.

## Bad

```python
from transformers import DataCollatorForLanguageModeling

def collator(tokenizer):
    tokenizer.pad_token = tokenizer.eos_token
    return DataCollatorForLanguageModeling(tokenizer, mlm=False)
```

## Good

```python
from transformers import DataCollatorForSeq2Seq

def collator(tokenizer):
    tokenizer.pad_token = tokenizer.eos_token
    return DataCollatorForSeq2Seq(tokenizer)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    COMPREHENSION,
    NEGATIVE_NUMBER,
    Attribute,
    AttributeStore,
    Call,
    Choice,
    File,
    Operator,
    Part,
    Report,
    ShowsInARun,
    Timeline,
    Topic,
    Value,
    alternatives,
    are_apart,
    are_distinct,
    called,
    constant,
    contexts,
    entries_of,
    may_train,
    number,
    objects,
    operation,
    operation_at,
    reachable,
    resolve,
    rule,
    scripts_around,
    spelling,
    words,
)

COLLATOR = "DataCollatorForLanguageModeling"
PAD, EOS = words("pad_token pad_token_id"), words("eos_token eos_token_id")
IGNORED = (NEGATIVE_NUMBER, "IGNORE_INDEX", "IGNORE_TOKEN_ID")
SETS_THE_PAD = Topic(PAD, words("eos_token eos_token_id"))


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    is_set = file.mentions([COLLATOR, "pad_token_id"]) and file.is_near("eos_token")
    for written in file.values_where(_may_mask) if is_set else ():
        if _masked_by(written):
            unseen = ((each, written) for each in scripts_around(written, SETS_THE_PAD))
            found = (_sharing(timeline, mask) for timeline, mask in chain(contexts(written, SETS_THE_PAD), unseen))
            if step := next(filter(None, found), None):
                yield Report(
                    written,
                    "the pad token is EOS, so this ignores every EOS label and the model does not learn to stop; "
                    "mask by the attention mask",
                    related=[(step, "the pad token is set here")],
                    claim=ShowsInARun("token-targets"),
                )


def _may_mask(part: Part) -> bool:
    uses = part.piece.uses
    has_the_pad = uses.mentions(part.module.outline.synonyms(PAD))
    is_a_mask = uses.overwrites or uses.mentions(["masked_fill", "masked_fill_", "where", COMPREHENSION])
    return uses.calls_any(part.module.outline.synonyms(frozenset([COLLATOR]))) or (
        has_the_pad and (uses.passes("ignore_index") or bool(is_a_mask and uses.mentions(IGNORED)))
    )


def _sharing(timeline: Timeline, mask: Value) -> Value | None:
    """The step that makes EOS the pad token of the mask's tokenizer."""
    tokenizer = _masked_by(mask)
    script = timeline.scope.module if not timeline.scope.function else None
    for step in timeline if tokenizer and (not script or may_train(script)) else ():
        if tokenizer and (found := _gets_eos_as_pad(step)) and reachable(step):
            is_loaded_alike = {each.spot for each in objects(found)} & {each.spot for each in objects(tokenizer)}
            if (is_loaded_alike or not are_distinct(found, tokenizer)) and not are_apart(step, mask):
                return step
    return None


def _masked_by(value: Value) -> Value | None:
    """The tokenizer whose pad id decides which labels are ignored."""
    if isinstance(value, Call) and spelling(value)[:1].isupper() and called(value) == f"transformers.{COLLATOR}":
        return value.argument(0, "tokenizer") if constant(value.argument(1, "mlm")) is False else None
    if isinstance(value, Call) and (ignored := value.keywords.get("ignore_index")):
        return _owner_of_the_pad(ignored)
    test, fillers = None, []
    if isinstance(value, Choice) and len(value.options) == 2 and (region := value.options[0][1]):
        test, fillers = region.head, list(value.inputs)
    elif isinstance(value, Operator) or spelling(value).startswith(("masked_fill", "where")):
        if (found := operation_at(value)) and found.name in ("setitem", "masked_fill", "where"):
            test, fillers = (
                found.get("index") or found.get("mask") or found.get("condition"),
                [*found.operands.values()][1:],
            )
    compared = operation(test, "eq", "ne") if test else None
    tokenizer = next(filter(None, map(_owner_of_the_pad, compared.operands.values())), None) if compared else None
    return tokenizer if tokenizer and -100 in map(number, fillers) else None


def _owner_of_the_pad(value: Value) -> Value | None:
    reads = (each for each in (value, *value.inputs[:1], resolve(value)) if isinstance(each, Attribute))
    return next((each.base for each in reads if each.name == "pad_token_id"), None)


def _gets_eos_as_pad(step: Value) -> Value | None:
    if isinstance(step, AttributeStore):
        is_shared = step.name in PAD and _is_eos(step.value) and "config" not in spelling(step.base)
        return step.base if is_shared else None
    if isinstance(step, Call) and isinstance(step.function, Attribute) and step.function.name == "add_special_tokens":
        given = (entries_of(step.arguments[0]) or {}).get("pad_token") if step.arguments else None
        return step.function.base if given and _is_eos(given) else None
    return None


def _is_eos(value: Value) -> bool:
    options = (
        one
        for each in alternatives(value)
        for one in (each.operands if isinstance(each, Operator) and each.name == "or" else [each])
    )
    return any(spelling(each) in EOS for each in (value, *options))
