"""Labels as transformers takes them, and what is known of their padding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.libraries import built_by
from trainlint.facts.tokens import Alignment, Track, alignment, input_ids_of, track
from trainlint.graph.definitions import Class, Function
from trainlint.graph.values import (
    Attribute,
    Call,
    Constant,
    Defined,
    Items,
    Operator,
    Parameter,
    Value,
    is_discarded,
    spelling,
)
from trainlint.library import models, names
from trainlint.library import operations as known
from trainlint.program.calls import expanded, follow
from trainlint.program.classes import method_of
from trainlint.program.constants import constant, number, reachable
from trainlint.program.instances import callables, candidates, contents, objects
from trainlint.program.naming import is_named
from trainlint.program.operations import operation, operation_at
from trainlint.program.origins import annotation, identity, origin, present


@dataclass
class Handover:
    """Labels that go, together with the inputs, to something that computes the loss."""

    at: Value
    inputs: Value
    labels: Value

    def alignment(self) -> Alignment | None:
        inputs, labels = track(self.inputs), track(self.labels, ignoring=True)
        same = identity(inputs.root) == identity(labels.root)
        return Alignment(Track(self.at), labels, inputs, []) if same else None


def handover(value: Value) -> Handover | None:
    """`model(input_ids=a, labels=b)`, `{"input_ids": a, "labels": b}` or `batch["labels"] = b`."""
    match value:
        case Call(keywords={"labels": labels}) if inputs := value.argument(0, "input_ids"):
            return Handover(value, inputs, labels)
        case Call(keywords={"labels": labels}, unpacked=[batch]):
            return Handover(value, input_ids_of(batch), labels)
        case Items(keys=[*keys]):
            items = {constant(key): item for key, item in zip(keys, value.items, strict=True)}
            if "input_ids" in items and "labels" in items:
                return Handover(value, items["input_ids"], items["labels"])
        case Operator(name="setitem", operands=[batch, Constant(value="labels"), labels]):
            return Handover(value, input_ids_of(batch), labels)
    return None


def shifts_inside(model_class: str) -> bool:
    return not models.CAUSAL_WITHOUT_SHIFT.match(model_class)


def is_causal_loss_function(call: Call) -> bool:
    """Whether this is a transformers model's `self.loss_function`, and that shifts."""
    function, callee = call.scope.function, call.function
    owner = function.owner if function else None
    if not (
        owner and isinstance(callee, Attribute) and callee.name == "loss_function" and spelling(callee.base) == "self"
    ):
        return False
    overridden = owner.declared("loss_function") or any(
        {"loss_type", "loss_function"} & {*part.piece.uses.stores, *part.piece.binds} for part in owner.parts
    )
    return (
        bool(models.SHIFTING_LOSS_CLASS.search(owner.name)) and not overridden and "shift_labels" not in call.keywords
    )


def padding_of(labels: Value) -> Value | None:
    """The call that pads the labels with a real token id, where nothing marks those positions as ignored."""
    root = track(labels).root
    for option in (each for one in objects(root) for each in (one, *present(track(one).root))):
        source = (
            origin(option.operands[0]) if isinstance(option, Operator) and spelling(option) == "input_ids" else option
        )
        source = origin(source.base) if isinstance(source, Attribute) and source.name == "input_ids" else source
        while isinstance(source, Call) and isinstance(source.function, Attribute) and source.function.name == "to":
            source = origin(source.function.base)
        if (isinstance(source, Call) and _pads(source)) or (_is_padded_by_hand(source) and reachable(source)):
            return source
    return None


def _is_padded_by_hand(row: Value) -> bool:
    """`cat((ids, full(size, pad_id)))` or `ids + [pad_id] * n`."""
    joined = operation_at(row)
    ends = (
        [joined["other"]]
        if joined and joined.name == "add"
        else list(contents(joined["tensors"]))[1:]
        if joined and joined.name == "cat"
        else []
    )
    filled = [found["value"] for end in ends if (found := operation(end, "full", "new_full"))]
    fillers = (*filled, *(each for end in ends for each in contents(end)))
    return any(is_named(each, names.PAD_ID) and (number(each) or 0) >= 0 for each in fillers)


def _pads(call: Call) -> bool:
    if spelling(call) == "pad_sequence":
        filler = call.argument(2, "padding_value")
        return filler is None or (number(filler) or 0) > 0 or is_named(filler, names.PAD_ID)
    if "padding" not in call.keywords or not any(
        is_named(each, names.TOKENIZER) or "Tokenizer" in built_by(each)
        for each in (call.function, *objects(call.function))
    ):
        return False
    text = origin(call.arguments[0]) if call.arguments else None
    is_one_text = isinstance(text, Parameter) and annotation(text) == ["str"]  # The longest of one has no padding.
    return constant(call.keywords.get("padding")) in (
        ("max_length",) if is_one_text else (True, "max_length", "longest")
    )


def marks_ignored(value: Value) -> bool:
    """Whether the function, or a helper that it calls for its effect, writes a negative label or a label's pad id."""

    def ignores(each: Value) -> bool:
        return (number(each) or 0) <= -100 or is_named(each, names.IGNORED_LABEL)

    statements = (each for each in value.scope.values if isinstance(each, Call) and is_discarded(each))
    values = (each for scope in (value.scope, *filter(None, map(follow, statements))) for each in scope.values)
    return any(ignores(each) for each in values if isinstance(each, Operator | Attribute) or spelling(each))


def prefix_masks(labels: Track) -> Iterator[tuple[Value, Value]]:
    """Each `labels[:n] = ignored` on the way, with its `n`."""
    for step in labels.steps:
        found = operation_at(step)
        index = origin(found["index"]) if found and found.name == "setitem" else None
        last = origin(index.items[-1]) if isinstance(index, Items) else index
        if isinstance(last, Operator) and last.name == "slice" and constant(last.operands[0]) in (None, 0):
            yield step, last.operands[1]


def batches_for(trainer: Call) -> Iterator[Handover]:
    """What the collator of a transformers Trainer returns or, without one, what its dataset does."""
    given = expanded(trainer)
    collator, dataset = given.argument(2, "data_collator"), given.argument(3, "train_dataset")
    source = collator or dataset
    functions = [each.definition for each in callables(source) if isinstance(each, Defined)] if source else []
    methods = (
        method_of(each.of, "__call__" if collator else "__getitem__") for each in (candidates(source) if source else ())
    )
    for function in (*functions, *methods):
        if isinstance(function, Function):
            results = (option for each in function.scope.returns for option in present(each))
            yield from filter(None, map(handover, results))


def shifts_its_labels(model: Value) -> str | None:
    """The name of its class, where the model is seen to shift the `labels` that it is given."""
    found = set()
    for built in objects(model):
        name = built_by(built).partition("transformers.")[2].partition(".")[0]
        own = [each.of.name for each in candidates(built) if _has_a_shifting_loss(each.of)]
        found.add(own[0] if own else name if _is_causal_with_a_shift(name) else None)
    return found.pop() if len(found) == 1 else None


def _is_causal_with_a_shift(name: str) -> bool:
    """Of transformers' models, only a causal one can be meant to predict its own input, moved by one."""
    return name == models.BASE_CLASS or bool(models.CAUSAL_CLASS.search(name) and shifts_inside(name))


def _has_a_shifting_loss(cls: Class) -> bool:
    forward = method_of(cls, "forward")
    losses = (
        (each for each in map(operation_at, forward.scope.values) if each and each.name in known.TOKEN_LOSSES)
        if forward
        else ()
    )
    aligned = (alignment(each) for each in losses)
    return any(
        each.shift == 1 and isinstance(root := each.labels.root, Parameter) and root.name == "labels"
        for each in aligned
    )
