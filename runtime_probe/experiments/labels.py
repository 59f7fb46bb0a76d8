"""The user's statements that turn tokens into labels."""

from __future__ import annotations

import re

from trainlint.api import (
    NEGATIVE_NUMBER,
    Attribute,
    Call,
    Element,
    HidesTheAnswer,
    Name,
    Operator,
    Parameter,
    Topic,
    TrainsOnPadding,
    Value,
    identity,
    ingredients,
    names,
    origin,
    source_of,
    spelling,
    words,
)

from ..slice.excerpt.library import as_they_are
from ..slice.excerpt.plan import Plan

_TORCH = as_they_are({"cat", "stack", "where", "full_like", "long"}, "torch.")
_TORCH |= dict.fromkeys(("torch.tensor", "torch.as_tensor", "torch.LongTensor"), "scene.tensor")
_IGNORES = Topic(
    words("masked_fill masked_fill_ where"), words("ignore_index IGNORE_INDEX label_pad_token_id") | {NEGATIVE_NUMBER}
)


def prompt(claim: HidesTheAnswer) -> Plan:
    tokens, (labels, _, hidden) = claim.labels.root, claim.store.inputs
    is_assembled = isinstance(tokens, Operator) and identity(claim.prompt) in map(identity, ingredients(tokens))
    stand_ins = {identity(claim.prompt): "scene.prompt()"} | (
        {} if is_assembled else {identity(tokens): "scene.tokens()"}
    )
    return Plan(
        "Prompt()",
        {"tokens": _as_written(tokens, labels), "labels": labels, "store": hidden},
        stand_in=lambda value: (_is_read(value) and stand_ins.get(identity(value))) or _ignored(value),
        library=_TORCH,
        follows_data=True,
        assumptions=[]
        if is_assembled
        else [f"`{source_of(_as_written(tokens, labels))}` starts with `{source_of(claim.prompt)}`"],
    )


def padding(claim: TrainsOnPadding) -> Plan:
    source = claim.padded
    code = "scene.encoded()" if "tokenizer" in spelling(source).lower() else "scene.padded()"

    def stand_in(value: Value) -> str | None:
        if identity(value) == identity(source) and (
            value.node is source.node or not isinstance(value, Name | Call) or isinstance(source, Parameter | Element)
        ):
            return code
        is_pad = isinstance(value, Name | Attribute) and re.search(r"^pad_(?:token_)?i(?:d|dx)$", value.name)
        return "scene.PAD" if is_pad else _ignored(value)

    return Plan(
        "Padding()",
        {"labels": claim.labels} | ({} if isinstance(source, Parameter | Element) else {"padding": source}),
        stand_in=stand_in,
        library=_TORCH,
        follows_data=True,
        topic=_IGNORES,
        assumptions=[f"`{source_of(source)}` ends in padding", "the loss ignores the label -100 and no other"],
    )


def _is_read(value: Value) -> bool:
    """A stand-in that is changed in place would be lost."""
    return not any(isinstance(user, Operator) and user.in_place and user.operands[0] is value for user in value.users)


def _as_written(source: Value, result: Value) -> Value:
    """Where the code for the result reads the source."""
    return next(each for each in ingredients(result) if origin(each) is source)


def _ignored(value: Value) -> str | None:
    return "-100" if isinstance(value, Name | Attribute) and names.IGNORED_LABEL.search(value.name) else None
