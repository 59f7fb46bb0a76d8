"""Text that a chat template has rendered is tokenized with special tokens, so it starts with two BOS tokens.

The templates of Llama, Gemma and Mistral write the BOS token, and their tokenizers add another. The model is then
trained on a start that it never sees in use. Pass `add_special_tokens=False`, or let `apply_chat_template` tokenize.

A tokenizer is not reported where the project names only families that add no BOS, such as Qwen, or where its
`tokenizer_config.json` says so. Code that does not train is reported only where a family that adds one is named.

The rule is opt-in: it cannot see whether the template in use writes BOS. Select it if you tune one of those families.

## Bad

```python
def encode(tokenizer, messages):
    text = tokenizer.apply_chat_template(messages, tokenize=False)
    return tokenizer(text, truncation=True)
```

## Good

```python
def encode(tokenizer, messages):
    text = tokenizer.apply_chat_template(messages, tokenize=False)
    return tokenizer(text, truncation=True, add_special_tokens=False)
```
"""

from collections.abc import Iterator
from itertools import chain

from trainlint.api import (
    ENCODES,
    Call,
    File,
    Part,
    Report,
    Rewrite,
    ShowsInARun,
    called,
    checkpoints_of,
    constant,
    expanded,
    families_near,
    helpers,
    is_dataset_class,
    may_train,
    models,
    part_of,
    rule,
    template_behind,
    tokenizer_of,
)


@rule("warning", default=False)
def check(file: File) -> Iterator[Report]:
    tokenizers = file.words_like(models.TOKENIZES) if not file.module.is_test else []
    if not (tokenizers and file.module.project.paths_mentioning(models.CHAT_TEMPLATE, file.module)):
        return
    for call in file.calls_in(lambda part: _may_get_a_template(part, tokenizers), *tokenizers, *ENCODES):
        if not (tokenizer := tokenizer_of(call)):
            continue
        given = expanded(call)
        adds = given.keywords.get("add_special_tokens")
        if given.unpacked or (adds and constant(adds) is not True):
            continue
        template = template_behind(call.argument(0, "text") or call)
        if template and _may_add_a_start(checkpoints_of(tokenizer), call, file):
            rewrite = Rewrite(call)
            rewrite.require(template.scope is call.scope and template.place.region == call.place.region)
            rewrite.add_keyword(call, "add_special_tokens", "False")
            yield Report(
                call,
                "a chat template may have written BOS already, and this adds another; pass add_special_tokens=False",
                related=[(template, "the template")],
                fix=rewrite.fix("Add no special tokens"),
                claim=ShowsInARun("token-targets"),
            )


def _may_get_a_template(part: Part, tokenizers: list[str]) -> bool:
    """From the same class, the same file's plain functions, or a helper."""
    if not part.piece.uses.mentions(tokenizers):
        return False
    near = (each for each in part.module.parts if each.owner in (None, part.owner))
    return any(each.piece.uses.mentions([models.CHAT_TEMPLATE]) for each in chain(near, helpers(part, depth=2)))


def _may_add_a_start(checkpoints: list[str], call: Call, file: File) -> bool:
    told = {each.value for each in file.module.project.settings_of("add_bos_token", file.module)}
    named = checkpoints or families_near(call)
    if told == {False} or all(called(each) == "builtins.len" for each in call.users or [call]):
        return False
    if any(models.DOUBLES_BOS.search(each) and not models.ADDS_NO_BOS.search(each) for each in named):
        return True
    function = part_of(call.scope)
    generates = "generate" in (function.piece.uses if function else file.module.running).calls
    return not any(map(models.ADDS_NO_BOS.search, named)) and not generates and _prepares_training(call, file)


def _prepares_training(call: Call, file: File) -> bool:
    if file.run:
        return may_train(file.module)
    function = part_of(call.scope)
    owner = function.owner if function else None
    return owner is None or is_dataset_class(owner) or any(each.piece.uses.mentions(["labels"]) for each in owner.parts)
